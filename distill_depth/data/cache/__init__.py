"""What is computed once for each frame and kept on disk."""
