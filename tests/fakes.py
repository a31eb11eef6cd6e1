"""A base for models whose depth a test works out by hand."""

import numpy as np

from distill_depth.inference.predictor import Predictor


class ByPicture(Predictor):
    """Subclasses give `depth_of(rgb, depth)`, as the card's own camera would see it."""

    def _infer(self, pictures, depth, narrower, names):
        given = [None] * len(pictures) if depth is None else depth
        return {"depth": narrower * np.stack(list(map(self.depth_of, pictures, given)))}
