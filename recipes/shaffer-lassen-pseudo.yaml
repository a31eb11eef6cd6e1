# Shaffer-Lassen (2025): relative depth from 0 to 1, learnt from a relative teacher's labels.
extends: shaffer-lassen-resnet50
model:
  head: sigmoid
