"""The loop that one would write from the libraries' tutorials, as the yardstick for ours.

    python tests/benchmarks/stock_loop.py DATA --minutes 10

`smp.Unet` with ResNet-18 in fp32, a per-picture DataLoader, AdamW with linear decay, and our own
losses, input size and batch size. Run alone, it trains with no teacher and prints test scores.
On CUDA it gets bf16 and eight loader processes.
"""

import argparse
import json
import time

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.transforms import v2

import distill_depth as dd
from distill_depth.card import ModelCard
from distill_depth.config.recipes import load_recipe
from distill_depth.data.opening import open_data
from distill_depth.inference.backends.network import NetworkPredictor
from distill_depth.losses.depth import log_rmse, sobel
from distill_depth.models.checkpoint import load_checkpoint
from distill_depth.models.hardware import pick_device
from distill_depth.models.network import DepthNetwork
from distill_depth.models.resampling import resize
from distill_depth.training.plan import freeze

RECIPE = load_recipe("small")
SIZE = RECIPE.model.size
DEVICE = pick_device()
ON_GPU = DEVICE.type == "cuda"


class Pictures(torch.utils.data.Dataset):
    def __init__(self, frames):
        self.frames, self.jitter = frames, v2.ColorJitter(0.3, 0.3, 0.3)

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        rgb, depth, _ = self.frames[index].read()
        zoom, flip = np.random.uniform(1, 1.3), np.random.choice([1, -1])
        corner = np.random.random(2) * (1 - 1 / zoom)

        def crop(pixels, method):
            (top, left), (rows, columns) = corner * pixels.shape[:2], pixels.shape[:2]
            window = pixels[
                int(top) : int(top + rows / zoom), int(left) : int(left + columns / zoom)
            ]
            return torch.tensor(
                cv2.resize(window, SIZE[::-1], interpolation=method)[:, ::flip].copy()
            )

        image = crop(rgb, cv2.INTER_AREA).permute(2, 0, 1) / 255
        return self.jitter(image), crop(depth, cv2.INTER_NEAREST)[None] / zoom


class StockUnet(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True)
        self.normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.channels = self.net.encoder.out_channels

    def run(self, image):
        maps = self.net.encoder(self.normalise(image))
        return (self.net.segmentation_head(self.net.decoder(maps)) + 1).exp(), maps

    def forward(self, image):
        return self.run(image)[0]


def stock_steps(data, teacher=None, our_student=False):
    """The network, its optimiser, and an endless iterator that takes one step at a time."""
    torch.manual_seed(0)
    np.random.seed(0)
    network = DepthNetwork(RECIPE.model, load_pretrained=True) if our_student else StockUnet()
    if our_student:
        freeze(network.encoder, RECIPE.model)
    parts = nn.ModuleList([network]).train()
    if teacher:
        teacher, card, _ = load_checkpoint(teacher)
        parts.append(nn.Conv2d(network.channels[-1], teacher.channels[-1], 1))
        teacher.to(DEVICE)
    optimiser = torch.optim.AdamW(parts.to(DEVICE).parameters(), 1e-3)
    pictures = Pictures(open_data(data).split("train"))
    workers = {"num_workers": 8, "pin_memory": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(
        pictures,
        RECIPE.batch_size,
        sampler=torch.utils.data.RandomSampler(pictures, num_samples=10**8),
        **(workers if ON_GPU else {}),
    )

    def loss_of(image, depth):
        prediction, maps = network.run(image)[:2]
        prediction = resize(prediction.float(), SIZE)
        loss = log_rmse(prediction, depth) + RECIPE.loss["sobel"].weight * sobel(prediction, depth)
        if teacher:
            with torch.no_grad():
                target = teacher.run(resize(image, card.size)).embedding
            hinted = parts[1](maps[-1])
            loss += 1 - F.cosine_similarity(hinted, resize(target, hinted.shape[2:])).mean()
        return loss

    def steps():
        for batch in loader:
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU):
                loss = loss_of(*(each.to(DEVICE, non_blocking=True) for each in batch))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield

    return network, optimiser, steps()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    network, optimiser, steps = stock_steps(options.data)
    began, count = time.monotonic(), 0
    while (share := (time.monotonic() - began) / 60 / options.minutes) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * min(share / 0.03 + 0.01, 1 - share)
        next(steps)
        count += 1
    predictor = NetworkPredictor(network, ModelCard(size=SIZE), optimise=False)
    scores = dd.evaluate(predictor, data=options.data)
    print(
        json.dumps({"steps": count, **{key: scores[key] for key in ("delta1", "rmse", "images")}})
    )


if __name__ == "__main__":
    main()
