# Morera (2020): the residual depth auto-encoder, which is the teacher without colour.
extends: morera-teacher
model:
  encoder: blank
augment:
  views: 0  # there are no colour features to cache
