// What the configs that fine-tune a pretrained model share. The variable MODEL, if set, names another model.
{
  model(default):: std.get(std.extVar('allentrain.environment'), 'MODEL', default),
  trainer(lr, epochs, metric):: {
    optimizer: {
      type: 'adamw',
      lr: lr,
      weight_decay: 0.01,
      parameter_groups: [[['bias', '(?i)norm'], { weight_decay: 0 }]],
    },
    learning_rate_scheduler: { type: 'linear_with_warmup', warmup_steps: 100 },
    grad_norm: 1.0,
    num_epochs: epochs,
    validation_metric: metric,
  },
}
