# The default student, shaped for KITTI's wide road scenes.
extends: small
model:
  size: [128, 416]
augment: {roll: 1}
steps: 40000
