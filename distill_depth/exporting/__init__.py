"""From a checkpoint to a verified ONNX file, and what that costs to run."""
