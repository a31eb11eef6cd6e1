# A larger teacher: frozen DINOv2 Base.
extends: teacher
model:
  encoder: vit_base_patch14_dinov2.lvd142m
  encoder_options: {blocks: [8, 10, 12]}
  size: [252, 336]
