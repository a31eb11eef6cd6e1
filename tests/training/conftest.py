import pytest
from training_helpers import quick, write_photos, write_rooms

import distill_depth as dd


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    return write_rooms(tmp_path_factory.mktemp("rooms"))


@pytest.fixture(scope="session")
def plain_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("plain") / "photos")


@pytest.fixture(scope="session")
def teacher(rooms, tmp_path_factory):
    out = tmp_path_factory.mktemp("teacher") / "run"
    return dd.train_teacher(rooms, out, **quick(steps=120, recipe="micro-teacher"))


@pytest.fixture
def on_cpu(monkeypatch):
    """For tests of equal bits, which CUDA's unordered sums do not give."""
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
