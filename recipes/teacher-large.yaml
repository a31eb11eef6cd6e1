# A larger teacher: DINOv2 Base at a higher resolution.
extends: teacher
model:
  size: [294, 392]
