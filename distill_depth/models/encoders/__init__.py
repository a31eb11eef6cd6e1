"""Encoders. Importing the package registers the built-in ones."""

from distill_depth.models.encoders import attention, scratch  # noqa: F401
