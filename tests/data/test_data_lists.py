import unicodedata

import pytest
from data_scene import MILLIMETRES, RGB, put, put_rooms

from distill_depth.data.opening import open_as_stored
from distill_depth.errors import UserError

A, B = "café, 1", "b"
PAIRS = [(f"rgb/{A}.JPG", f"my depth/{A}.png"), (f"rgb/{B}.JPG", f"my depth/{B}.png")]


def rows(template, end="\n"):
    return "".join(template.format(*pair) + end for pair in PAIRS)


@pytest.fixture
def root(tmp_path):
    for colour, depth in PAIRS:
        put(tmp_path / colour, RGB)
        put(tmp_path / depth, MILLIMETRES)
    return tmp_path


SAVED = {
    "spaces": rows("{} {}"),
    "bom and crlf": "\ufeff" + rows("{} {}", "\r\n"),
    "old mac": rows("{}\t{}", "\r"),
    "semicolons": "Bild;Tiefe\n" + rows("{};{};;"),
    "quoted": "image,depth\n" + rows('"{}", "{}"'),
    "quoted with spaces": rows('"{}" "{}"'),
    "blank rows and comments": "# made by hand\n\n" + rows("{}   {}", "\n;;\n \n"),
    "title": "My frames\n\nrgb;depth\n" + rows("{};{}"),
    "pandas index": ",rgb_path,depth_path\n" + rows('0,"{}","{}"'),
    "depth first": "depth;image\n" + rows("{1};{0}"),
    "depth first without header": rows("{1};{0}"),
    "backslashes": rows(".\\{} .\\{}").replace("/", "\\"),
    "other case": rows("{} {}").lower().replace("rgb", "RGB"),
    "decomposed accents": unicodedata.normalize("NFD", rows("{} {}")),
    "associations": rows("1.25 {} 1.26 {}"),
    "strays": rows("{} {}") + "rgb/._b.JPG depth/._b.png",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_list_as_people_save_it(form, root):
    put(root / "frames.csv", SAVED[form])
    frames = open_as_stored(root, 1000).split("train")
    assert [frame.files for frame in frames] == [(str(root / c), str(root / d)) for c, d in PAIRS]
    assert [frame.name for frame in frames] == [f"rgb/{A}", f"rgb/{B}"]


def test_named_columns_and_absolute_paths(root):
    first, second = (f"{root / colour};{depth}" for colour, depth in PAIRS)
    text = f"rgb;depth;Split;scene;fx\n;;;;px\n{first};Test;den;32,5\n{second};train;hall;\n"
    dataset = open_as_stored(put(root / "all.csv", text), 1000)
    (test,), (train,) = dataset.split("test"), dataset.split("train")
    assert (test.name, test.scene, test.read().focal) == (f"rgb/{A}", "den", 32.5 / 64)
    assert (train.scene, train.read().focal) == ("hall", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("rgb,depth\n", "is empty"),
        (rows("{} {}") + "rgb/b.JPG\n", "line 3: rgb/b.JPG has no depth"),
        (rows("{} {}") + "rgb/b.JPG my depth/b.dat\n", "line 3: expected a colour file"),
        (rows("{} {}") + "oops\n", "line 3: expected files"),
        (rows("{} {} 0.8"), "line 1: the focal length must be in pixels"),
        ("rgb;depth;split\n" + rows("{};{};spare"), "line 2: the split must be"),
    ],
)
def test_a_bad_list_names_its_line(root, text, message):
    with pytest.raises(UserError, match=rf"train\.txt.*{message}"):
        open_as_stored(put(root / "train.txt", text))


def test_notes_and_logs_are_not_taken_for_lists(tmp_path):
    put(put_rooms(tmp_path / "test", 2).parent / "training_log.txt", "step 1: saved a.png")
    assert len(open_as_stored(tmp_path).split("test")) == 2
    put(tmp_path / "metadata.csv", "test/rgb/1.png,test/depth/1.png")
    assert len(open_as_stored(tmp_path).split("test")) == 1
    put(tmp_path / "old.csv", "test/rgb/0.png,test/depth/0.png")
    with pytest.raises(UserError, match="several frame lists"):
        open_as_stored(tmp_path)


def test_another_encoding_is_named(root):
    (root / "train.txt").write_text(rows("{} {}"), encoding="utf-16")
    with pytest.raises(UserError, match="not UTF-8"):
        open_as_stored(root)


def test_a_manifest_saved_on_windows(root):
    put(root / "lists/a.txt", rows("{} {}"))
    text = "\ufefftrain: lists\\a.txt\r\nval:\r\n\r\ndepth_scale: '1000'  # mm\r\nmax_depth: 3\r\n"
    put(root / "dataset.yaml", text)
    depth = open_as_stored(root).split("train")[1].read().depth
    assert (depth > 0).sum() == ((MILLIMETRES > 0) & (MILLIMETRES <= 3000)).sum() < depth.size - 40
    assert open_as_stored(root, 2000).split("train")[1].read().depth[0, 0] == pytest.approx(
        MILLIMETRES[0, 0] / 2000
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depth_scal: 1000", "Did you mean 'depth_scale'"),
        ("depth_scale: 1,000", "depth_scale is '1,000'"),
        ("depth_scale: 0", "depth_scale is '0'"),
        ("depth_scale: 1\ndepth_scale: 2", "depth_scale.* twice"),
        ("min_depth: 5\nmax_depth: 2", "min_depth must be below"),
        ("intrinsics: [1, 2]", "Intrinsics are"),
        ("train: gone.txt", "gone.txt, which does not exist"),
        ("train: [a\nval: b", "not valid YAML.*line 2"),
        ("", "must hold lines"),
    ],
)
def test_a_bad_manifest_names_its_key(root, text, message):
    put(root / "dataset.yaml", text)
    with pytest.raises(UserError, match=rf"dataset\.yaml.*{message}"):
        open_as_stored(root)
