// Banking77's 77 intents, straight from the publisher's CSV files. Nothing is pretrained.
local data = (import 'public_data.libsonnet').banking77;
{
  dataset_reader: {
    type: 'csv',
    text_column: 'text',
    label_column: 'category',
    token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true } },
  },
  train_data_path: data + 'train.csv',
  validation_split: 0.1,
  test_data_path: data + 'test.csv',
  evaluate_on_test: true,
  model: {
    type: 'basic_classifier',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 128 } } },
    seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 128, averaged: true },
    dropout: 0.3,
  },
  data_loader: { batch_size: 32, shuffle: true },
  trainer: {
    optimizer: { type: 'adam', lr: 0.003 },
    num_epochs: 30,
    patience: 5,
    validation_metric: '+accuracy',
  },
}
