# The default student: EfficientNet-B0 at 168×224.
model:
  encoder: efficientnet_b0.ra_in1k
  size: [168, 224]
  frozen_stages: 3
  frozen_depthwise: true
loss: {log_rmse: 1, sobel: 3}
distil:
  hints:
    embedding: {weight: 3, fade: true}
    representation: 0.25
augment: {zoom: [1, 1.8], roll: 5, jitter: 0.4}
optimiser: {weight_decay: 0.2}
batch_size: 16
validations: 4
steps: 4000
