# Shaffer-Lassen (2025): ResNet-50, with that thesis's decoder, loss and training.
model:
  encoder: resnet50.tv_in1k
  size: [224, 224]
  keep_aspect: false
  decoder: concatenating
  decoder_options: {reduce: [512, 256, 128, 64], convolutions: [2, 2, 2, 1], leak: 0.01}
  widths: [256, 128, 64, 64]
loss: {l1: 1}
relative_loss: {unit_l1: 1}
augment:
  zoom: [1, 1.143]  # up to 224 pixels of 256
  roll: 0
  jitter: 0
  tint: 0
optimiser:
  learning_rate: 0.0001
  encoder_rate: 1
  weight_decay: 0.00001
  beta2: 0.999
  schedule: constant
  warmup: 0
  average: 0
epochs: 30
