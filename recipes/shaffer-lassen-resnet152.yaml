# Shaffer-Lassen (2025): ResNet-152.
extends: shaffer-lassen-resnet50
model:
  encoder: resnet152.tv_in1k
