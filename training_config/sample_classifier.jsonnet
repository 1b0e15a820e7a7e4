// Sorts short requests into five intents. Run it from the repository's root.
{
  dataset_reader: {
    type: 'csv',
    text_column: 'text',
    label_column: 'label',
    token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true } },
  },
  train_data_path: 'training_config/sample_data/intents_train.csv',
  validation_data_path: 'training_config/sample_data/intents_dev.csv',
  model: {
    type: 'basic_classifier',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
    seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 32, averaged: true },
    dropout: 0.2,
  },
  data_loader: { batch_size: 16, shuffle: true },
  trainer: {
    optimizer: { type: 'adam', lr: 0.02 },
    num_epochs: 15,
    patience: 3,
    validation_metric: '-loss',
  },
}
