# `fit fine-tune --from MODEL`: about 20 scans, and a quarter of an hour on a CPU.
# The networks, the methods and the optimiser are the model's.
backbone: {name: unet, channels: 16, pools: 2}
data:
  accelerations: [4, 8]
  centre_jitter: 0.3
  test_share: 0.15
  error_share: 0.15
  calibration_share: 0.2
  pools: {fit: 500, distillation: 60, error: 100, motion: 100, answers: 100}
  pooled_rows: 96
  rows: 32
  error_rows: 64
calibration:
  slices: 6
training:
  steps: 60
  common_start: 35
  schedule: linear
  warm_student: true
  budgets: {error: 10, student: 2, spread: 0.1, fine_tuning: 5, motion: 3, answers: 10}
