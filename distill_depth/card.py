"""What a trained model says about itself, in checkpoints and exported files alike."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field

Side = Annotated[int, Field(ge=1, le=8192)]
Ratio = Annotated[float, Field(ge=1 / 64, le=64)]


class ModelCard(BaseModel, frozen=True):
    size: tuple[Side, Side]
    """Height and width of the pictures that the network was trained on."""
    aspect: Ratio | None = None
    """Width over height of the training pictures before resizing, if not that of `size`."""
    focal: Annotated[float, Field(gt=0, le=1000)] | None = None
    """The training camera's focal length over the picture's width, if it was known."""
    narrowest: Annotated[float, Field(ge=1, le=4)] = 1.0
    """It has trained on views this many times narrower than `size`."""
    relative: bool = False
    """The output is inverse depth of unknown scale and shift, not metres."""
    depth_input: Literal["never", "optional", "required"] = "never"
    depth_range: tuple[float, float] | None = None
    """Nearest and farthest training depth in metres: a guide for colour scales, not a clamp."""
    interval: Annotated[float, Field(ge=0)] | None = None
    """A 90% interval reaches this many of the error model's expected errors each way."""
    step: int = 0
    scores: dict[str, bool | int | float] = {}
    """Validation metrics of these weights, with the `images` and `same_recording` behind them."""
    memory: bytes = Field(default=b"", repr=False, exclude=True)
    """The pictures that it learnt from, as `data.memory` packs them."""

    @property
    def picture_aspect(self) -> float:
        return self.aspect or self.size[1] / self.size[0]


def scored_on(scores: Mapping[str, float]) -> str:
    """What a reader must know of a validation score."""
    if "images" not in scores:
        return "on an unrecorded number of frames"
    frames = f"on {scores['images']} frame{'s' * (scores['images'] != 1)}"
    return frames + " from the training recording" * bool(scores["same_recording"])
