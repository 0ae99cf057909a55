# The networks that `uqrecon-train adopt` adds. The checkpoints replace the backbone and the members.
backbone: {name: unet, channels: 32, pools: 4}
error_network: {name: context, channels: 16, pools: 3}
variance_network: {name: unet, channels: 16, pools: 3}
data:
  accelerations: [4, 8]
  calibration_share: 0.25
training:
  epochs: 10
  learning_rate: 0.0001
  error_learning_rate: 0.001
  schedule: linear
  budgets: {fine_tuning: 0.3}
