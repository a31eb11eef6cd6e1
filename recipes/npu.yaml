# A student for NPUs, of convolutions and ReLU alone: MobileNetV4 at 192×256.
extends: small
model:
  encoder: mobilenetv4_conv_small.e2400_r224_in1k
  size: [192, 256]
  frozen_stages: 2
  widths: [96, 64, 32, 16, 8]
  sharpen: 0
