// Learns from 20 labelled sample texts, and from its own confident guesses on all of them.
// Run it from the repository's root. The labels of the unlabelled file are not read.
(import 'sample_classifier.jsonnet') + {
  train_data_path: 'training_config/sample_data/intents_few.csv',
  unlabelled_data_path: 'training_config/sample_data/intents_train.csv',
  model+: { text_field_embedder+: { token_dropout: 0.2 } },
  trainer+: {
    type: 'semi_supervised',
    objective: { type: 'pseudo_labels', threshold: 0.9 },
    warmup_epochs: 5,
    ramp_epochs: 2,
  },
}
