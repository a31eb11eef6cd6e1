# The demo's teacher, which needs no download.
extends: micro-teacher
model:
  encoder_options: {widths: [16, 32, 48, 64]}
  widths: [64, 32, 16]
  sharpen: 4
loss:
  sobel: {weight: 2, options: {scales: [1, 2], emphasis: 4}}
thinning: {withheld: 0.8, sparse: 0.15}
validations: 4
steps: 1500
