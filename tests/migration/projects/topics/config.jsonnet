{
  dataset_reader: { type: 'topics' },
  train_data_path: 'train.jsonl',
  validation_data_path: 'dev.jsonl',
  model: {
    type: 'best_span',
    embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 8 } } },
    encoder: { type: 'stacked_bidirectional_lstm', input_size: 8, hidden_size: 4, num_layers: 1, recurrent_dropout_probability: 0.1 },
    extractor: { type: 'endpoint', input_dim: 8 },
    feedforward: { input_dim: 16, num_layers: 1, hidden_dims: 8, activations: 'relu' },
    initializer: { regexes: [['feedforward._linear_layers.0.weight', { type: 'xavier_normal' }]] },
  },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 4 }, num_workers: 0 },
  trainer: { optimizer: { type: 'adam', lr: 0.03 }, num_epochs: 8, validation_metric: '+accuracy', run_confidence_checks: false },
}
