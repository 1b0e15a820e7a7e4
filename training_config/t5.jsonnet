// Fine-tunes T5 to answer the sample questions. Run it from the repository's root.
local tuning = import 'fine_tuning.libsonnet';
local pieces = { type: 'pretrained_transformer', model_name: tuning.model('google-t5/t5-small') };
{
  dataset_reader: {
    type: 'seq2seq',
    source_tokenizer: pieces { max_length: 256 },
    source_token_indexers: { tokens: pieces },
    source_prefix: 'answer: ',
  },
  train_data_path: 'training_config/sample_data/replies_train.tsv',
  validation_data_path: 'training_config/sample_data/replies_dev.tsv',
  model: { type: 'transformer_seq2seq', model_name: pieces.model_name, beam_search: { beam_size: 4, max_steps: 32 } },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: tuning.trainer(1e-3, 10, '+ROUGE-L') + { learning_rate_scheduler+: { warmup_steps: 5 } },
}
