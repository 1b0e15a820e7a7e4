// French spelling to phones, with an LSTM encoder and decoder. The word error rate is 1 - exact_match.
local data = (import 'public_data.libsonnet').g2p + 'medium/fre_';
{
  dataset_reader: {
    type: 'seq2seq',
    source_tokenizer: 'character',
    target_tokenizer: 'whitespace',
    target_token_indexers: { tokens: { type: 'single_id', namespace: 'phones' } },
  },
  train_data_path: data + 'train.tsv',
  validation_data_path: data + 'dev.tsv',
  test_data_path: data + 'test.tsv',
  evaluate_on_test: true,
  model: {
    type: 'simple_seq2seq',
    source_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 64 } } },
    encoder: { type: 'lstm', input_size: 64, hidden_size: 128, num_layers: 2, dropout: 0.3, bidirectional: true },
    attention: { type: 'scaled_dot_product' },
    attend_after_step: true,
    target_namespace: 'phones',
    beam_search: { beam_size: 3, max_steps: 30 },
    dropout: 0.3,
    label_smoothing: 0.1,
  },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 64, padding_noise: 0.4 } },
  trainer: {
    optimizer: { type: 'adamw', lr: 0.005, weight_decay: 0.1 },
    learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 100 },
    grad_norm: 1.0,
    num_epochs: 30,
    validation_metric: '+exact_match',
    callbacks: [{ type: 'attention_plots' }, { type: 'tensorboard' }],
  },
}
