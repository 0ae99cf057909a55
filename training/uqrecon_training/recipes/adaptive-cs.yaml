# The shipped model `adaptive-cs`: a small unrolled network, from images simulated on the fly.
# Its networks went on from those of version 0.1.0. To start from nothing, set training.common_start to 200.
methods: [two-stage, distilled, quantile]
seed: 8  # holds out a brain at two contrasts, a whole head, a spine, an abdomen, a prostate and 11 hearts
backbone:
  {name: adaptive-cs, blocks: 6, weight_sets: 2, channels: 32, pools: 1, solver_steps: 5, coils: 10, row_coils: 6,
   whitens: true, least_wrapped: 0.004, follows_phase: true, shows_echoes: true, most_noise: 1.0}
error_network: {name: context, channels: 16, pools: 3}
data:
  parts: {brain: 9, knee: 4, spine: 2, body: 3, heart: 2}
  masks:
    [random, random, random, random, equispaced_fraction, equispaced_fraction, equispaced_fraction,
     equispaced_fraction, equispaced, magic, comb, comb, comb, comb, random_2d, comb_2d]
  accelerations: [2, 3, 4, 4, 4, 5, 6, 8, 8, 8]
  partial_fourier: 0.2
  centre_jitter: 0.3
  error_share: 0  # the error networks see new simulations instead; of .h5 scans, 0.15 are held out all the same
  calibration_share: 0.25
  pools: {fit: 6000, distillation: 300, error: 1200, motion: 3000, answers: 2000}
  pooled_rows: 64
  rows: 16
  error_rows: 64
  simulation:
    coil_counts: [1, 1, 1, 2, 3, 4, 4, 6, 8, 8, 8, 8, 12, 15, 16, 16]
    columns: [80, 384]
    column_step: 16
    noise: [0.003, 0.16]
    imperfection: 0.08
    wrapped: 0.2
    irregular_coils: 0.6
    pulsation: 0.3
    gradient_echo: 0.45
    noisy_coil: 0.08
    measured_coils: 0.15
calibration:
  masks: [random, equispaced_fraction, comb, random, equispaced_fraction, random_2d]
  accelerations: [2, 3, 4, 6, 8]
  partial_fourier: 0.15
  slices: 24
training:
  steps: 400
  common_start: 42
  optimiser: muon
  learning_rate: 0.003
  error_learning_rate: 0.002
  weight_decay: 0.03
  schedule: linear
  loss: log-rms
  own_error: 0.2
  warm_student: true
  budgets: {error: 12, student: 1.5, spread: 0.1, motion: 18, answers: 24}
  weights: float16
