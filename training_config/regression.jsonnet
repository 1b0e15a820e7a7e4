// Predicts each sample review's stars. Run it from the repository's root.
(import 'multi_label.jsonnet') + {
  dataset_reader+: { label_column: 'stars', label_type: 'number' },
  model+: { type: 'regressor' },
  trainer+: { num_epochs: 30, validation_metric: '-mae' },
}
