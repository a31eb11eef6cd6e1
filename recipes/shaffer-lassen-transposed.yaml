# Shaffer-Lassen (2025): its own encoder, with transposed convolutions in the decoder.
extends: shaffer-lassen-attention
model:
  decoder: transposed
  decoder_options: {convolutions: 1}
