# The teacher for `--base`: a published depth model, given your metres.
model:
  encoder: published
  second_encoder: sparse
  anchor: true
  widths: [48, 24]
  dropout: 0.2
loss: {log_rmse: 1, sobel: 3}
loss_stride: 4
sky: true
augment: {views: 1}
optimiser: {learning_rate: 0.001}
batch_size: 4
validations: 1
epochs: 8
step_range: [60, 1000]
checkpoint_seconds: 600
