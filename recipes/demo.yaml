# The demo's student.
extends: micro
model: {sharpen: 2}
loss:
  sobel: {weight: 2, options: {scales: [1, 2], emphasis: 4}}
intervals: true
distil: {trim: 0}
validations: 4
steps: 700
