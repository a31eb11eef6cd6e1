# The default teacher: frozen DINOv2 Small, for dense, sparse or no depth.
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  encoder_options: {blocks: [8, 10, 12]}
  frozen_stages: all
  size: [224, 294]
  second_encoder: sparse
  anchor: true
  widths: [96, 48, 24]
loss_stride: 4
steps: 4500
