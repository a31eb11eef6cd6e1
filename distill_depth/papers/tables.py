"""The theses' comparisons: which recipe makes each row, and the figures that they published."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Row(NamedTuple):
    recipe: str
    overrides: tuple[str, ...] = ()
    teacher: str | None = None
    """The row whose model this one learns from."""
    adapts: bool = False


class Comparison(NamedTuple):
    source: str
    metrics: tuple[str, ...]
    published: Mapping[str, tuple[float, ...]]
    """By row, in the order of `metrics`. Empty where the thesis gives no figure."""
    needs: Literal["metres", "relative", "nothing"] = "metres"
    """The depth that its rows train on."""


class Paper(NamedTuple):
    setting: str
    """How the published figures were made."""
    protocol: str | None
    rows: Mapping[str, Row]
    comparisons: Mapping[str, Comparison]
    pooled_pictures: int = 1
    """Its RMSE pools this many pictures before the root, which gives more than one at a time."""


MORERA = Paper(
    "Morera trained for 13 epochs on 26,266 frames of NYU's videos, and scored on 5,714 others.",
    None,
    {
        "unet": Row("morera-unet"),
        "teacher": Row("morera-teacher"),
        "adapted": Row("morera-adapt", teacher="teacher", adapts=True),
        "student": Row("morera-2020", teacher="teacher"),
        "pspnet": Row("morera-pspnet"),
        "autoencoder": Row("morera-autoencoder"),
        "unet-default": Row("morera-unet-default"),
        "adapted-default": Row("adapt", teacher="teacher", adapts=True),
    },
    {
        "models": Comparison(
            "table 4.2",
            ("rmse", "rmse_log"),
            {
                "unet": (0.988, 0.440),
                "teacher": (0.601, 0.210),
                "adapted": (1.228, 0.572),
                "student": (1.080, 0.510),
                "pspnet": (1.192, 0.471),
            },
        ),
        "autoencoder": Comparison(
            "figure 4.5", ("rmse", "rmse_log"), {"teacher": (0.601, 0.210), "autoencoder": ()}
        ),
        "adaptation": Comparison(
            "section 4.5.3",
            ("rmse", "rmse_log"),
            {
                "unet": (0.988, 0.440),
                "adapted": (1.228, 0.572),
                "unet-default": (),
                "adapted-default": (),
            },
        ),
    },
)

_SCORES = ("delta1", "rmse", "abs_rel")
_ENCODERS = ("resnet50", "resnet101", "resnet152", "densenet169", "swin", "dinov2", "attention")

SHAFFER_LASSEN = Paper(
    "Shaffer-Lassen trained for 10 to 30 epochs on about 50,000 NYU frames, or on 83,000 "
    "model-labelled COCO pictures, and timed on an RTX 6000.",
    "shaffer-lassen",
    {
        **{name: Row(f"shaffer-lassen-{name}") for name in (*_ENCODERS, "transposed")},
        **{
            f"{name}-scratch": Row(f"shaffer-lassen-{name}", ("model.pretrained=false",))
            for name in ("resnet50", "densenet169", "swin")
        },
        **{
            f"{name}-no-skips": Row(f"shaffer-lassen-{name}", ("model.decoder_options.skips=no",))
            for name in ("resnet50", "attention")
        },
        **{
            f"attention-{loss}": Row("shaffer-lassen-attention", ("loss.l1=null", f"loss.{loss}=1"))
            for loss in ("smooth_l1", "l2", "huber")
        },
        **{
            f"{name}-pseudo": Row(f"shaffer-lassen-{name}", ("model.head=sigmoid",))
            for name in ("dinov2", "resnet152", "swin", "attention")
        },
        "resnet50-pseudo": Row("shaffer-lassen-pseudo"),
    },
    {
        "encoders": Comparison(
            "table 5.1",
            _SCORES,
            {
                "resnet50": (0.801, 0.648, 0.147),
                "swin": (0.804, 0.661, 0.150),
                "densenet169": (0.808, 0.662, 0.146),
                "dinov2": (0.903, 0.480, 0.103),
                "attention": (0.524, 1.048, 0.276),
            },
        ),
        "pretraining": Comparison(
            "table 5.1",
            _SCORES,
            {
                "resnet50": (0.801, 0.648, 0.147),
                "resnet50-scratch": (0.644, 0.877, 0.221),
                "swin": (0.804, 0.661, 0.150),
                "swin-scratch": (0.616, 0.896, 0.229),
                "densenet169": (0.808, 0.662, 0.146),
                "densenet169-scratch": (0.647, 0.867, 0.210),
            },
        ),
        "depth": Comparison(
            "table A.1",
            _SCORES,
            {
                "resnet50": (0.8009, 0.6433, 0.1516),
                "resnet101": (0.8126, 0.6288, 0.1430),
                "resnet152": (0.8215, 0.6131, 0.1390),
            },
        ),
        "skips": Comparison(
            "table A.2",
            ("delta2", "rmse", "abs_rel"),
            {
                "resnet50": (0.9486, 0.6433, 0.1516),
                "resnet50-no-skips": (0.9471, 0.6494, 0.1475),
                "attention": (),
                "attention-no-skips": (),
            },
        ),
        "losses": Comparison(
            "table A.3",
            _SCORES,
            {
                "attention": (0.5126, 1.0479, 0.2872),
                "attention-smooth_l1": (0.5112, 1.0331, 0.2764),
                "attention-l2": (0.4982, 1.0475, 0.2797),
                "attention-huber": (0.5107, 1.0410, 0.2837),
            },
        ),
        "decoders": Comparison(
            "table A.4",
            _SCORES,
            {"attention": (0.524, 1.048, 0.276), "transposed": (0.507, 1.065, 0.292)},
        ),
        "latency": Comparison(
            "table 5.2",
            ("parameters", "latency_ms"),
            {
                "attention": (5_434_049, 4.02),
                "dinov2": (95_558_593, 10.31),
                "resnet50": (28_076_801, 4.64),
                "resnet101": (47_068_929, 8.05),
                "resnet152": (62_712_577, 11.44),
                "densenet169": (44_322_689, 13.54),
                "swin": (96_839_801, 13.54),
            },
            needs="nothing",
        ),
        "pseudo-labels": Comparison(
            "table B.1",
            ("delta1", "delta2", "delta3"),
            {
                "dinov2-pseudo": (0.5658, 0.7626, 0.8534),
                "resnet50-pseudo": (),
                "resnet152-pseudo": (0.5015, 0.6987, 0.8016),
                "swin-pseudo": (0.5043, 0.7034, 0.8054),
                "attention-pseudo": (0.3802, 0.5820, 0.7052),
            },
            needs="relative",
        ),
    },
    pooled_pictures=8,
)

PAPERS = {"morera": MORERA, "shaffer-lassen": SHAFFER_LASSEN}
