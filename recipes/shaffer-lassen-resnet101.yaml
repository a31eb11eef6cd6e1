# Shaffer-Lassen (2025): ResNet-101.
extends: shaffer-lassen-resnet50
model:
  encoder: resnet101.tv_in1k
