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
  dropout: 0.2
loss: {log_rmse: 1, sobel: 3}
loss_stride: 4
validations: 4
steps: 3000
