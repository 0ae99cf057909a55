# The shipped model `unet`: every method on a small U-Net, from images simulated on the fly.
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
seed: 8
backbone: {name: unet, channels: 16, pools: 2, residual: true}
error_network: {name: context, channels: 16, pools: 3}
answers_network: {name: context, channels: 24, pools: 2, patch: 2}
data:
  parts: {brain: 9, knee: 4, spine: 2, body: 3, heart: 2}
  masks: [random, equispaced_fraction, random, equispaced_fraction, equispaced, comb]
  accelerations: [2, 3, 4, 4, 4, 5, 6, 8, 8, 8]
  centre_jitter: 0.3
  error_share: 0  # the error networks see new simulations instead; of .h5 scans, 0.15 are held out all the same
  calibration_share: 0.25
  pools: {fit: 3000, distillation: 1500, error: 1500, answers: 4000}
  rows: 96
calibration:
  masks: [random, equispaced_fraction, comb, random, equispaced_fraction]
  accelerations: [2, 4, 6, 8]
  slices: 15
training:
  steps: 6000
  optimiser: muon
  learning_rate: 0.015
  error_learning_rate: 0.002
  schedule: linear
  loss: rms
  warm_student: true
  budgets: {error: 1, student: 1, spread: 0.1, fine_tuning: 0.5, answers: 4}
  weights: float16
