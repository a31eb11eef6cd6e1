"""Decoders. Importing the package registers the built-in ones."""

from distill_depth.models.decoders import additive, concatenating, stock  # noqa: F401
