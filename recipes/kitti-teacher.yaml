# The default teacher, shaped for KITTI's wide road scenes and sparse LiDAR depth.
extends: teacher
model:
  size: [168, 560]
augment: {roll: 1}
thinning:
  points: [100, 5000]
steps: 20000
