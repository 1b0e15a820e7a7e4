// Learns to tell two intents apart from three examples of each, and is validated on intents that it has never seen.
// Run it from the repository's root.
{
  dataset_reader: { type: 'csv', token_indexers: { tokens: { type: 'single_id', lowercase_tokens: true } } },
  train_data_path: 'training_config/sample_data/intents_train.csv',
  validation_data_path: 'training_config/sample_data/intents_unseen.csv',
  // The words of the new intents need vectors of their own for the adaptation to move.
  datasets_for_vocab_creation: ['train', 'validation'],
  model: {
    type: 'basic_classifier',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
    seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 32, averaged: true },
  },
  data_loader: { type: 'episodes', ways: 2, shots: 3, batch_size: 6, tasks_per_epoch: 20, validation_tasks: 10 },
  trainer: {
    type: 'reptile',
    inner_steps: 5,
    adaptation_steps: 10,
    optimizers: {
      inner: { optimizer: { type: 'sgd', lr: 1.0 } },
      outer: {
        optimizer: { type: 'sgd', lr: 0.5 },
        learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 0 },
      },
    },
    num_epochs: 4,
    validation_metric: '+accuracy',
  },
}
