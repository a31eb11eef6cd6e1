# Shaffer-Lassen (2025): frozen DINOv2 Base.
extends: shaffer-lassen-resnet50
model:
  encoder: vit_base_patch14_dinov2.lvd142m
  encoder_options: {blocks: [3, 6, 9, 12]}
  frozen_stages: all
  decoder: token-pyramid
  decoder_options: {convolutions: [2, 2, 2, 1]}
  widths: [512, 256, 128, 64, 32]
