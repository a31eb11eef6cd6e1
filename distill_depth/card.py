"""What a trained model says about itself, in checkpoints and exported files alike."""

from typing import Literal

from pydantic import BaseModel


class ModelCard(BaseModel, frozen=True):
    size: tuple[int, int]
    """Height and width of the pictures that the network was trained on."""
    aspect: float | None = None
    """Width over height of the training pictures before resizing, if not that of `size`."""
    focal: float | None = None
    """The training camera's focal length over the picture's width, if it was known."""
    relative: bool = False
    """The output is inverse depth of unknown scale and shift, not metres."""
    depth_input: Literal["never", "optional", "required"] = "never"
    depth_range: tuple[float, float] | None = None
    """Nearest and farthest training depth in metres: a guide for colour scales, not a clamp."""
    step: int = 0
    scores: dict[str, float] = {}
    """Validation metrics of these weights."""
