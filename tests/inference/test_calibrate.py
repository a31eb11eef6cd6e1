import numpy as np
import pytest
from scipy.signal import lfilter

import distill_depth as dd
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.evaluation.scale import fit_scale
from distill_depth.io.pictures import write_picture
from distill_depth.io.tape_points import read_points

PICTURES = [render_room(number, (48, 64)).rgb for number in range(5)]


def tape(folder, model, factor, **camera):
    rows = ["picture,x,y,metres"]
    for number, rgb in enumerate(PICTURES):
        write_picture(folder / f"{number}.png", rgb)
        rows.append(f"{number}.png,30,20,{factor * model.predict(rgb, **camera)[20, 30]}")
    (folder / "tape.csv").write_text("\n".join(rows))
    return folder / "tape.csv"


@pytest.mark.parametrize("kind", ["checkpoint", "export", "published"])
def test_tape_points_give_any_model_its_scale_and_camera(checkpoint, tmp_path, kind):
    model = checkpoint
    if kind == "export":
        model = dd.export(checkpoint, tmp_path / "a.onnx")["file"]
    elif kind == "published":
        from published_models import save_model

        save_model(tmp_path / "hf", "metric")
        model = f"hf:{tmp_path / 'hf'}"
    before = dd.load(model)
    result = dd.calibrate(
        model, tmp_path / "new", points=tape(tmp_path, before, 1.3, fov=50), fov=50
    )
    assert result["factor"] == pytest.approx(1.3, rel=0.05)
    after = dd.load(tmp_path / "new")
    assert after.card.focal == pytest.approx(0.5 / np.tan(np.radians(25)))
    ratio = after.predict(PICTURES[0]) / before.predict(PICTURES[0], fov=50)
    assert np.median(ratio) == pytest.approx(1.3, rel=0.05)


def test_frames_calibrate_and_a_folder_of_other_things_is_left_alone(checkpoint, tmp_path):
    data = [(rgb, 0.7 * dd.load(checkpoint).predict(rgb)) for rgb in PICTURES]
    assert dd.calibrate(checkpoint, tmp_path / "new", data=data)["factor"] == pytest.approx(0.7)
    with pytest.raises(dd.UserError, match="holds other files"):
        dd.calibrate(checkpoint, checkpoint.parent, data=data)


def test_the_interval_holds_the_factor_as_often_as_it_says():
    random = np.random.default_rng(0)
    fits = [fit_scale(1.3 * np.exp(random.normal(0, 0.1, (8, 1)))) for _ in range(400)]
    assert 0.92 < np.mean([low < 1.3 < high for _, low, high in fits]) < 0.98


@pytest.mark.parametrize("ratios", [[[1, 1, 1], [1, 1]], [[0.7], [1], [1.5]]])
def test_it_declines_when_the_points_cannot_tell(ratios):
    with pytest.raises(dd.UserError, match="cannot tell"):
        fit_scale([np.array(each) for each in ratios])


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg,10,20,1.5",
        "\ufeffMy tape\r\n\r\nPicture;X;Y;Metres\r\na b.jpg;10;20;1,5\r\n;;;",
        "distance (cm)\ty\tx\timage\n150\t20\t10\ta b.jpg",
        '"a b.jpg" 10  20 1.5',
    ],
)
def test_tape_files_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert [p[:4] for p in read_points(tmp_path / "t.csv")] == [(tmp_path / "a b.jpg", 10, 20, 1.5)]


def test_the_interval_holds_where_each_frame_errs_like_the_one_before():
    random = np.random.default_rng(0)
    drifts = lfilter([1], [1, -0.8], random.normal(0, 0.02, (400, 90)))[:, 50:, None]
    held = {
        in_order: np.mean(
            [f.low < 1 < f.high for f in (fit_scale(np.exp(d), in_order) for d in drifts)]
        )
        for in_order in (False, True)
    }
    assert held[False] < 0.6 and held[True] > 0.88
