// Sentiment from trees in the Stanford Sentiment Treebank's format. Run it from the repository's root.
(import 'multi_label.jsonnet') + {
  dataset_reader: { type: 'sst_tokens', granularity: '2-class', use_subtrees: true },
  validation_dataset_reader: self.dataset_reader { use_subtrees: false },
  train_data_path: 'training_config/sample_data/trees_train.txt',
  validation_data_path: 'training_config/sample_data/trees_dev.txt',
  model+: { type: 'basic_classifier' },
  trainer+: { validation_metric: '+accuracy' },
}
