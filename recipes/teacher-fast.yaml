# A teacher that labels pictures in under half the time: frozen DINOv2 Small.
extends: teacher
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  size: [224, 294]
