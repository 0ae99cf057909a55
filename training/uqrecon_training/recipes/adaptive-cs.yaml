# The shipped model `adaptive-cs`: a small unrolled network, from images simulated on the fly.
methods: [two-stage, distilled, quantile]
seed: 8  # holds out a brain at two contrasts, a whole head and a spine
backbone: {name: adaptive-cs, blocks: 6, channels: 32, pools: 1, solver_steps: 5, weight_sets: 2, coils: 10, row_coils: 6}
error_network: {name: context, channels: 16, pools: 3}
data:
  masks: [random, equispaced_fraction, random, equispaced_fraction, equispaced]
  error_masks:
    [random, equispaced_fraction, random, equispaced_fraction, random, equispaced_fraction, random,
     equispaced_fraction, random, equispaced_fraction, equispaced, magic, random_2d]
  accelerations: [2, 3, 4, 4, 4, 5, 6, 8, 8, 8]
  centre_jitter: 0.3
  error_share: 0  # the error networks see new simulations instead; of .h5 scans, 0.15 are held out all the same
  calibration_share: 0.34
  pools: {fit: 8000, distillation: 500, error: 2000, motion: 5500, answers: 3600}
  pooled_rows: 64
  rows: 16
  error_rows: 64
  simulation:
    coil_counts: [1, 1, 1, 2, 3, 4, 4, 6, 8, 8, 8, 8, 12, 15, 16]
    columns: [96, 384]
    column_step: 16
    noise: [0.003, 0.16]
    imperfection: 0.08
    wrapped: 0.2
    irregular_coils: 0.6
    pulsation: 0.3
calibration:
  masks: [random, equispaced_fraction, random, equispaced_fraction, random_2d]
  accelerations: [2, 4, 6, 8]
  slices: 10
training:
  steps: 1500
  common_start: 42
  optimiser: muon
  learning_rate: 0.0012
  error_learning_rate: 0.001
  schedule: linear
  loss: log-rms
  own_error: 0.2
  warm_student: true
  budgets: {error: 13, student: 1, spread: 0.1, motion: 10, answers: 16}
  weights: float16
