# The shipped model `adaptive-cs`: a small unrolled network, from images simulated on the fly.
methods: [two-stage, distilled, quantile]
seed: 8  # holds out a brain at two contrasts, a whole head and a spine
backbone: {name: adaptive-cs, blocks: 4, channels: 32, pools: 1, solver_steps: 8, shared: true}
error_network: {name: context, channels: 16, pools: 3}
data:
  masks: [random, equispaced_fraction, random, equispaced_fraction, equispaced]
  error_masks:
    [random, equispaced_fraction, random, equispaced_fraction, random, equispaced_fraction, random,
     equispaced_fraction, random, equispaced_fraction, equispaced, magic, random_2d]
  accelerations: [2, 3, 4, 4, 4, 5, 6, 8, 8, 8]
  centre_jitter: 0.3
  error_share: 0  # the error networks see new simulations instead
  calibration_share: 0.34
  pools: {fit: 4000, distillation: 1000, error: 1200, motion: 3000}
  pooled_rows: 64
  rows: 16
  error_rows: 64
  simulation: {columns: [96, 384], column_step: 16, noise: [0.003, 0.16], imperfection: 0.1}
calibration:
  masks: [random, equispaced_fraction, random, equispaced_fraction, random_2d]
  accelerations: [2, 4, 6, 8]
  slices: 10
training:
  steps: 2450
  common_start: 10
  optimiser: muon
  learning_rate: 0.0018
  error_learning_rate: 0.002
  schedule: linear
  loss: rms
  warm_student: true
  budgets: {error: 2.4, student: 1, spread: 0.8, motion: 2.8}
  weights: float16
