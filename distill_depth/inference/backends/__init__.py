"""What a Predictor can run on. Only `network` and `published` import torch."""
