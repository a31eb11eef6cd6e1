# The most accurate student: DINOv2 Small at low resolution, its last blocks fine-tuned.
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  frozen_stages: 8
  size: [154, 196]
  widths: [96, 48, 24]
steps: 4000
