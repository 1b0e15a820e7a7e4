// WNUT-17's emerging entities, straight from the publisher's CoNLL files.
// Words and a character CNN go into a BiLSTM with a CRF. Nothing is pretrained.
local data = (import 'public_data.libsonnet').wnut17;
{
  dataset_reader: {
    type: 'conll',
    token_indexers: {
      tokens: { type: 'single_id', lowercase_tokens: true },
      token_characters: { type: 'characters' },
    },
  },
  train_data_path: data + 'wnut17train.conll',
  validation_data_path: data + 'emerging.dev.conll',
  test_data_path: data + 'emerging.test.annotated',
  evaluate_on_test: true,
  // Most entities in new text are unknown words, so rare words must train the unknown token.
  vocabulary: { min_count: { tokens: 5 } },
  model: {
    type: 'crf_tagger',
    label_encoding: 'BIO',
    text_field_embedder: { token_embedders: {
      tokens: { type: 'embedding', embedding_dim: 50 },
      token_characters: {
        type: 'character_encoding',
        embedding: { embedding_dim: 16 },
        encoder: { type: 'cnn', embedding_dim: 16, num_filters: 64, ngram_filter_sizes: [1, 3] },
      },
    } },
    encoder: { type: 'lstm', input_size: 178, hidden_size: 100, bidirectional: true },
    dropout: 0.3,
  },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 32 } },
  trainer: {
    optimizer: { type: 'adam', lr: 0.005 },
    grad_norm: 5.0,
    num_epochs: 15,
    patience: 5,
    validation_metric: '+f1-measure-overall',
  },
}
