# Morera (2020): the residual U-Net baseline, with that thesis's losses and training.
model:
  encoder: resnet18.a1_in1k
  size: [128, 160]
  keep_aspect: false
  decoder: unet
  widths: [128, 64, 32, 16]
  normalise: data
loss:
  log_rmse: 1
  log_l1: 0  # equation 3.1 as it is printed; the text says RMSE
  sobel: {weight: balanced, options: {linear_range: 10}}
augment:
  zoom: [1.3333, 1.3333]  # a crop to three quarters
  rescale_depth: false
  roll: 0
  jitter: 0.2
  jitter_share: 0.5
  tint: 0
optimiser:
  name: adam
  learning_rate: 0.0001
  encoder_rate: 1
  weight_decay: 0.00004
  beta2: 0.999
  schedule: constant
  warmup: 0
  average: 0
epochs: 13
