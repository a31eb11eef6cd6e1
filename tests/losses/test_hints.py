import numpy as np
import pytest
import torch

from distill_depth import UserError
from distill_depth.config.schema import ModelConfig
from distill_depth.losses import HINTS
from distill_depth.models.network import DepthNetwork

BUILT_IN = [name for name in HINTS.names() if HINTS[name].__module__.startswith("distill_depth")]
TEACHER_CHANNELS = 5
DISTANCES = {
    "l2": lambda a, b: 0.5 * np.mean((a - b) ** 2, 1),
    "cosine": lambda a, b: (
        1 - np.sum(a * b, 1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1))
    ),
}


@pytest.fixture
def student():
    torch.manual_seed(0)
    return DepthNetwork(ModelConfig(encoder="micro", widths=(8, 8, 6)))


@pytest.fixture
def outputs(student):
    return student.run(torch.rand(2, 3, 32, 64))


def projected(adapter, features):
    weight, bias = adapter.weight.detach().numpy(), adapter.bias.detach().numpy()
    mixed = np.einsum("oc,bchw->bohw", weight[..., 0, 0], features.detach().numpy())
    return mixed + bias[:, None, None]


def halved(features):
    *leading, height, width = features.shape
    return features.reshape(*leading, height // 2, 2, width // 2, 2).mean((-3, -1))


@pytest.mark.parametrize("distance", DISTANCES)
def test_embedding_hint_shrinks_a_finer_teacher_to_the_students_grid(student, outputs, distance):
    hint = HINTS["embedding"](student, TEACHER_CHANNELS, distance=distance, levels=1)
    teacher = torch.randn(2, TEACHER_CHANNELS, 4, 8)
    ours = projected(hint.adapters[0], outputs.embedding)
    expected = DISTANCES[distance](ours, halved(teacher.numpy()))
    np.testing.assert_allclose(hint(outputs, teacher).detach()[:, 0], expected, atol=1e-5)


def test_embedding_hint_sums_its_levels(student, outputs):
    hint = HINTS["embedding"](student, TEACHER_CHANNELS, distance="l2", levels=2)
    teacher = torch.randn(2, TEACHER_CHANNELS, 2, 4)
    finer, coarser = map(projected, hint.adapters, outputs.maps[-2:])
    expected = DISTANCES["l2"](halved(finer) + coarser, teacher.numpy())
    np.testing.assert_allclose(hint(outputs, teacher).detach()[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("distance", DISTANCES)
def test_representation_hint_shrinks_a_finer_student(student, outputs, distance):
    hint = HINTS["representation"](student, TEACHER_CHANNELS, distance=distance)
    teacher = torch.randn(2, TEACHER_CHANNELS, 4, 8)
    ours = halved(projected(hint.adapters[0], outputs.representation))
    expected = DISTANCES[distance](ours, teacher.numpy())
    np.testing.assert_allclose(hint(outputs, teacher).detach()[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_hint_trains_its_adapters_and_the_student_but_holds_none_of_it(student, outputs, name):
    hint = HINTS[name](student, TEACHER_CHANNELS)
    hint(outputs, torch.randn(2, TEACHER_CHANNELS, 3, 7)).mean().backward()
    assert all(weight.grad.any() for weight in hint.parameters())
    assert next(student.encoder.parameters()).grad.any()
    assert not set(hint.parameters()) & set(student.parameters())


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_teacher_map_of_zeros_gives_finite_gradients(student, outputs, name):
    hint = HINTS[name](student, TEACHER_CHANNELS)
    hint(outputs, torch.zeros(2, TEACHER_CHANNELS, 2, 4)).mean().backward()
    assert all(weight.grad.isfinite().all() for weight in hint.parameters())


def test_a_misspelt_distance_gets_the_right_name(student):
    with pytest.raises(UserError, match="Did you mean 'cosine'"):
        HINTS["embedding"](student, TEACHER_CHANNELS, distance="cosin")
