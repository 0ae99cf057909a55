# Hu et al. 4.2.2 on the U-Net. For his brain tables, add --set data.acquisitions=[AXFLAIR].
methods:
  - two-stage
  - distilled
  - mc-dropout-0.1
  - mc-dropout-0.2
  - deep-ensemble
  - deep-ensemble-at
backbone: {name: unet, channels: 64, pools: 4}
error_network: {name: unet, channels: 64, pools: 4}  # sees the zero-filled image alone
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
  epochs: 50  # 40, then 10 at a tenth of the rate; the final weights are kept
  optimiser: adam
  learning_rate: 0.001
  schedule: step
  loss: l1
  budgets: {answers: null}
