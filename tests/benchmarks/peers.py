"""Networks with random weights: the peers that ours are timed against, and our own recipes."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from distill_depth.card import ModelCard
from distill_depth.config.recipes import load_recipe
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.models.checkpoint import save_checkpoint
from distill_depth.models.network import DepthNetwork
from distill_depth.models.resampling import shrink
from distill_depth.training.error_fitting import CHANNELS

# MobileNet-v1's separable blocks, as output channels and stride.
MOBILENET = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)]
MOBILENET += [(512, 1)] * 5 + [(1024, 2), (1024, 1)]


def layer(before, after, kernel, activation, stride=1, groups=1):
    conv = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), activation())


def separable(before, after, kernel, activation, stride=1):
    depthwise = layer(before, before, kernel, activation, stride, groups=before)
    return nn.Sequential(depthwise, layer(before, after, 1, activation))


class FastDepth(nn.Module):
    """Wofk et al. 2019, unpruned: MobileNet-v1, a depthwise 5x5 decoder and additive skips."""

    size = (224, 224)

    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleList([layer(3, 32, 3, nn.ReLU6, 2)])
        channels = 32
        for width, stride in MOBILENET:
            self.encoder.append(separable(channels, width, 3, nn.ReLU6, stride))
            channels = width
        self.decoder = nn.ModuleList(
            separable(2 * width, width, 5, nn.ReLU) for width in (512, 256, 128, 64, 32)
        )
        self.head = layer(32, 1, 1, nn.ReLU)

    def forward(self, features):
        maps = []
        for block in self.encoder:
            features = block(features)
            maps.append(features)
        for block, skip in zip(self.decoder, (None, 5, 3, 1, None), strict=True):
            features = nn.functional.interpolate(block(features), scale_factor=2, mode="nearest")
            if skip:
                features = features + maps[skip]
        return self.head(features)


def depth_anything_v2_small():
    """The model and the processor, with the published checkpoint's settings."""
    import transformers

    processor = transformers.DPTImageProcessor(
        size={"height": 518, "width": 518},
        keep_aspect_ratio=True,
        ensure_multiple_of=14,
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    )
    # The default configuration is the Small model, with 24.8M parameters.
    model = transformers.DepthAnythingForDepthEstimation(transformers.DepthAnythingConfig())
    return model.eval(), processor


@torch.no_grad()
def random_checkpoint(recipe, folder):
    """A recipe's network, untrained but with an output that varies as a trained one's does."""
    torch.manual_seed(0)
    settings = load_recipe(recipe)
    config = settings.model.but(error_channels=CHANNELS * settings.intervals)
    network = DepthNetwork(config)
    card = ModelCard(
        size=config.size,
        focal=0.8,
        depth_input=config.depth_input,
        depth_range=(0.5, 8),
        interval=2.0 if settings.intervals else None,
    )
    for name, weight in network.named_parameters():
        # Residual branches and layer scales that start at zero would hide their layers.
        if weight.ndim == 1 and not name.endswith("bias") and weight.abs().max() < 1e-3:
            weight.fill_(0.2)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    rooms = np.stack([render_room(seed, (192, 256)).rgb for seed in range(8)])
    images = shrink(torch.from_numpy(rooms), config.size)
    network.train()(images)
    inner = network.eval().run(images).representation
    network.head.weight *= 0.3 / network.head(inner).std()
    network.head.bias -= network.head(inner).mean()
    if network.sharpener is not None:
        network.sharpener.sides.weight.normal_(0, 0.1)
    path = Path(folder, f"{recipe}.safetensors")
    save_checkpoint(path, network, card)
    return path
