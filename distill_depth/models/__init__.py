"""Networks. Importing the package registers the built-in encoders and decoders."""

from distill_depth.models import decoders, encoders  # noqa: F401
