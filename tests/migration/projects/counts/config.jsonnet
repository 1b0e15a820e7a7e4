{
  dataset_reader: { type: 'letters' },
  train_data_path: 'train.jsonl',
  validation_data_path: 'dev.jsonl',
  model: { type: 'letters', metric: { type: 'mistakes' } },
  data_loader: { batch_size: 4, shuffle: true },
  trainer: { type: 'doubling', optimizer: { type: 'adam', lr: 0.3 }, num_epochs: 5, callbacks: [{ type: 'count_batches' }] },
}
