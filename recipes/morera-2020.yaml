# Morera (2020): the student, a U-Net with both hints from a `morera-teacher`.
extends: morera-unet
distil:
  hints:
    embedding: {weight: balanced, options: {distance: l2, levels: 1}}
    representation: {weight: balanced, options: {distance: l2}}
  pseudo: 0
  complete: false
  hints_see_depth: true
  live: true
  channels: all
