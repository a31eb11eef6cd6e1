"""No command changes a file that it did not write, or takes its own outputs for inputs."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from example_folder import write_examples

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.outputs import write_file
from distill_depth.io.pictures import write_picture


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_examples(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("seed", range(6))
def test_no_command_changes_a_file_that_it_did_not_write(seed, folder, checkpoint, painted):
    mine = [
        "a.csv",
        "a.html",
        "a.onnx",
        "out/photo.png",
        "out/0_preview.jpg",
        "out2/predictions.jsonl",
        "labels/label.json",
        "runs/run.json",
    ]
    for name in mine:
        write_file(folder / name, '{"mine": 1}\n')
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    chance, data = (
        random.Random(seed),
        ["photos", "photo.jpg", "my-data", "my-data/train/rgb", "clip.mp4"],
    )
    places = sorted({".", "new", *(os.path.relpath(file.parent) for file in before)})

    def file(*suffixes):
        return chance.choice(sorted(file for file in before if file.suffix in suffixes))

    commands = [
        lambda: dd.predict(
            painted(),
            chance.choice(data),
            chance.choice(places),
            format=chance.choice(["png", "npy"]),
        ),
        lambda: dd.label(painted(), chance.choice(data), chance.choice(places)),
        lambda: dd.evaluate(painted(), "my-data", csv=file(".csv")),
        lambda: dd.compare(painted(), "my-data", out=file(".html")),
        lambda: dd.export(checkpoint, file(".onnx")),
        lambda: dd.check_data("my-data", sheet=file(".png", ".jpg")),
        lambda: dd.train_student(
            "my-data", chance.choice(places), recipe="micro", steps=1, resume=True
        ),
    ]
    truth = dd.evaluate(painted(), "my-data", split="all")
    for command in commands * 2 + commands[:2] * 5:
        with suppress(dd.UserError):
            command()
    assert [file for file, content in before.items() if file.read_bytes() != content] == []
    assert len(list(folder.rglob("*.*"))) > len(before)
    assert dd.evaluate(painted(), "my-data", split="all") == truth


def test_predictions_and_previews_are_neither_photos_nor_truth(folder, painted):
    dd.predict(painted(), "photos", "photos")
    (folder / "photos/0_preview.jpg").rename(folder / "photos/moved.jpg")
    assert dd.label(painted(), "photos", "labels")["frames"] == 4
    assert dd.predict(painted(), "my-data/test", "out")["frames"] == 3
    with pytest.raises(dd.UserError, match="measured depth"):
        dd.predict(painted(), "photos", "my-data/test/depth")
    dd.predict(painted(), "night-photos", "own/depth")
    (folder / "night-photos").rename(folder / "own/rgb")
    with pytest.raises(dd.UserError, match="is empty"):
        dd.open_data("own", 1000)


def test_a_second_label_adds_to_the_first_and_keeps_splits_and_the_users_keys(folder, painted):
    dd.label(painted(), ["my-data", "photos"], "labels")
    first = (folder / "labels/depth/0.png").read_bytes()
    with (folder / "labels/dataset.yaml").open("a") as file:
        file.write("max_depth: 8  # mine\n")
    write_picture(folder / "more/0.jpg", render_room(600, (72, 96)).rgb)
    assert dd.label(painted(), "more", "labels")["frames"] == 13 + 4 + 1
    assert (folder / "labels/depth/0.png").read_bytes() == first
    data = dd.open_data("labels")
    assert (len(data.split("test")), data.max_depth) == (3, 8)
    with pytest.raises(dd.UserError, match="inside the other"):
        dd.label(painted(), "labels/rgb", "labels")


def test_two_commands_at_once_keep_both_sets_and_a_rerun_leaves_nothing_stale(folder, painted):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: dd.predict(painted(), name, "both"), ["photos", "night-photos"]))
    assert len(list((folder / "both").glob("*.png"))) == 8
    dd.predict(painted(), "clip.mp4", "out", format=["npy", "png"])
    dd.predict(painted(per_metre=9), "clip.mp4", "out", format="npy", max_frames=1)
    assert [file.name for file in (folder / "out/clip").iterdir()] == ["000000.npy"]
