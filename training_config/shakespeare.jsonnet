// A character LSTM on Tiny Shakespeare. The last tenth of the file is the test data.
local part(start, end) = { path: (import 'public_data.libsonnet').tinyshakespeare + 'input.txt', start: start, end: end };
{
  dataset_reader: { type: 'language_modeling', block_size: 128 },
  train_data_path: part(0, 0.87),
  validation_data_path: part(0.87, 0.9),
  test_data_path: part(0.9, 1),
  evaluate_on_test: true,
  model: {
    type: 'language_model',
    embedding_dim: 48,
    encoder: { type: 'lstm', input_size: 48, hidden_size: 320 },
  },
  data_loader: { batch_size: 16, shuffle: true },
  trainer: {
    optimizer: { type: 'adamw', lr: 0.008, weight_decay: 0.05 },
    learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 50 },
    grad_norm: 1.0,
    num_epochs: 3,
  },
}
