# The default student: EfficientNet-B0 at 120×160.
model:
  encoder: efficientnet_b0.ra_in1k
  frozen_stages: 2
  frozen_depthwise: true
validations: 4
steps: 4000
