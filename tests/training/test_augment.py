import itertools

import numpy as np
import pytest
import torch

from distill_depth.config.schema import AugmentConfig, ThinningConfig
from distill_depth.training import augment
from distill_depth.training.batches import DEPTH, IMAGE, Kind, Map, Sampler, Table, to_batch
from distill_depth.training.views import warp

EMBEDDING = Map("embedding", Kind.FEATURE)
STILL = AugmentConfig(zoom=(1, 1), flip=0, roll=0)


def ramp(height, width):
    """Each pixel holds its own place, from 1 to 2 across and from 1 to 2 down."""
    y, x = torch.meshgrid(
        (torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width, indexing="ij"
    )
    return (1 + torch.stack([x, y, x]))[None].repeat(8, 1, 1, 1)


def test_no_augmentation_changes_nothing_and_a_flip_mirrors():
    batch = {IMAGE: torch.rand(2, 3, 12, 16), DEPTH: torch.rand(2, 1, 12, 16)}
    for flip, expected in ((0, lambda v: v), (1, lambda v: v.flip(3))):
        warped = warp(batch, (12, 16), STILL.but(flip=flip))
        for name, values in batch.items():
            torch.testing.assert_close(warped[name], expected(values), atol=1e-5, rtol=0)


def test_zooming_in_twice_halves_the_depth_unless_told_not_to():
    batch = {IMAGE: torch.rand(2, 3, 12, 16), DEPTH: torch.full((2, 1, 12, 16), 3.0)}
    zoomed = STILL.but(zoom=(2, 2))
    assert warp(batch, (12, 16), zoomed)[DEPTH].unique().tolist() == [1.5]
    kept = warp(batch, (12, 16), zoomed.but(rescale_depth=False))
    assert kept[DEPTH].unique().tolist() == [3.0]


@pytest.mark.parametrize("seed", range(5))
def test_maps_of_any_resolution_stay_aligned(seed):
    torch.manual_seed(seed)
    batch = {IMAGE: ramp(96, 128), DEPTH: ramp(96, 128)[:, :1], EMBEDDING: ramp(24, 32)}
    config = AugmentConfig(zoom=(1.3, 1.8), roll=5, rescale_depth=False)
    out = warp(batch, (24, 32), config)
    inside = out[DEPTH] > 0
    assert inside.float().mean() > 0.9
    assert ((out[IMAGE][:, :1] - out[DEPTH]) * inside).abs().max() < 1 / 128
    assert (out[IMAGE] - out[EMBEDDING]).abs().max() < 1 / 24
    assert (out[IMAGE] - ramp(24, 32)).abs().max() > 0.1


def test_roll_keeps_circles_round():
    torch.manual_seed(0)
    y, x = torch.meshgrid(torch.arange(60) - 29.5, torch.arange(120) - 59.5, indexing="ij")
    radius = (x**2 + y**2).sqrt().expand(4, 3, 60, 120)
    turned = warp({IMAGE: radius}, (60, 120), STILL.but(roll=45))[IMAGE]
    assert (turned - radius)[radius < 25].abs().max() < 0.3


@pytest.mark.parametrize("seed", range(5))
def test_holes_stay_holes(seed):
    torch.manual_seed(seed)
    depth = 2.0 * (torch.rand(4, 1, 30, 40) > 0.5)
    batch = {IMAGE: torch.rand(4, 3, 30, 40), DEPTH: depth}
    warped = warp(batch, (24, 32), AugmentConfig(rescale_depth=False))
    assert warped[DEPTH].unique().tolist() == [0, 2]


def test_a_strip_comes_from_one_picture_in_every_map():
    torch.manual_seed(0)
    which = torch.arange(6.0).view(6, 1, 1, 1)
    mixed = augment.mix({IMAGE: which.expand(6, 3, 8, 64), DEPTH: which.expand(6, 1, 4, 64)}, 1)
    assert torch.equal(mixed[IMAGE][:, :1, :4], mixed[DEPTH])
    foreign = (mixed[DEPTH] != which).float().mean((1, 2, 3))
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


def test_the_camera_rule_follows_a_maps_kind_and_its_own_camera():
    six, focals = torch.full((3, 2, 2), 6.0), torch.tensor([1.6, float("nan"), 0.8])
    rows = {"a": six, "a/focal": focals, "b": six, "b/focal": torch.full((3,), 0.4), "depth": six}
    rows["crop"] = torch.tensor([1.0, 1.0, 1.5])
    maps = [Map("a", Kind.DEPTH), Map("b", Kind.DEPTH), Map("depth", Kind.FEATURE)]
    for focal, expected in (
        (0.8, [[3, 6, 4], [12, 12, 8], [6] * 3]),
        (None, [[6, 6, 4]] * 2 + [[6] * 3]),
    ):
        assert [v[:, 0, 0, 0].tolist() for v in to_batch(rows, maps, focal).values()] == expected


def test_warping_follows_a_maps_kind():
    torch.manual_seed(0)
    checks = (torch.rand(2, 1, 12, 16) > 0.5) * 4.0
    batch = {IMAGE: torch.rand(2, 3, 12, 16), **{Map("x", kind): checks for kind in Kind}}
    out = warp(batch, (24, 32), STILL.but(zoom=(2, 2)))
    assert out[Map("x", Kind.DEPTH)].unique().tolist() == [0, 2]
    assert out[Map("x", Kind.MASK)].unique().tolist() == [0, 4]
    assert out[Map("x", Kind.FEATURE)].shape[2:] == (12, 16)
    assert len(out[Map("x", Kind.PICTURE)].unique()) > 2


def test_each_epoch_draws_every_row_once():
    number = Map("number", Kind.FEATURE)
    table = Table([number], np.arange(10), lambda at: {"number": at.reshape(-1, 1, 1)})
    batches = itertools.islice(Sampler(table, 4, None, torch.device("cpu"), 0).stream(), 5)
    drawn = torch.cat([batch[number].flatten() for batch in batches]).tolist()
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == list(range(10))
    assert drawn[:10] != drawn[10:]
