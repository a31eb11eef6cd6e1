# A larger teacher: DINOv2 Base at a higher resolution, on more views.
extends: teacher
model:
  size: [294, 392]
augment: {views: 3}
steps: 4500
