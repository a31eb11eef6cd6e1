"""The shipped recipes end to end, on narrow random-weight models of their real architectures."""

import functools
import re
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
import timm
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from training_helpers import quick, write_photos, write_rooms

import distill_depth as dd

QUICK = ["batch_size=2", "validations=1", "precision=fp32"]


@pytest.fixture
def offline_timm(monkeypatch):
    def create(name, pretrained, create=timm.create_model, **options):
        options.pop("pretrained_cfg_overlay", None)
        if "vit" in name:
            options |= {"embed_dim": 16, "num_heads": 2}
        return create(name, pretrained=False, **options)

    monkeypatch.setattr(timm, "create_model", create)


@functools.cache
def kernels():
    """For each of torch's operators, the devices that it is written for."""
    table = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = re.split(r"^- func: ", table.read_text(), flags=re.MULTILINE)[1:]
    return {entry.partition("(")[0]: entry for entry in entries}


class RefusedByMps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.name().removeprefix("aten::")
        entry = kernels().get(name, "")
        if delegate := re.search(r"structured_delegate: (\S+)", entry):
            entry = kernels()[delegate[1]]
        only_elsewhere = "dispatch:" in entry and not re.search("MPS|Composite|ufunc", entry)
        uneven = (
            "adaptive_avg" in name
            and "backward" not in name
            and any(np.mod(args[0].shape[-2:], args[1]))
        )
        if (
            (only_elsewhere and "for_cpu" not in name)
            or uneven
            or (name == "grid_sampler_2d" and args[3] == 1)
        ):
            self.found.add(name)
        return operator(*args, **(kwargs or {}))


@pytest.mark.usefixtures("offline_timm")
def test_the_default_teacher_teaches_the_default_student_in_operators_that_mps_has(
    rooms, plain_photos, tmp_path
):
    options = {"steps": 2, "overrides": QUICK, "device": "cpu"}
    with RefusedByMps() as refused:
        teacher = dd.train_teacher(rooms, tmp_path / "teacher", **options)
        student = dd.train_student(
            rooms, tmp_path / "student", teacher=teacher, unlabelled=plain_photos, **options
        )
        dd.evaluate(teacher, rooms, depth_input=20, device="cpu")
        assert refused.found <= {"_linalg_eigh", "_linalg_svd"}  # axes are found on the CPU
        torch.nn.functional.interpolate(torch.ones(1, 1, 14, 19), (11, 14), mode="area")
    assert "_adaptive_avg_pool2d" in refused.found
    assert student.record["skipped"] == 0 and "loss/representation" in student.history()[0]
    assert dd.export(student, tmp_path / "student.onnx")["difference"] < 1e-3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("vit_small_patch16_dinov3", {"embed_dim": 32, "num_heads": 2, "depth": 4}),
        ("eva02_tiny_patch14_224", {"embed_dim": 32, "num_heads": 2, "depth": 4}),
        ("maxvit_pico_rw_256", {}),
    ],
)
def test_other_transformers_work_by_name(name, options):
    network = dd.DepthNetwork(dd.ModelConfig(encoder=name, encoder_options=options, widths=[8, 8]))
    depth = network(torch.rand(2, 3, 168, 224))
    assert depth.isfinite().all() and depth.shape[3] / depth.shape[2] == pytest.approx(4 / 3, 0.1)


def test_a_student_beats_its_control_on_synthetic_rooms(tmp_path):
    rooms = dd.open_data(write_rooms(tmp_path / "rooms", 330, size=(48, 64)))
    teacher = dd.train_teacher(
        rooms, tmp_path / "teacher", **quick(steps=500, recipe="micro-teacher")
    )
    few = replace(rooms, splits=rooms.splits | {"train": rooms.split("train")[:8]})
    photos = write_photos(tmp_path / "photos", 150, (48, 64))
    student = dd.train_student(
        few,
        tmp_path / "student",
        teacher=teacher,
        unlabelled=photos,
        with_control=True,
        **quick(steps=250),
    )
    (gain,) = dd.compare(student, rooms)["gains"]
    assert gain["rmse"]["low"] > 0 and gain["rmse"]["gain"] > 0.05 and gain["delta1"]["gain"] > 0
