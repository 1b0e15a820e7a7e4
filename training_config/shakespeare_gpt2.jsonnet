// Adapts a pretrained language model to Tiny Shakespeare with LoRA. The loss is for a word piece, not a character.
local tuning = import 'fine_tuning.libsonnet';
local pieces = { type: 'pretrained_transformer', model_name: tuning.model('distilbert/distilgpt2') };

(import 'shakespeare.jsonnet') + {
  dataset_reader+: { tokenizer: pieces, token_indexers: { tokens: pieces } },
  model: { type: 'pretrained_language_model', model_name: pieces.model_name, lora: { r: 8 } },
  data_loader+: { batch_size: 8 },
  trainer: tuning.trainer(1e-3, 1, '-loss'),
}
