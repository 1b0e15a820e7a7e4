// SNIPS's intents and slots in one pass of a small pretrained encoder.
local tuning = import 'fine_tuning.libsonnet';
local model_name = tuning.model('sentence-transformers/all-MiniLM-L6-v2');

(import 'snips_joint.jsonnet') + {
  dataset_reader+: { token_indexers: { tokens: { type: 'pretrained_transformer_mismatched', model_name: model_name } } },
  vocabulary: {},
  model+: {
    backbone: { type: 'pretrained_transformer', model_name: model_name, dropout: 0.1 },
    heads+: { intent+: { seq2vec_encoder: { type: 'bag_of_embeddings', embedding_dim: 384, averaged: true } } },
  },
  data_loader: { batch_size: 64, shuffle: true },
  trainer: tuning.trainer(2e-4, 4, super.trainer.validation_metric) + {
    type: 'multitask',
    optimizer+: { parameter_groups: [[['^_heads'], { lr: 5e-3 }]] },
  },
}
