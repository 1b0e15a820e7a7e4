// Finds places, organizations and dates with a BiLSTM and a CRF. Run it from the repository's root.
{
  dataset_reader: { type: 'conll' },
  train_data_path: 'training_config/sample_data/entities_train.conll',
  validation_data_path: 'training_config/sample_data/entities_dev.conll',
  model: {
    type: 'crf_tagger',
    label_encoding: 'BIO',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
    encoder: { type: 'lstm', input_size: 32, hidden_size: 32, bidirectional: true },
    dropout: 0.2,
  },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: {
    optimizer: { type: 'adam', lr: 0.02 },
    num_epochs: 12,
    validation_metric: '+f1-measure-overall',
  },
}
