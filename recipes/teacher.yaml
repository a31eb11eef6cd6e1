# The default teacher: frozen DINOv2 Base, for dense, sparse or no depth.
model:
  encoder: vit_base_patch14_dinov2.lvd142m
  encoder_options: {blocks: [8, 10, 12]}
  frozen_stages: all
  size: [196, 266]
  second_encoder: sparse
  anchor: true
  decoder_options: {attention: 2}
  widths: [96, 48, 24]
  picture_skips: [16, 32]
  sharpen: 4
  dropout: 0.2
loss:
  log_rmse: 1
  sobel: {weight: 3, options: {scales: [1, 2, 4], emphasis: 4}}
loss_stride: 1
sky: true
augment: {views: auto}
optimiser: {name: muon, learning_rate: 0.004, weight_decay: 0.1}
validations: 4
epochs: 19
step_range: [600, 2000]
