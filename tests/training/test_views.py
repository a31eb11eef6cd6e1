"""Other cameras' views of a wall, whose depth follows from geometry alone."""

import pytest
import torch

from distill_depth.config.schema import AugmentConfig
from distill_depth.models.edges import Sharpener
from distill_depth.models.sky import open_sky
from distill_depth.training.batches import DEPTH, IMAGE
from distill_depth.training.views import warp

SIZE, FOCAL, WALL = (96, 128), 0.8, 3.0


def rays(size):
    y, x = ((torch.arange(n) + 0.5 - n / 2) / (FOCAL * SIZE[1]) for n in size)
    y, x = torch.meshgrid(y, x, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)])


@pytest.mark.parametrize("changes", [{"turn": 10, "roll": 10}, {"turn": 0, "dolly": 0.5}])
@pytest.mark.parametrize("window", [(1, 1), (0.75, 0.5)])
def test_a_moved_camera_keeps_the_distances_between_points(changes, window):
    # The picture's colours are the wall's own coordinates, so each pixel says which point it shows.
    torch.manual_seed(0)
    batch = {
        IMAGE: (WALL * rays(SIZE)).expand(8, -1, -1, -1),
        DEPTH: torch.full((8, 1, *SIZE), WALL),
    }
    size = [round(side * share) for side, share in zip(SIZE, window, strict=True)]
    moved = warp(batch, size, AugmentConfig(zoom=(1, 1), **changes), FOCAL, window)
    assert (moved[DEPTH][moved[DEPTH] > 0] - WALL).abs().max() > 0.2
    for old, depth in zip(moved[IMAGE], moved[DEPTH], strict=True):
        one, other = (each[:, depth[0] > 0].T[::97] for each in (old, depth * rays(size)))
        torch.testing.assert_close(
            torch.cdist(one, one), torch.cdist(other, other), atol=0.04, rtol=0
        )


def test_sharpness_does_not_tell_the_zoom():
    # Upright steps, far apart: the steepest slope across one says how sharp it is.
    torch.manual_seed(0)
    stripes = (torch.arange(1500) // 131 % 2 * 0.4 + 0.3).expand(64, 3, 8, -1)
    stored = torch.nn.functional.adaptive_avg_pool2d(stripes, (24, 166))

    def steepness(zoom, blur):
        config = AugmentConfig(zoom=(zoom, zoom), roll=0, blur=blur)
        slopes = warp({IMAGE: stored}, (18, 128), config)[IMAGE].diff(dim=3)
        return float(slopes.square().sum() / slopes.abs().sum())

    assert steepness(1.6, None) / steepness(1, None) < 0.8
    assert steepness(1.6, 0.3) / steepness(1, 0.3) == pytest.approx(1, abs=0.1)


def test_a_poster_on_a_flat_wall_gets_no_relief():
    sharpener = Sharpener(4, 4)
    sharpener.sides.weight.data.normal_()
    flat = sharpener(torch.ones(2, 1, 6, 8), torch.randn(2, 4, 6, 8), torch.randn(2, 3, 24, 32))
    torch.testing.assert_close(flat, torch.ones(2, 1, 24, 32))


def test_sky_is_what_reaches_the_top_past_no_measurement():
    image, depth = torch.full((1, 3, 6, 3), 0.95), torch.zeros(1, 1, 6, 3)
    image[..., 2, 0], depth[..., 4, 1], depth[..., 0, 2] = 0.2, 30, 20  # a roof, and white walls
    assert open_sky(image, depth).sum(2).tolist() == [[[2, 4, 0]]]
    assert not open_sky(image, 0 * depth).any()
