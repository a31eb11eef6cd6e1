# The fastest student: MobileNetV3 at 120×160.
extends: small
model:
  encoder: mobilenetv3_large_100.ra_in1k
  widths: [96, 64, 32, 16]
