// Banking77 (Casanueva et al. 2020, CC BY 4.0): 77 intents, straight from the publisher's CSV files.
// To read a local copy: -o "{train_data_path: 'train.csv', test_data_path: 'test.csv'}"
local data = 'https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data/';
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
