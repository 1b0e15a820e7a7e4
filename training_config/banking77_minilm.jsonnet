// Banking77's intents with a small pretrained encoder, whose token vectors are averaged as in its own training.
local tuning = import 'fine_tuning.libsonnet';
local encoder = { type: 'pretrained_transformer', model_name: tuning.model('sentence-transformers/all-MiniLM-L6-v2') };

(import 'banking77.jsonnet') + {
  dataset_reader+: { tokenizer: encoder, token_indexers: { tokens: encoder } },
  validation_split: 0.05,
  model: {
    type: 'basic_classifier',
    text_field_embedder: { token_embedders: { tokens: encoder } },
    seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 384, averaged: true },
    dropout: 0.1,
    label_smoothing: 0.1,
  },
  trainer: tuning.trainer(1.5e-4, 5, '+accuracy') + {
    optimizer+: { parameter_groups: [[['_classification_layer'], { lr: 3e-3 }]] },
  },
}
