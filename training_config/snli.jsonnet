// Sentence pairs, on a sample of SNLI. LoRA trains a small update in place of the encoder.
local tuning = import 'fine_tuning.libsonnet';
local data = (import 'public_data.libsonnet').snli_cad;
local encoder = { type: 'pretrained_transformer', model_name: tuning.model('sentence-transformers/all-MiniLM-L6-v2') };
{
  dataset_reader: { type: 'snli', tokenizer: encoder, token_indexers: { tokens: encoder } },
  train_data_path: data + 'train.tsv',
  validation_data_path: data + 'dev.tsv',
  test_data_path: data + 'test.tsv',
  evaluate_on_test: true,
  model: {
    type: 'basic_classifier',
    text_field_embedder: { token_embedders: { tokens: encoder { lora: { r: 8, target_modules: 'all-linear' } } } },
    seq2vec_encoder: { type: 'cls_pooler', embedding_dim: 384 },
    class_weights: 'balanced',
  },
  data_loader: { batch_size: 16, shuffle: true },
  trainer: tuning.trainer(1e-3, 4, '+accuracy'),
}
