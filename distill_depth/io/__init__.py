"""Reading and writing pictures, depth, video and point clouds."""
