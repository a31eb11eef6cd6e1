"""No frame is lost, doubled or leaked, and a score says what it was measured on."""

import json

import cv2
import numpy as np
import onnx
import pytest

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture

QUICK = {"recipe": "micro", "steps": 4, "overrides": ["validations=2"]}


def put(folder, name, rgb, metres):
    write_picture(folder / f"rgb/{name}.png", np.ascontiguousarray(rgb))
    write_picture(folder / f"depth/{name}.png", (metres * 1000).astype(np.uint16))


def put_rooms(folder, numbers, window=np.s_[:], prefix=""):
    for number in numbers:
        rgb, depth, _ = render_room(3 * number, (120, 160))
        put(folder, f"{prefix}{number}", rgb[window], depth[window])
    return folder


def names(dataset):
    return {split: [frame.name for frame in frames] for split, frames in dataset.splits.items()}


@pytest.mark.parametrize("seed", range(8))
def test_opening_and_splitting_neither_lose_nor_double_a_frame(seed, tmp_path):
    random, written = np.random.default_rng(seed), []
    for scene in range(random.integers(1, 5)):
        split = random.choice(["train", "train", "val", "test_set"]) if scene else "train"
        numbers = random.integers(0, 40, random.integers(2, 12)).tolist()  # some are copies
        put_rooms(tmp_path / split / f"s{scene}", set(numbers))
        written += [f"{split}/s{scene}/rgb/{number}" for number in set(numbers)]
    found = names(dd.open_data(tmp_path, 1000))
    assert sorted(name for each in found.values() for name in each) == sorted(written)
    assert sorted(found.get("test", [])) == sorted(n for n in written if n.startswith("test"))
    train, val = ({name.rpartition("/")[2] for name in found[split]} for split in ("train", "val"))
    assert val and not train & val


def test_a_recording_validates_past_a_gap_says_so_and_keeps_its_last_weights(tmp_path, capsys):
    rgb, depth, _ = render_room(4, (120, 400))
    for at in range(60):
        put(
            tmp_path / "pan",
            f"{at:02d}",
            rgb[:, 4 * at : 4 * at + 160],
            depth[:, 4 * at : 4 * at + 160],
        )
    data = dd.open_data(tmp_path / "pan", 1000)
    last_trained, first_validated = (
        int(names(data)[split][at][-2:]) for split, at in (("train", -1), ("val", 0))
    )
    assert first_validated - last_trained > 4 and len(data.split("val")) == 6
    harmful = ["validations=4", "optimiser.learning_rate=1", "optimiser.schedule=constant"]
    run = dd.train_student(data, tmp_path / "run", recipe="micro", steps=8, overrides=harmful)
    assert (
        run.best["step"] == 8
        and "on 6 frames from the training recording" in capsys.readouterr().err
    )
    assert "training recording" in dd.evaluate(run, data, split="val")["notes"][-1]
    good = dd.train_student(data, tmp_path / "good", **QUICK)
    file = dd.export(good, tmp_path / "run.onnx")["file"]
    stored = json.loads({each.key: each.value for each in onnx.load(file).metadata_props}["scores"])
    assert (stored["images"], stored["same_recording"]) == (6, True)
    assert dd.evaluate(file, data, split="train")["trained_on"] == len(data.split("train"))


def test_a_model_knows_renamed_and_cropped_copies_of_all_that_it_learnt_from(tmp_path):
    private = tmp_path / "customer" / "site"
    sets = {
        name: put_rooms(private / name, range(first, first + 3))
        for name, first in (("a", 0), ("b", 10), ("c", 20), ("plain", 30))
    }

    def data(name):
        return dd.DataSet(
            str(sets[name]),
            {
                "train": dd.open_data(sets[name], 1000).splits["train"],
                "val": dd.open_data("synthetic:4").split("val"),
            },
        )

    teacher, start = (
        dd.train_student(data(name), private / f"{name}-run", **QUICK) for name in "ab"
    )
    student = dd.train_student(
        data("c"),
        private / "student",
        teacher=teacher,
        init=start,
        unlabelled=sets["plain"] / "rgb",
        with_control=True,
        **QUICK,
    )
    copies = put_rooms(private / "copies", [0, 10, 20, 30, 40, 41], np.s_[8:110, 14:150], "renamed")
    scores = dd.evaluate(student, copies, depth_scale=1000)
    assert scores["seen"] == {"teacher": 1, "init": 1, "trained": 2} and len(scores["notes"]) == 3
    result = dd.compare(student, copies, depth_scale=1000, out=tmp_path / "report.html")
    assert result["gains"][0]["summary"].endswith("learnt from them: 4.")
    for file in (tmp_path / "report.html", student.path / "best.safetensors"):
        assert b"customer" not in file.read_bytes()
    assert not any("/" in name for name in dd.load_checkpoint(student).frames)


@pytest.mark.parametrize(
    "name", ["test_set", "TestData", "eval", "held-out", "test2017", "my_test", "test2"]
)
def test_a_test_folder_under_another_name_is_not_trained_on(name, tmp_path):
    put_rooms(tmp_path / "train", [0])
    put_rooms(tmp_path / name, [1])
    assert names(dd.open_data(tmp_path, 1000)) == {
        "train": ["train/rgb/0"],
        "test": [f"{name}/rgb/1"],
    }


@pytest.mark.parametrize("header", ["rgb,depth,partition\n", "rgb,depth,role\n", ""])
def test_a_test_column_under_any_name_is_not_trained_on_and_dropped_rows_are_counted(
    header, tmp_path
):
    rows = "rgb/0.png,depth/0.png,Train\nrgb/1.png,depth/1.png,TEST\nrgb/2.png,None,train\n"
    (put_rooms(tmp_path, range(3)) / "frames.csv").write_text(header + rows)
    assert names(dd.open_data(tmp_path, 1000)) == {"train": ["rgb/0"], "test": ["rgb/1"]}
    assert dd.check_data(tmp_path, 1000)["left_out"] == {"rows name no depth": 1}


def test_test_frames_that_are_also_named_as_validation_choose_no_weights(tmp_path):
    put_rooms(tmp_path / "a", range(4))
    put_rooms(tmp_path / "b", [9])
    (tmp_path / "data.yaml").write_text(
        "\ufefftrain: a\nvalid: b\ntest: b\ndepth_scale: 1000", "utf-8"
    )
    assert names(dd.open_data(tmp_path))["val"][0].startswith("a/")


@pytest.mark.parametrize(
    ("suffix", "change", "cause"),
    [
        (".png", lambda metres: (metres * 30).astype(np.uint8), "8 bits"),
        (".npy", lambda metres: metres * 1000, "must hold metres"),
        (".npy", lambda metres: metres * np.nan, "not a number"),
        (".npy", lambda metres: metres.T, "unlike its picture"),
    ],
)
def test_stored_predictions_that_cannot_be_metres_are_refused(suffix, change, cause, tmp_path):
    (tmp_path / "out").mkdir()
    (np.save if suffix == ".npy" else cv2.imwrite)(
        tmp_path / f"out/0{suffix}", change(render_room(0, (120, 160)).depth)
    )
    with pytest.raises(dd.UserError, match=cause):
        dd.evaluate(
            predictions=tmp_path / "out", data=put_rooms(tmp_path / "data", [0]), depth_scale=1000
        )
