import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from scoring_helpers import fixed_data, write_run

import distill_depth as dd
from distill_depth.cli.scoring import print_comparison
from distill_depth.evaluation import comparison, gain
from distill_depth.evaluation.scoring import FrameScore


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(comparison, "TIMING_SECONDS", 0.001)
    monkeypatch.setattr(gain, "RESAMPLES", 400)


def walls(*metres):
    return fixed_data(*(np.full((12, 16), distance) for distance in metres))


def pair(folder, student=3.0, control=4.0, name="student", **control_facts):
    write_run(folder / "control", control, **control_facts)
    return write_run(folder / name, student, kind="student", control="../control")


def test_the_linked_control_joins_and_the_gain_is_measured(tmp_path, capsys):
    result = dd.compare(pair(tmp_path), walls(1.5, 2, 2.5, 1.5, 2, 2.5))
    assert [run["name"] for run in result["runs"]] == ["student", "control"]
    assert [run["rmse"] for run in result["runs"]] == pytest.approx([1, 2], abs=1e-3)
    assert all(
        run[key] > 0 for run in result["runs"] for key in ("parameters", "macs", "latency_ms")
    )
    (found,) = json.loads(json.dumps(result))["gains"]
    assert (found["control"], found["verdict"], found["groups"]) == ("control", "gain", 6)
    assert found["rmse"]["gain"] == pytest.approx(0.5, abs=1e-3)
    assert 0.39 < found["rmse"]["low"] < 0.5 < found["rmse"]["high"] < 0.67
    print_comparison(result)
    assert "student against control. A gain: RMSE is 50.0% lower" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("student", "metres", "verdict"),
    [
        (5.0, [2] * 6, "worse"),
        (4.0, [2] * 6, "none"),
        (3.0, [2, 5, 2, 5, 2, 5, 2], "none"),
        (3.0, [2] * 4, "too-few-groups"),
    ],
)
def test_no_gain_is_said_plainly(tmp_path, student, metres, verdict):
    (found,) = dd.compare(pair(tmp_path, student), walls(*metres))["gains"]
    assert found["verdict"] == verdict
    assert found["summary"].startswith("No gain")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 10}, "steps is 20 against 10"),
        ({"seed": 1}, "seed is 0 against 1"),
        ({"split": "b"}, "the data or its split differs"),
        ({"init_digest": "c"}, "the starting weights differ"),
        ({"finished": False}, "control is unfinished"),
        ({"settings": {"augment": {"flip": 0.0}}}, "augment.flip is 0.5 against 0.0"),
    ],
)
def test_unmatched_runs_get_no_gain(tmp_path, change, named):
    (found,) = dd.compare(pair(tmp_path, **change), walls(*[2] * 6))["gains"]
    assert (found["verdict"], found["differences"]) == ("unmatched", [named])
    assert "rmse" not in found


def test_an_unlinked_student_is_paired_with_the_plain_run_that_matches(tmp_path):
    student = write_run(tmp_path / "student", 3, kind="student")
    others = [write_run(tmp_path / "short", 9, steps=5), write_run(tmp_path / "plain", 4)]
    (found,) = dd.compare([student, *others], walls(*[2] * 6))["gains"]
    assert (found["control"], found["verdict"]) == ("plain", "gain")


def test_a_run_is_listed_once_and_a_lost_control_is_reported(tmp_path):
    student = pair(tmp_path)
    assert len(dd.compare([student, tmp_path / "control", student], walls(2))["runs"]) == 2
    shutil.rmtree(tmp_path / "control")
    (found,) = dd.compare([student], walls(2))["gains"]
    assert found["verdict"] == "no-control"
    assert "is missing" in found["summary"]


def test_the_report_stands_alone_and_names_stay_text(tmp_path):
    name = "_<script>$\\x{$"
    page = tmp_path / "reports" / "report.html"
    dd.compare(pair(tmp_path, name=name), walls(2, 2, 2, 0.5, 2, 2), out=page)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page.read_text(encoding="utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert {source.partition(";")[0] for source in sources} == {"data:image/jpeg", "data:image/png"}
    assert re.search(re.escape(f"Worst frames of {name}, by AbsRel") + r"\s+f3\s", "".join(texts))


def test_out_must_be_a_page(tmp_path):
    student = pair(tmp_path)
    with pytest.raises(dd.UserError, match=r"\.html"):
        dd.compare(student, walls(2), out=student / "best.safetensors")


def scores(errors):
    return [FrameScore("", 1, dict.fromkeys(gain.GAIN_METRICS, error)) for error in errors]


def test_equal_models_rarely_show_a_difference_though_frames_of_a_scene_err_together():
    random = np.random.default_rng(0)
    scenes = np.repeat(np.arange(8), 10)

    def false_alarms(groups):
        alarms = 0
        for _ in range(100):
            errors = 1 + random.normal(0, 0.1, (2, 8))[:, scenes] + random.normal(0, 0.01, (2, 80))
            rmse = gain.paired_gain(*map(scores, errors), groups)["rmse"]
            alarms += not rmse["low"] <= 0 <= rmse["high"]
        return alarms

    assert false_alarms(scenes) <= 10
    assert false_alarms(np.arange(80)) >= 35


def test_pairing_finds_a_small_gain_among_very_different_scenes():
    control = np.random.default_rng(0).uniform(0.1, 5, 12)
    rmse = gain.paired_gain(scores(0.98 * control), scores(control), range(12))["rmse"]
    assert list(rmse.values()) == pytest.approx([0.02] * 3)
