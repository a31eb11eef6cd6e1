# Morera (2020): for `adapt`. A new colour encoder learns the teacher's embedding and nothing else.
extends: morera-2020
model:
  second_encoder: resnet18.a1_in1k
  second_input: image
  code_channels: 64
  colour_in_bottleneck: false
loss: {log_rmse: null, log_l1: null, sobel: null}
distil:
  hints: {embedding: 1, representation: null}
