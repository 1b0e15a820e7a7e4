// A biaffine parser on UD English-Atis, from words and characters alone: no gold tags, and nothing pretrained.
local data = (import 'public_data.libsonnet').ud_en_atis + 'en_atis-ud-';
{
  dataset_reader: {
    type: 'universal_dependencies',
    token_indexers: {
      tokens: { type: 'single_id', lowercase_tokens: true },
      token_characters: { type: 'characters', min_padding_length: 3 },
    },
  },
  train_data_path: data + 'train.conllu',
  validation_data_path: data + 'dev.conllu',
  test_data_path: data + 'test.conllu',
  evaluate_on_test: true,
  // Words that occur once train the unknown word.
  vocabulary: { min_count: { tokens: 2 } },
  // So that a relation that only they have counts as a mistake, and does not stop the run.
  datasets_for_labels: ['validation', 'test'],
  model: {
    type: 'biaffine_parser',
    text_field_embedder: { token_embedders: {
      tokens: { type: 'embedding', embedding_dim: 64 },
      token_characters: {
        type: 'character_encoding',
        embedding: { embedding_dim: 16, vocab_namespace: 'token_characters' },
        encoder: { type: 'cnn', embedding_dim: 16, num_filters: 48, ngram_filter_sizes: [3] },
      },
    } },
    encoder: { type: 'lstm', input_size: 112, hidden_size: 128, num_layers: 2, dropout: 0.3, bidirectional: true },
    arc_representation_dim: 128,
    tag_representation_dim: 48,
    dropout: 0.3,
    input_dropout: 0.3,
  },
  data_loader: { batch_sampler: { type: 'bucket', batch_size: 32 } },
  trainer: {
    optimizer: { type: 'adam', lr: 0.004, betas: [0.9, 0.9] },
    learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 50 },
    grad_norm: 5.0,
    num_epochs: 15,
    validation_metric: '+LAS',
  },
}
