methods: [two-stage]
backbone: {name: unet, channels: 2, pools: 1, residual: true}
error_network: {name: context, channels: 2, pools: 1}
members: 2
data: {error_share: 0, simulation: {coils: [1, 2], columns: [48, 48]}}
calibration: {slices: 2}
training: {steps: 12, precision: float32}
