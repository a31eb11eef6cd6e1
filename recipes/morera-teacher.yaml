# Morera (2020): the teacher. Depth feeds only the bottleneck, colour only the skips.
extends: morera-unet
model:
  second_encoder: resnet18
  second_input: depth
  code_channels: 64
  colour_in_bottleneck: false
