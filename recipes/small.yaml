# The default student: EfficientNet-Lite0 at 168×224.
model:
  encoder: efficientnet_lite0.ra_in1k
  size: [168, 224]
  frozen_stages: 3
  frozen_depthwise: true
  sharpen: 4
loss:
  log_rmse: 1
  sobel: {weight: 3, options: {scales: [1, 2, 4], emphasis: 8}}
loss_stride: 1
sky: true
intervals: true
distil:
  hints:
    embedding: {weight: 3, fade: true}
    representation: 0.25
  trim: 0  # the worst-fitting pixels are the edges
augment:
  zoom: [1, 1.6]
  widen: 1.25
  roll: 5
  turn: 3
  dolly: 0.4
  blur: 0.3
  windows: [[1, 1], [0.75, 1], [1, 1], [0.67, 0.67]]
  jitter: 0.4
optimiser: {name: muon, learning_rate: 0.004, weight_decay: 0.1}
batch_size: 16
fixed_norms: 0.25
validations: 4
steps: 4000
