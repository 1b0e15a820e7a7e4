// Finds the answer to a question among other answers. Run it from the repository's root.
{
  dataset_reader: {
    type: 'retrieval_csv',
    query_column: 'question',
    candidate_column: 'answer',
    token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true } },
  },
  train_data_path: 'training_config/sample_data/answers_train.csv',
  validation_data_path: 'training_config/sample_data/answers_dev.csv',
  model: {
    type: 'bi_encoder',
    query_encoder: {
      text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
      seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 32, averaged: true },
    },
    recall_at: [1, 3],
  },
  data_loader: { type: 'retrieval', batch_size: 4, sampled_negatives: 2, validation_negatives: 9 },
  trainer: {
    optimizer: { type: 'adam', lr: 0.02 },
    num_epochs: 10,
    validation_metric: '+mrr',
  },
}
