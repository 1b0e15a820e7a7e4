// One encoder learns intents from one file and entities from another. Run it from the repository's root:
//   allentrain train training_config/multitask.jsonnet -s runs/multitask
local data = 'training_config/sample_data/';
local indexers = { tokens: { type: 'single_id', lowercase_tokens: true }, characters: 'characters' };

{
  dataset_reader: {
    type: 'multitask',
    readers: {
      intents: { type: 'csv', token_indexers: indexers },
      entities: { type: 'conll', token_indexers: indexers },
    },
  },
  train_data_path: { intents: data + 'intents_train.csv', entities: data + 'entities_train.conll' },
  validation_data_path: { intents: data + 'intents_dev.csv', entities: data + 'entities_dev.conll' },
  model: {
    type: 'multitask',
    backbone: {
      text_field_embedder: {
        token_embedders: {
          tokens: { embedding_dim: 32 },
          characters: {
            type: 'character_encoding',
            embedding: { embedding_dim: 16 },
            encoder: { type: 'cnn', embedding_dim: 16, num_filters: 32, ngram_filter_sizes: [3] },
          },
        },
      },
      encoder: { type: 'lstm', input_size: 64, hidden_size: 32, bidirectional: true },
      dropout: 0.2,
      word_dropout: 0.1,
    },
    heads: {
      intents: { type: 'classifier', seq2vec_encoder: { type: 'boe', embedding_dim: 64, averaged: true } },
      entities: { type: 'crf_tagger', label_encoding: 'BIO' },
    },
    // A CRF's loss covers a whole sentence, and so is several times a classifier's.
    loss_weights: { entities: 0.3 },
  },
  data_loader: {
    type: 'multitask',
    scheduler: { type: 'homogeneous_shuffled', batch_size: 8 },
    sampler: { type: 'temperature', temperature: 2 },
  },
  trainer: {
    type: 'multitask',
    optimizer: { type: 'adamw', lr: 0.01 },
    validation_metric: { intents: '+intents_accuracy', entities: '+entities_f1-measure-overall' },
    patience: 4,
    num_epochs: 20,
  },
}
