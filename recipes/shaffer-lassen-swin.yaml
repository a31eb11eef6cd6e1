# Shaffer-Lassen (2025): Swin Base.
extends: shaffer-lassen-resnet50
model:
  encoder: swin_base_patch4_window7_224.ms_in1k
  decoder_options: {reduce: [null, 256, 128, 64], convolutions: 1, leak: 0}
  widths: [512, 256, 128, 64]
