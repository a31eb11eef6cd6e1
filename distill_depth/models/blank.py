"""An encoder that looks at nothing, which leaves a model with its second encoder alone."""

from torch import Tensor

from distill_depth.models.parts import ENCODERS, Encoder


@ENCODERS.register("blank")
class BlankEncoder(Encoder):
    """Ignores the picture, for the depth auto-encoder. Its zeros set the bottleneck's grid."""

    def __init__(self, *, in_channels: int, pretrained: bool, stride: int = 32) -> None:
        super().__init__()
        self.channels = [1]
        self.stride = stride

    def forward(self, image: Tensor) -> list[Tensor]:
        grid = image[:, :1, :: self.stride, :: self.stride]
        return [grid.new_zeros(grid.shape)]
