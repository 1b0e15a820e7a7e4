// SNIPS's intents and slots in one pass, with no pretrained model.
local data = (import 'public_data.libsonnet').snips;

{
  dataset_reader: {
    type: 'snips',
    token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true }, characters: 'characters' },
  },
  train_data_path: data + 'train',
  validation_data_path: data + 'valid',
  test_data_path: data + 'test',
  evaluate_on_test: true,
  model: {
    type: 'multitask',
    backbone: {
      text_field_embedder: {
        token_embedders: {
          tokens: { embedding_dim: 100 },
          characters: {
            type: 'character_encoding',
            embedding: { embedding_dim: 24 },
            encoder: { type: 'cnn', embedding_dim: 24, num_filters: 64, ngram_filter_sizes: [3] },
          },
        },
      },
      encoder: { type: 'lstm', input_size: 164, hidden_size: 128, bidirectional: true },
      dropout: 0.4,
      word_dropout: 0.1,
    },
    heads: {
      intent: {
        type: 'classifier',
        seq2vec_encoder: { type: 'cnn', embedding_dim: 256, num_filters: 128, ngram_filter_sizes: [1] },
      },
      slots: { type: 'crf_tagger', label_encoding: 'BIO' },
    },
    loss_weights: { intent: 2 },
  },
  vocabulary: { min_count: { tokens: 2 } },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 64, padding_noise: 0.3 } },
  trainer: {
    type: 'multitask',
    optimizer: { type: 'adamw', lr: 0.005, weight_decay: 0.05 },
    learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 0.0325 },
    grad_norm: 5,
    validation_metric: { intent: '+intent_accuracy', slots: '+slots_f1-measure-overall' },
    num_epochs: 15,
  },
}
