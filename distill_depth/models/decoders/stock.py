"""The decoders of segmentation-models-pytorch, by name."""

import importlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from distill_depth.errors import UserError
from distill_depth.models.parts import DECODERS, Decoder
from distill_depth.models.resampling import resize


@DECODERS.register("pspnet")
class PyramidPoolingDecoder(Decoder):
    """Pools the last map over 1, 2, 3 and 6 cells a side. It has one width and reads no skips."""

    def __init__(self, channels: Sequence[int], *, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        from segmentation_models_pytorch.decoders.pspnet.decoder import PSPDecoder

        if channels[-1] % 4:
            raise UserError(
                f"Pyramid pooling needs a last map whose width is a multiple of 4, "
                f"not {channels[-1]}."
            )
        self.out_channels = widths[0]
        self.body = PSPDecoder(list(channels), out_channels=widths[0], dropout=dropout)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.body(maps)


class StockDecoder(Decoder):
    """One of that library's, given five maps at strides 2 to 32 whatever the encoder has."""

    def __init__(
        self, name: str, channels: Sequence[int], *, widths: Sequence[int], dropout: float
    ) -> None:
        super().__init__()
        # A missing level is made from the nearest map.
        self.levels = [max(len(channels) - 5 + level, 0) for level in range(5)]
        given = [3, *(channels[level] for level in self.levels)]
        kind, width, options = _STOCK[name]
        stages = width == "stages"
        self.out_channels = widths[-1] if stages else -(-widths[-1] // 32) * 32
        sizes = (
            {"decoder_channels": [*[widths[0]] * 5, *widths][-5:]}
            if stages
            else {width: self.out_channels}
        )
        module = importlib.import_module(f"segmentation_models_pytorch.decoders.{name}.decoder")
        self.body = getattr(module, kind)(given, **sizes, **options)
        self.dropout = nn.Dropout2d(dropout)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        # They double a map exactly, so every level must be twice the next.
        grid = [max(side, 2) for side in maps[-1].shape[2:]]
        if (
            len(maps) < 5 and len(set(self.levels)) == 1
        ):  # a transformer's tokens, at stride 14 or 16
            grid = [-(-side // 2) for side in grid]
        maps = [*maps[:-1], self.dropout(maps[-1])]
        pyramid = [
            resize(maps[level], [side << 4 - at for side in grid])
            for at, level in enumerate(self.levels)
        ]
        picture = pyramid[0].new_empty(0, 3, *(side << 5 for side in grid))  # only its size is read
        return self.body([picture, *pyramid])


# Each decoder's class, the argument that sets its width, and its other arguments.
_STOCK: dict[str, tuple[str, str, dict[str, Any]]] = {
    "unet": ("UnetDecoder", "stages", {}),
    "unetplusplus": ("UnetPlusPlusDecoder", "stages", {}),
    "manet": ("MAnetDecoder", "stages", {}),
    "linknet": ("LinknetDecoder", "prefinal_channels", {}),
    "fpn": ("FPNDecoder", "segmentation_channels", {"dropout": 0}),
    "upernet": ("UPerNetDecoder", "decoder_channels", {}),
    "segformer": ("SegformerDecoder", "segmentation_channels", {}),
}
for _name, _entry in _STOCK.items():
    _build = partial(StockDecoder, _name)
    _build.__doc__ = f"segmentation-models-pytorch's {_entry[0]}."
    DECODERS.register(f"smp-{_name}")(_build)
