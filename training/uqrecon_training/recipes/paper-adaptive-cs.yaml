# Hu et al. 4.2.2 on a network after Adaptive-CS-Net, with his "Ours-A" error network.
# For "Ours-U", add --set "error_network={name: unet, channels: 64, pools: 4}".
methods: [two-stage, distilled]
backbone: &network {name: adaptive-cs, blocks: 10, channels: 43, pools: 3, slices: 3, coils: 32}
error_network: *network
members: 5
data:
  masks: [random]
  accelerations: [4, 8]
  error_share: 0.1
  calibration_share: 0.05
calibration:
  masks: [random]
  accelerations: [4, 8]
training:
  epochs: 50
  optimiser: adam
  learning_rate: 0.0001
  schedule: step
  loss: ms-ssim-l1
  ssim_weight: 0.84
  budgets: {answers: null}
