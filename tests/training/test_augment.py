import numpy as np
import pytest
import torch

from distill_depth.config.schema import AugmentConfig, ThinningConfig
from distill_depth.training import augment
from distill_depth.training.batches import Source, to_batch

STILL = AugmentConfig(zoom=(1, 1), flip=0, roll=0)


def ramp(height, width):
    """Each pixel holds its own place, from 1 to 2 across and from 1 to 2 down."""
    y, x = torch.meshgrid(
        (torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width, indexing="ij"
    )
    return (1 + torch.stack([x, y, x]))[None].repeat(8, 1, 1, 1)


def test_no_augmentation_changes_nothing_and_a_flip_mirrors():
    batch = {"image": torch.rand(2, 3, 12, 16), "depth": torch.rand(2, 1, 12, 16)}
    for flip, expected in ((0, lambda v: v), (1, lambda v: v.flip(3))):
        warped = augment.warp(batch, (12, 16), STILL.but(flip=flip))
        for name, values in batch.items():
            torch.testing.assert_close(warped[name], expected(values), atol=1e-5, rtol=0)


def test_zooming_in_twice_halves_the_depth_unless_told_not_to():
    batch = {"image": torch.rand(2, 3, 12, 16), "depth": torch.full((2, 1, 12, 16), 3.0)}
    zoomed = STILL.but(zoom=(2, 2))
    assert augment.warp(batch, (12, 16), zoomed)["depth"].unique().tolist() == [1.5]
    kept = augment.warp(batch, (12, 16), zoomed.but(rescale_depth=False))
    assert kept["depth"].unique().tolist() == [3.0]


@pytest.mark.parametrize("seed", range(5))
def test_maps_of_any_resolution_stay_aligned(seed):
    torch.manual_seed(seed)
    batch = {"image": ramp(96, 128), "depth": ramp(96, 128)[:, :1], "embedding": ramp(24, 32)}
    config = AugmentConfig(zoom=(1.3, 1.8), roll=5, rescale_depth=False)
    out = augment.warp(batch, (24, 32), config)
    inside = out["depth"] > 0
    assert inside.float().mean() > 0.9
    assert ((out["image"][:, :1] - out["depth"]) * inside).abs().max() < 1 / 128
    assert (out["image"] - out["embedding"]).abs().max() < 1 / 24
    assert (out["image"] - ramp(24, 32)).abs().max() > 0.1


def test_roll_keeps_circles_round():
    torch.manual_seed(0)
    y, x = torch.meshgrid(torch.arange(60) - 29.5, torch.arange(120) - 59.5, indexing="ij")
    radius = (x**2 + y**2).sqrt().expand(4, 3, 60, 120)
    turned = augment.warp({"image": radius}, (60, 120), STILL.but(roll=45))["image"]
    assert (turned - radius)[radius < 25].abs().max() < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_holes_stay_holes(seed):
    torch.manual_seed(seed)
    depth = 2.0 * (torch.rand(4, 1, 30, 40) > 0.5)
    batch = {"image": torch.rand(4, 3, 30, 40), "depth": depth}
    warped = augment.warp(batch, (24, 32), AugmentConfig(rescale_depth=False))
    assert warped["depth"].unique().tolist() == [0, 2]


def test_a_strip_comes_from_one_picture_in_every_map():
    torch.manual_seed(0)
    which = torch.arange(6.0).view(6, 1, 1, 1)
    mixed = augment.mix({"image": which.expand(6, 3, 8, 64), "depth": which.expand(6, 1, 4, 64)}, 1)
    assert torch.equal(mixed["image"][:, :1, :4], mixed["depth"])
    foreign = (mixed["depth"] != which).float().mean((1, 2, 3))
    assert ((foreign > 0.2) & (foreign < 0.52)).all()


def test_recolouring_without_tint_keeps_grey_grey():
    torch.manual_seed(0)
    grey = torch.full((16, 3, 4, 4), 0.5)
    changed = augment.recolour(grey, AugmentConfig(jitter=0.4, tint=0, jitter_share=1))
    assert changed.std((1, 2, 3)).max() < 1e-6
    assert 0.3 <= changed.min() < 0.45 and 0.55 < changed.max() <= 0.7


def test_thinning_withholds_and_samples_in_the_set_shares():
    torch.manual_seed(0)
    config = ThinningConfig(withheld=0.5, sparse=0.5, points=(50, 50))
    counts = augment.thin(torch.ones(400, 1, 40, 50), config).sum((1, 2, 3))
    assert (counts == 0).float().mean() == pytest.approx(0.5, abs=0.08)
    assert counts[counts > 0].mean() == pytest.approx(50, abs=2)


def test_rows_follow_the_camera_rule():
    rows = {
        "depth": torch.full((3, 2, 2), 6.0),
        "focal": torch.tensor([1.6, float("nan"), 0.8]),
        "crop": torch.tensor([1.0, 1.0, 1.5]),
    }
    assert to_batch(rows, 0.8)["depth"][:, 0, 0, 0].tolist() == [3, 6, 4]
    assert to_batch(rows, None)["depth"][:, 0, 0, 0].tolist() == [6, 6, 4]


def test_each_epoch_draws_every_row_once():
    class Numbers:
        def __len__(self):
            return 10

        def take(self, indices):
            ones = np.ones(len(indices), np.float32)
            return {"depth": indices.reshape(-1, 1, 1), "focal": ones, "crop": ones}

    source = Source(Numbers(), 4, None, torch.device("cpu"), 0)
    drawn = torch.cat([source.draw(number)["depth"].flatten() for number in range(5)]).tolist()
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == list(range(10))
    assert drawn[:10] != drawn[10:]
