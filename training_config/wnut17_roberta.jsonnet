// WNUT-17's entities with RoBERTa under a CRF. A word's vector is that of its first piece.
local tuning = import 'fine_tuning.libsonnet';
local encoder = { type: 'pretrained_transformer_mismatched', model_name: tuning.model('FacebookAI/roberta-base') };

(import 'wnut17.jsonnet') + {
  dataset_reader: { type: 'conll', token_indexers: { tokens: encoder } },
  vocabulary: {},
  model: {
    type: 'crf_tagger',
    label_encoding: 'BIO',
    // The lower layers stay as they are, which saves a third of the time.
    text_field_embedder: { token_embedders: { tokens: encoder { sub_token_mode: 'first', freeze_layers: 6 } } },
    encoder: { type: 'pass_through', input_dim: 768 },
  },
  data_loader: { batch_size: 16, shuffle: true },
  trainer: tuning.trainer(8e-5, 2, '+f1-measure-overall') + {
    optimizer+: { parameter_groups: [[['^crf', '^tag_projection'], { lr: 1e-3 }]] },
    learning_rate_scheduler+: { warmup_steps: 40 },
  },
}
