# Morera's U-Net with the default losses, augmentation and optimiser: the control for `adapt`.
model:
  encoder: resnet18.a1_in1k
  frozen_stages: 2
  size: [128, 160]
  keep_aspect: false
  decoder: unet
  widths: [128, 64, 32, 16]
  normalise: data
steps: 2000
