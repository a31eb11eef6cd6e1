# For `adapt --new-images`: the encoder learns the old maps and output from another camera.
distil:
  hints: {embedding: 1, skips: 1, representation: 1}
  pseudo: 2
optimiser: {learning_rate: 0.001, weight_decay: 0}
steps: 2000
