// Scores a model that is already trained on SQuAD, on XQuAD's English questions.
// To fine-tune, give your own files, and a trainer such as tuning.trainer(3e-5, 2, '+per_instance_f1').
local tuning = import 'fine_tuning.libsonnet';
local model_name = tuning.model('distilbert/distilbert-base-cased-distilled-squad');
local data = (import 'public_data.libsonnet').xquad + 'xquad.en.json';
{
  dataset_reader: { type: 'transformer_squad', transformer_model_name: model_name },
  train_data_path: data,
  test_data_path: data,
  evaluate_on_test: true,
  model: { type: 'transformer_qa', transformer_model_name: model_name },
  data_loader: { batch_size: 8, shuffle: true },
  trainer: 'no_op',
}
