# A larger teacher: frozen DINOv2 Base.
extends: teacher
model:
  encoder: vit_base_patch14_dinov2.lvd142m
  size: [252, 336]
