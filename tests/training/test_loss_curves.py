"""Seeded loss curves, so that moving code can be shown to change no number.

After a deliberate change to what is learnt, run this file to store them again.
"""

import json
import tempfile
from pathlib import Path
from unittest import mock

import cv2
import pytest
from training_helpers import quick, write_photos, write_rooms

import distill_depth as dd

STORED = Path(__file__).with_name("loss_curves.json")


@mock.patch("torch.cpu._is_avx512_bf16_supported", lambda: False)
def train_each_kind(folder):
    rooms, photos = write_rooms(folder / "rooms"), write_photos(folder / "photos")
    (folder / "dim").mkdir()
    for file in (rooms / "rgb").iterdir():
        cv2.imwrite(str(folder / "dim" / file.name), cv2.imread(str(file))[..., ::-1] // 2)

    def options(recipe, *overrides):
        # A low rate keeps other processors' rounding from growing into another curve.
        gentle = "precision=fp32", "optimiser.learning_rate=0.001", "distil.channels=4"
        return quick(*gentle, *overrides, steps=30, recipe=recipe, device="cpu")

    teacher = dd.train_teacher(rooms, folder / "teacher", **options("micro-teacher"))
    runs = [
        teacher,
        dd.train_student(
            rooms, folder / "student", teacher=teacher, unlabelled=photos, **options("micro")
        ),
        dd.adapt(
            teacher,
            rooms,
            folder / "code",
            **options("adapt", "model.second_encoder=micro", "model.pretrained=false"),
        ),
        dd.adapt(
            teacher, rooms, folder / "camera", new_images=folder / "dim", **options("adapt-camera")
        ),
    ]
    curves = {}
    for run in runs:
        for row in run.history():
            for key in row:
                if row["step"] and (key.startswith("loss/") or key == "val/rmse"):
                    curves.setdefault(f"{run.path.name} {key}", []).append(round(row[key], 6))
    return curves


def test_the_curves_are_the_stored_ones(tmp_path):
    stored, curves = json.loads(STORED.read_text()), train_each_kind(tmp_path)
    assert curves.keys() == stored.keys()
    for name, values in stored.items():
        # Releases of the libraries round otherwise, which moves a term by up to 2.2%.
        assert curves[name] == pytest.approx(values, rel=0.03, abs=1e-5), name


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = train_each_kind(Path(scratch)).items()
    STORED.write_text("{\n" + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in rows) + "\n}\n")
