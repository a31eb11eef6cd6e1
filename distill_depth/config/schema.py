"""The typed settings of a training run. A recipe file holds only what differs from these."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Share = Annotated[float, Field(ge=0, le=1)]
InputSide = Annotated[int, Field(ge=16, le=4096)]
Window = Annotated[float, Field(ge=0.4, le=1)]
Moment = NonNegativeInt | Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?(%|epochs?)$")]
"""A step, a share of the run such as `25%`, or a count such as `3 epochs`."""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def but(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.model_validate({**dict(self), **changes})


class ModelConfig(Settings):
    encoder: str = "efficientnet_b0.ra_in1k"
    """The colour encoder: a registered name or any timm model."""
    encoder_options: dict[str, Any] = {}
    """Keyword arguments for that encoder, such as a transformer's `blocks`."""
    pretrained: bool = True
    frozen_stages: NonNegativeInt | Literal["all"] = 0
    """How many of a pretrained encoder's first stages (a transformer's blocks) stay as they are."""
    frozen_depthwise: bool = False
    """Keep its depthwise kernels too. They hold few weights, but their gradients are slow."""
    size: tuple[InputSide, InputSide] = (120, 160)
    """Height and width of the network's input."""
    keep_aspect: bool = True
    """Reshape `size` to the data's aspect at equal area, rather than stretch the pictures."""
    second_encoder: str | None = None
    """The encoder of the privileged input. Its code joins the bottleneck."""
    second_input: Literal["optional-depth", "depth", "image"] = "optional-depth"
    """What the second encoder reads. `adapt` turns this into `image`."""
    code_channels: PositiveInt = 16
    """Width of the second encoder's code."""
    colour_in_bottleneck: bool = True
    """If false, the bottleneck is that code alone and colour feeds only the skips."""
    anchor: bool = False
    """Pull the prediction onto the measured depth, where the model is given some."""
    decoder: str = "additive"
    decoder_options: dict[str, Any] = {}
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (128, 96, 64, 32)
    """Channels of the decoder's stages, coarsest first."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Dropout in the decoder."""
    picture_skips: tuple[PositiveInt, ...] = ()
    """Widths of small convolutions that give a transformer's decoder skips from the picture."""
    sharpen: Annotated[int, Field(ge=0, le=8)] = 0
    """Enlarge the decoder's depth this many times, along the picture's edges."""
    error_channels: Annotated[int, Field(ge=0, le=64)] = 0
    """Width of the error model, which `intervals` adds once training ends."""
    head: Literal["log", "sigmoid"] = "log"
    """Unbounded log depth, or a value from 0 to 1 for relative depth."""
    normalise: Literal["encoder", "data"] = "encoder"
    """Whose mean and deviation normalise the colours: the encoder's own or the training set's."""

    @property
    def depth_input(self) -> Literal["never", "optional", "required"]:
        if self.second_encoder is None or self.second_input == "image":
            return "never"
        return "required" if self.second_input == "depth" else "optional"

    @model_validator(mode="after")
    def _bottleneck_has_a_source(self) -> Self:
        if not self.colour_in_bottleneck and self.second_encoder is None:
            raise ValueError("colour_in_bottleneck=false needs a second_encoder")
        return self


class Term(Settings):
    """One named part of the loss. A bare number stands for its weight."""

    weight: NonNegativeFloat | Literal["balanced"] = 1.0
    """`balanced` makes the term as large as the first term when it starts."""
    start: Moment = 0
    stop: Moment | None = None
    fade: bool = False
    """Lower the weight steadily, to 0 at the end of the run."""
    options: dict[str, Any] = {}
    """Keyword arguments for the loss or hint."""

    @model_validator(mode="before")
    @classmethod
    def _from_weight(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Term) else {"weight": value}


def _without_removed(terms: Any) -> Any:
    if not isinstance(terms, dict):
        return terms
    return {name: term for name, term in terms.items() if term is not None}


Terms = Annotated[dict[str, Term], BeforeValidator(_without_removed)]
"""Terms by registered name. `null` removes an inherited one."""


class AugmentConfig(Settings):
    zoom: tuple[Annotated[float, Field(ge=1)], Annotated[float, Field(ge=1, le=4)]] = (1.0, 1.3)
    """Least and greatest magnification of the random crop."""
    rescale_depth: bool = True
    """Apply the camera rule to zoomed pictures."""
    flip: Share = 0.5
    roll: Annotated[float, Field(ge=0, le=45)] = 2.0
    """Greatest turn about the optical axis, in degrees."""
    turn: Annotated[float, Field(ge=0, le=30)] | None = None
    """Crop by turning the camera about its lens, up to this many degrees past the picture."""
    widen: Annotated[float, Field(ge=1, le=2)] = 1.0
    """Greatest shrinking of the picture, as by a wider lens."""
    dolly: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Greatest step back or forward, as a share of the picture's typical depth."""
    windows: Annotated[tuple[tuple[Window, Window], ...], Field(min_length=1)] = ((1.0, 1.0),)
    """Shares of the input's height and width. Each step takes the next, as other cameras would."""
    blur: Annotated[float, Field(ge=0, le=1)] | None = None
    """Undo the blur that zooming adds, then add a random one of up to this variance in pixels²."""
    jitter: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """Greatest relative change of brightness, contrast and saturation."""
    tint: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Greatest relative change of each colour channel."""
    jitter_share: Share = 0.8
    """The share of pictures whose colours change."""
    mix: Share = 0.0
    """The share of pictures that take a vertical strip from another picture."""
    transforms: tuple[str, ...] = ()
    """Registered per-picture transforms. They turn the caches off."""
    views: Annotated[int, Field(ge=0, le=64)] | Literal["auto"] = 2
    """Views (plain, mirrored, then zoomed) cached for a frozen teacher; 0 runs it live."""

    def draw_zoom(self, uniform: Any) -> Any:
        """Mostly slight: a network that is used to zoomed pictures puts whole ones too near."""
        return self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** uniform**2


class ThinningConfig(Settings):
    """Shares of the training pictures by what an `optional-depth` model is given."""

    withheld: Share = 0.6
    sparse: Share = 0.25
    """Given a few random points. The remaining pictures get depth with large holes."""
    points: tuple[PositiveInt, PositiveInt] = (16, 1000)


class DistilConfig(Settings):
    hints: Terms = {"embedding": Term(weight=2), "representation": Term(weight=0.25)}
    pseudo: Term = Term()
    """The loss on the teacher's depth, wherever there is no measurement."""
    trim: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of each picture's pseudo-labels, the worst fitting, that is ignored."""
    unlabelled_share: Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] = "auto"
    """The share of each batch that is unlabelled; `auto` is their share of the data, up to ¾."""
    complete: bool = True
    """Learn from the teacher's depth in the holes of measured depth."""
    hints_see_depth: bool = False
    """Give measured depth to a teacher that could do without, when it makes hints."""
    channels: PositiveInt | Literal["all"] = 64
    """Hints keep this many principal components of the teacher's features; `all` leaves them be."""
    whiten: Share = 1.0
    """0 keeps those components' variances, 1 makes them equal."""
    live: bool = False
    """Run the teacher at every step, on a fresh crop of each picture, with no cache."""


class OptimiserConfig(Settings):
    name: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    encoder_rate: PositiveFloat | Literal["auto"] = "auto"
    """The colour encoder's rate over `learning_rate`; `auto` suits the kind of encoder."""
    weight_decay: NonNegativeFloat = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.99
    schedule: Literal["linear", "constant"] = "linear"
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.03
    """The share of the run over which the learning rate rises."""
    clip: PositiveFloat = 5.0
    """Greatest norm of the gradient."""
    average: Annotated[float, Field(ge=0, lt=1)] = 0.999
    """Greatest decay of the running average of the weights; 0 turns averaging off."""


class Recipe(Settings):
    model: ModelConfig = ModelConfig()
    loss: Terms = {"log_rmse": Term(), "sobel": Term()}
    relative_loss: Terms = {"affine_invariant": Term()}
    """Stands in for `loss` on targets that are relative inverse depth."""
    loss_stride: PositiveInt = 2
    """Losses are taken on a grid this many times coarser than the input."""
    sky: bool = False
    """Outdoors, count the open sky above the measurements as far."""
    intervals: bool = False
    """Once trained, fit a model of the errors: for intervals, anchoring and unfamiliar pictures."""
    augment: AugmentConfig = AugmentConfig()
    thinning: ThinningConfig = ThinningConfig()
    distil: DistilConfig = DistilConfig()
    optimiser: OptimiserConfig = OptimiserConfig()
    batch_size: Annotated[int, Field(ge=2, le=65536)] = 8
    """Pictures per process in one forward pass."""
    fixed_norms: Annotated[float, Field(ge=0, lt=1)] = 0
    """The last share of the run, in which batch norms use their running statistics."""
    accumulate: PositiveInt = 1
    """Forward passes per optimiser step."""
    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    step_range: tuple[PositiveInt, PositiveInt] | None = None
    """The fewest and most steps that `epochs` may come to. Any other budget removes it."""
    seed: NonNegativeInt = 0
    validations: PositiveInt = 8
    """How many times a run is validated, evenly spaced."""
    checkpoint_seconds: NonNegativeFloat = 60
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    compile: bool = False
    """Run the network through `torch.compile`, which can pay on long GPU runs."""
    replay: bool = True
    """On CUDA, record the forward and backward pass as one graph and replay it."""
    workers: NonNegativeInt | Literal["auto"] = "auto"
    """DataLoader processes for data that is not cached. `auto` uses them where they can fork."""
    tracking: bool = True
    """Record the run in MLflow."""

    @model_validator(mode="after")
    def _is_trainable(self) -> Self:
        if sum(getattr(self, name) is not None for name in BUDGETS) > 1:
            raise ValueError("give only one of steps, epochs and minutes")
        return self


BUDGETS = ("steps", "epochs", "minutes")
