"""Pyramid pooling, the decoder of Morera's PSPNet baseline."""

from collections.abc import Sequence

from torch import Tensor

from distill_depth.errors import UserError
from distill_depth.models.parts import DECODERS, Decoder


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
