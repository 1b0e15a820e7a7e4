// Gives each sample review any number of topics. Run it from the repository's root.
{
  dataset_reader: {
    type: 'csv',
    label_column: 'topics',
    label_type: 'multiple',
    token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true } },
  },
  train_data_path: 'training_config/sample_data/reviews_train.csv',
  validation_data_path: 'training_config/sample_data/reviews_dev.csv',
  model: {
    type: 'multi_label_classifier',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
    seq2vec_encoder: { type: 'cnn', embedding_dim: 32, num_filters: 32, ngram_filter_sizes: [1] },
  },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: { optimizer: { type: 'adam', lr: 0.02 }, num_epochs: 15, validation_metric: '+micro_f1' },
}
