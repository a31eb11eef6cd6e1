import math

import pytest
import torch

from distill_depth.models.sparse import anchor

SIZE = (24, 32)
FEATURES = [None, torch.randn(1, 5, 6, 8, generator=torch.Generator().manual_seed(0))]


@pytest.mark.parametrize("features", FEATURES)
def test_no_measurement_changes_nothing(features):
    guess = torch.rand(1, 1, *SIZE)
    assert torch.equal(anchor(guess, torch.zeros_like(guess), features), guess)


@pytest.mark.parametrize("features", FEATURES)
def test_a_few_points_put_a_wrong_scale_right(features):
    truth = torch.linspace(1, 4, SIZE[1]).expand(1, 1, *SIZE)
    measured = torch.zeros_like(truth)
    measured[..., 2::6, 2::6] = truth[..., 2::6, 2::6]
    corrected = anchor((1.5 * truth).log(), measured, features).exp()
    torch.testing.assert_close(corrected, truth, rtol=0.03, atol=0)


def test_an_error_stays_on_the_surface_that_has_it():
    # A post crosses a hole. It is guessed 30% too far, and the wall behind it is right.
    is_post = torch.zeros(1, 1, *SIZE)
    is_post[..., 14:18] = 1
    truth = 4 - 3 * is_post
    guess, measured = truth.log() + math.log(1.3) * is_post, truth.clone()
    measured[..., 4:20, 4:28] = 0
    plain, guided = (
        anchor(guess, measured, features).exp()[0, 0, 12]
        for features in (None, torch.cat([is_post, 1 - is_post], 1))
    )
    assert plain[16] > 1.15
    assert guided[16] == pytest.approx(1, abs=0.04) and guided[12] == pytest.approx(4, abs=0.1)
