# Morera (2020): the residual depth auto-encoder, which is the teacher without colour.
extends: morera-teacher
model:
  encoder: blank
