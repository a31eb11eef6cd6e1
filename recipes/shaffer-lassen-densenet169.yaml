# Shaffer-Lassen (2025): DenseNet-169.
extends: shaffer-lassen-resnet50
model:
  encoder: densenet169.tv_in1k
  # timm gives the maps before DenseNet's transitions, so the decoder narrows them to those after.
  decoder_options: {reduce: [1664, 256, 128, 64], convolutions: 2, leak: 0.1}
  widths: [832, 416, 208, 104]
