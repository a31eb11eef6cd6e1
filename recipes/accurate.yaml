# The most accurate student: DINOv2 Small at low resolution, its last blocks fine-tuned.
model:
  encoder: vit_small_patch14_dinov2.lvd142m
  frozen_stages: 8
  size: [154, 210]
  widths: [96, 48, 24]
loss: {log_rmse: 1, sobel: 3}
sky: true
intervals: true
augment: {zoom: [1, 1.15]}
distil:
  # Its features are close to the teacher's from the start.
  hints: {embedding: 0.3, representation: 0.25}
  unlabelled_share: 0.5
optimiser: {weight_decay: 0.2}
validations: 4
steps: 2000
