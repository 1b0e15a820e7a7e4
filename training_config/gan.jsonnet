// Learns to draw from a normal distribution with mean 4 and standard deviation 1.25, given 1,024 draws from it.
// Run it from the repository's root.
{
  dataset_reader: { type: 'vectors', columns: ['x'] },
  train_data_path: 'training_config/sample_data/normal_train.csv',
  validation_data_path: 'training_config/sample_data/normal_dev.csv',
  model: {
    type: 'vector_gan',
    generator: { input_dim: 4, num_layers: 2, hidden_dims: [16, 1], activations: ['tanh', 'linear'] },
    discriminator: { input_dim: 1, num_layers: 2, hidden_dims: 32, activations: 'leaky_relu' },
  },
  data_loader: { batch_size: 128, shuffle: true },
  trainer: {
    type: 'gan',
    turns: ['discriminator', 'discriminator', 'generator'],
    optimizers: {
      discriminator: { optimizer: { type: 'adam', lr: 0.01, betas: [0.5, 0.999] } },
      generator: {
        optimizer: { type: 'adam', lr: 0.005, betas: [0.5, 0.999] },
        learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 0.025 },
      },
    },
    num_epochs: 50,
    validation_metric: '-moment_distance',
  },
}
