"""Networks. Importing the package registers the built-in encoders and decoders."""

from distill_depth.models import (  # noqa: F401
    additive,
    attention,
    blank,
    concatenating,
    encoders,
    pspnet,
    sparse,
)
