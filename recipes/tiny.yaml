# The fastest student: MobileNetV3 at 144×192.
extends: small
model:
  encoder: mobilenetv3_large_100.ra_in1k
  size: [144, 192]
  widths: [96, 64, 32, 16]
