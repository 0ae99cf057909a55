# A faster model than the shipped one, on half-size features, sized for one GPU. No weights of it ship.
methods: [two-stage, distilled, quantile]
seed: 8  # holds out a brain at two contrasts, a whole head, a spine, an abdomen, a prostate and 11 hearts
backbone:
  {name: adaptive-cs, blocks: 5, weight_sets: 3, channels: 32, pools: 2, patch: 2, activation: hardswish, solver_steps: 4,
   coils: 10, row_coils: 6, whitens: true, least_wrapped: 0.004, follows_phase: true, shows_echoes: true, most_noise: 1.0}
error_network: {name: context, channels: 32, pools: 3, patch: 2, activation: hardswish}
answers_network: {name: context, channels: 24, pools: 3, patch: 2, activation: hardswish}
motion_network: {name: context, channels: 24, pools: 2, patch: 2, activation: hardswish}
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
  pools: {error: 8000}
  reuse: {fit: 6, distillation: 8, error: 16, motion: 14, answers: 20}
  pooled_rows: 192
  rows: 96
  error_rows: 160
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
  steps: 200
  batch_size: 24
  common_start: 48
  optimiser: muon
  learning_rate: 0.0015
  error_learning_rate: 0.0012
  weight_decay: 0.1
  schedule: linear
  loss: log-rms
  own_error: 0.2
  warm_student: true
  budgets: {error: 30, student: 1.5, spread: 0.1, motion: 25, answers: 30}
  weights: float16
