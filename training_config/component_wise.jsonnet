// A character tagger and a word tagger, under a CRF that reads both encodings. Run it from the repository's root.
local lstm(input_size) = { type: 'lstm', input_size: input_size, hidden_size: 16, bidirectional: true };
local tagger(embedders) = {
  type: 'simple_tagger',
  label_encoding: 'BIO',
  text_field_embedder: { token_embedders: embedders },
  encoder: lstm(32),
};

{
  dataset_reader: { type: 'conll', token_indexers: { tokens: 'single_id', characters: 'characters' } },
  train_data_path: 'training_config/sample_data/entities_train.conll',
  validation_data_path: 'training_config/sample_data/entities_dev.conll',
  model: {
    type: 'meta_tagger',
    components: {
      characters: tagger({
        characters: {
          type: 'character_encoding',
          embedding: { embedding_dim: 16 },
          encoder: { type: 'cnn', embedding_dim: 16, num_filters: 16, ngram_filter_sizes: [1, 3] },
        },
      }),
      words: tagger({ tokens: { type: 'embedding', embedding_dim: 32 } }),
    },
    combiner: { type: 'crf_tagger', label_encoding: 'BIO', encoder: lstm(64), dropout: 0.2 },
  },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: {
    type: 'component_wise',
    optimizer: { type: 'adam', lr: 0.02 },
    optimizers: { combiner: { optimizer: { type: 'adam', lr: 0.01 }, grad_norm: 5 } },
    num_epochs: 12,
    validation_metric: '+f1-measure-overall',
  },
}
