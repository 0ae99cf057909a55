# Every method, tiny. It shows that training works, and its model is good for nothing else.
methods:
  - two-stage
  - distilled
  - quantile
  - mc-dropout-0.1
  - mc-dropout-0.2
  - kendall-gal
  - deep-ensemble
  - deep-ensemble-at
  - multi-task
backbone: {name: unet, channels: 4, pools: 2, residual: true}
error_network: {name: context, channels: 4, pools: 2}
answers_network: {name: context, channels: 4, pools: 2}
members: 2
dropout_samples: 3
data:
  pools: {fit: 8, distillation: 8, error: 8, answers: 8}
  rows: 32
  simulation: {coils: [1, 4], columns: [64, 96]}
calibration: {slices: 2}
training: {steps: 12, learning_rate: 0.003}
