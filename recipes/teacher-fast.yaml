# A teacher that labels pictures in under half the time: frozen DINOv2 Small.
extends: teacher
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  encoder_options: {blocks: [8, 10, 12]}
  size: [224, 294]
validations: 8
steps: 4500
