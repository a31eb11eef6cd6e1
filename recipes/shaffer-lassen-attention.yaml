# Shaffer-Lassen (2025): that thesis's own encoder of convolutions and spatial attention.
extends: shaffer-lassen-resnet50
model:
  encoder: attention
  pretrained: false
  decoder_options: {reduce: [], convolutions: 1, leak: 0}
  widths: [256, 128, 64]
