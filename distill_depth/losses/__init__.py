"""Losses as plain functions and hints as small modules. Importing this registers them."""

from distill_depth.losses import relative  # noqa: F401
from distill_depth.losses.depth import LOSSES
from distill_depth.losses.hints import HINTS, Hint

__all__ = ["HINTS", "LOSSES", "Hint"]
