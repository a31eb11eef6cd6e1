# A teacher that trains in seconds and needs no download, for trying commands out.
extends: micro
model:
  second_encoder: sparse
  anchor: true
