"""The names that recipes and options accept."""

import inspect
from typing import Any

from distill_depth.errors import unknown_name
from distill_depth.registry import Registry

KINDS = ("encoders", "decoders", "losses", "hints", "recipes", "protocols")


def list_names(kind: str) -> dict[str, str]:
    """Each registered name of a kind, with a line about it."""
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    if kind == "recipes":
        from distill_depth.config.recipes import describe_recipe, recipe_names

        return {name: describe_recipe(name) for name in recipe_names()}
    if kind == "protocols":
        from distill_depth.evaluation.protocols import PROTOCOLS

        return {name: PROTOCOLS[name].summary for name in PROTOCOLS.names()}
    from distill_depth.losses import HINTS, LOSSES
    from distill_depth.models.parts import DECODERS, ENCODERS

    registries: list[Registry[Any]] = [ENCODERS, DECODERS, LOSSES, HINTS]
    parts = registries[KINDS.index(kind)]
    lines = {name: (inspect.getdoc(parts[name]) or "").partition("\n")[0] for name in parts.names()}
    if kind == "encoders":
        lines["<timm name>"] = (
            "Any timm model, such as resnet18.a1_in1k or efficientnet_b0.ra_in1k."
        )
    return lines
