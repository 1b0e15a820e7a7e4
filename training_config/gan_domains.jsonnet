// Adapts an entity tagger to lower-case chat messages, of which it sees no tags. Run it from the repository's root.
local data = 'training_config/sample_data/';

{
  dataset_reader: { type: 'two_domains', reader: { type: 'conll' } },
  train_data_path: { source: data + 'entities_train.conll', target: data + 'chat.conll' },
  validation_data_path: { source: data + 'entities_dev.conll', target: data + 'chat.conll' },
  model: {
    type: 'domain_adversarial',
    generator: {
      type: 'simple_tagger',
      label_encoding: 'BIO',
      text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 32 } } },
      encoder: { type: 'lstm', input_size: 32, hidden_size: 32, bidirectional: true },
    },
    layer: 'encoder',
    discriminator: { input_dim: 64, num_layers: 1, hidden_dims: 32, activations: 'relu' },
    weight: 0.1,
  },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: {
    type: 'gan',
    optimizer: { type: 'adam', lr: 0.02 },
    num_epochs: 12,
    validation_metric: '+f1-measure-overall',
  },
}
