# For `adapt`: a colour encoder replaces the depth encoder, on the embedding and depth losses.
model:
  second_encoder: resnet18.a1_in1k
  frozen_stages: 2
distil:
  hints: {embedding: 1}
steps: 2000
