import csv
import json
import sys

import cv2
import numpy as np
import pytest
from scoring_helpers import Answers, FixedFrame, fixed_data, write_data, write_run

import distill_depth as dd
from distill_depth.cli import main
from distill_depth.evaluation.figures import frame_tiles, save_curves, save_sheet
from distill_depth.evaluation.metrics import METRICS

WALL = np.full((12, 16), 2.0)


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "data", "abc")


def command(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["distill-depth", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code, *capsys.readouterr()


def test_command_prints_a_table_or_one_json_object(monkeypatch, capsys, tmp_path, data):
    run = write_run(tmp_path / "run", 3.0)
    status, text, _ = command(monkeypatch, capsys, "evaluate", run, "--data", data)
    assert status == 0
    assert "split test, protocol full, 3 frames" in text
    assert "0.500" in text
    _, text, _ = command(monkeypatch, capsys, "evaluate", run, "--data", data, "--json")
    result = json.loads(text)
    assert (result["images"], result["split"], result["notes"]) == (3, "test", [])
    assert result["rmse"] == pytest.approx(1, abs=1e-3)
    status, text, error = command(monkeypatch, capsys, "evaluate", "--data", data)
    assert (status, text) == (2, "")
    assert "--predictions" in error


@pytest.mark.parametrize("format", ["png", "npy"])
def test_scoring_predicts_files_gives_the_models_figures(tmp_path, checkpoint, data, format):
    dd.predict(checkpoint, [data / "test" / "rgb"], tmp_path / "depth", format=[format])
    direct = dd.evaluate(checkpoint, data)
    stored = dd.evaluate(predictions=tmp_path / "depth", data=data)
    assert direct["silog"] > 0
    for metric in set(METRICS) - {"silog"}:
        assert stored[metric] == pytest.approx(direct[metric], abs=0.002)


def test_another_programs_predictions_are_resized_and_none_may_be_missing(tmp_path, data):
    (folder := tmp_path / "theirs").mkdir()
    for name in "abc":
        np.save(folder / f"{name}.npy", np.full((6, 8), 2.5, np.float32))
    assert dd.evaluate(predictions=folder, data=data)["rmse"] == pytest.approx(0.5)
    with pytest.raises(dd.UserError, match="need a model"):
        dd.evaluate(predictions=folder, data=data, mirror=True)
    (folder / "b.npy").unlink()
    with pytest.raises(dd.UserError, match=r"no prediction for the frame '.*b'"):
        dd.evaluate(predictions=folder, data=data)


def test_depth_input_is_withheld_by_default_and_its_points_are_repeatable():
    truth = np.random.default_rng(0).uniform(1, 5, (12, 16)) * (np.arange(16) % 2)
    data, given = fixed_data(truth, truth), []
    model = Answers(lambda rgb, depth: given.append(depth) or 2, depth_input="optional")
    assert dd.evaluate(model, data)["notes"] == []
    result = dd.evaluate(model, data, depth_input="20")
    dd.evaluate(model, data, depth_input=20)
    assert result["depth_input"] == 20
    assert "20 measured points" in result["notes"][0]
    assert given[0] is None
    first, second, again = given[2:5]
    assert np.count_nonzero(first) == 20
    assert np.allclose(first[first > 0], truth[first > 0])
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)


def test_a_model_that_needs_depth_gets_it_and_the_score_says_so():
    result = dd.evaluate(
        Answers(lambda rgb, depth: depth, depth_input="required"), fixed_data(WALL)
    )
    assert (result["depth_input"], result["rmse"]) == ("all", 0)
    assert "depth input" in result["notes"][0]


def test_frames_that_the_model_trained_on_are_counted(tmp_path):
    run = write_run(tmp_path / "run", 2.0, frames=["f0", "2/f2", "other"])
    for model in (run, dd.load(run)):
        result = dd.evaluate(model, fixed_data(WALL, WALL, WALL))
        assert result["trained_on"] == 2
        assert "trained on 2 of these 3 frames" in result["notes"][0]


def test_frames_without_valid_depth_are_left_out_and_counted():
    result = dd.evaluate(Answers(3), fixed_data(WALL, 0 * WALL))
    assert (result["images"], result["skipped"], result["rmse"]) == (1, 1, 1)
    with pytest.raises(dd.UserError, match="valid depth"):
        dd.evaluate(Answers(3), fixed_data(0 * WALL))


def test_each_of_several_data_sets_keeps_its_protocol():
    indoor = fixed_data(WALL, WALL, name="indoor", protocol="nyu")
    result = dd.evaluate(Answers(14), [indoor, fixed_data(6 * WALL, name="outdoor")])
    assert [(part["data"], part["rmse"]) for part in result["parts"]] == [
        ("indoor", 8),
        ("outdoor", 2),
    ]
    assert (result["protocol"], result["images"], result["rmse"]) == ("nyu + full", 3, 6)


def test_data_with_no_held_out_split_is_scored_whole():
    data = fixed_data(*[WALL] * 20)
    data.splits = {"train": data.splits["test"]}
    assert dd.evaluate(Answers(2), data)["images"] == 20
    assert dd.evaluate(Answers(2), data, split="val")["images"] == 2


def test_depth_scale_is_asked_for_and_a_wrong_one_is_refused(data):
    (data / "dataset.yaml").unlink()
    assert dd.evaluate(Answers(2), data, depth_scale=500)["rmse"] == 2
    for scale in (None, 1):
        with pytest.raises(dd.UserError, match=r"depth.scale"):
            dd.evaluate(Answers(2), data, depth_scale=scale)


def test_csv_has_a_row_a_picture_and_names_stay_text(tmp_path):
    data = fixed_data(WALL)
    data.splits["test"].append(FixedFrame('=SUM(1,"é")', "@home", 2 * WALL))
    table = tmp_path / "new" / "scores.csv"
    for _ in range(2):
        dd.evaluate(Answers(2), data, csv=table)
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    assert [(row["name"], row["scene"], row["rmse"]) for row in rows] == [
        ("f0", "", "0"),
        ('\'=SUM(1,"é")', "'@home", "2"),
    ]


def test_csv_never_replaces_another_kind_of_file(tmp_path):
    (frames := tmp_path / "test.csv").write_text("a.jpg,a.png\n")
    with pytest.raises(dd.UserError, match="did not write it"):
        dd.evaluate(Answers(2), fixed_data(WALL), csv=frames)
    assert frames.read_text() == "a.jpg,a.png\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "nyuu"}, "Did you mean 'nyu'"),
        ({"split": "val"}, "no 'val' frames"),
        ({"align": "medain"}, "Did you mean 'median'"),
        ({"depth_input": "-3"}, "positive number"),
        ({"stop_at": -1}, "distance in metres"),
        ({"bands": [4, 2]}, "rising"),
        ({"predictions": "folder"}, "either"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(dd.UserError, match=message):
        dd.evaluate(Answers(2), fixed_data(WALL), **options)


def test_tiles_share_a_scale_and_error_shows_only_where_it_is():
    truth = np.tile(np.linspace(1, 4, 256), (192, 1))
    answer = truth.copy()
    answer[:50] *= 2
    truth[:10] = 0
    tiles = frame_tiles(Answers(answer), FixedFrame("f", None, truth))
    assert np.array_equal(tiles.truth[50:], tiles.prediction[50:])
    brightness = tiles.error.max(axis=2)
    assert brightness[10:50].min() > 240
    assert brightness[:10].max() < 10
    assert brightness[50:].max() < 10


def test_sheet_and_curves_are_pictures(tmp_path):
    save_sheet(tmp_path / "sheet.jpg", Answers(2), fixed_data(WALL, 0 * WALL).split("test"))
    assert cv2.imread(str(tmp_path / "sheet.jpg")).shape == (2 * (192 + 24), 4 * (256 + 4), 3)
    history = [{"step": 1, "loss/$\\bad{$": 2.0}, {"step": 2, "val/rmse": 1.0}]
    for rows in (history, []):
        save_curves(tmp_path / "curves.png", rows)
        assert cv2.imread(str(tmp_path / "curves.png")).std() > 0
