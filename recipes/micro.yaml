# A student that trains in seconds and needs no download, for trying commands out.
model:
  encoder: micro
  size: [48, 64]
  widths: [16, 16, 8, 8]
loss_stride: 1
optimiser: {learning_rate: 0.006}
validations: 2
steps: 200
