"""Parsing list and CSV files as people save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from distill_depth.data.layouts.names import split_named
from distill_depth.errors import UserError
from distill_depth.io.depth_files import DEPTH_SUFFIXES
from distill_depth.io.folders import file_end, read_text
from distill_depth.io.pictures import PICTURE_SUFFIXES

_SUFFIXES = (*PICTURE_SUFFIXES, *DEPTH_SUFFIXES, ".bin")
_SUFFIX = "(?:" + "|".join(map(re.escape, _SUFFIXES)) + ")"
FILE_END = file_end(_SUFFIX)
_SPACED_CELL = re.compile(
    rf"""\s*(?:"([^"]*)"|(\d+\.\d+|None)(?!\S)|(\S.{{0,4096}}?{_SUFFIX})(?!\S)|(\S+))""",
    re.IGNORECASE,
)
_COLUMNS = {
    "mask": re.compile(r"^(depth.?mask|valid(.?mask)?)$"),
    "depth": re.compile(r"depth|disp|ground.?truth|^gt"),
    "colour": re.compile(r"rgb|colou?r|image|img|picture|photo"),
    "split": re.compile(r"^(split|set|subset|partition|phase)$"),
    "scene": re.compile(r"^(scene|sequence)(.?(id|name))?$"),
    "fx": re.compile(r"^(fx|focal(.?length)?(.?x)?)(.?(px|pixels))?$"),
}
_NOTHING = ("none", "null", "na", "n/a", "nan")


class Row(NamedTuple):
    line: int
    colour: str
    depth: str | None
    """None where the list names pictures only."""
    fx: float | None = None
    split: str | None = None
    scene: str | None = None
    mask: str | None = None


def read_rows(path: Path, left_out: Counter[str]) -> Iterator[Row]:
    """The frames of a list. Rows whose depth is the word None, as in KITTI's, are counted."""
    stripped = enumerate((line.strip() for line in read_text(path).split("\n")), 1)
    lines = [(n, line) for n, line in stripped if line.strip(',;|"\t ') and line[0] != "#"]
    first = next((at for at, (_, line) in enumerate(lines) if FILE_END.search(line)), None)
    if first is None:  # bare frame names, as in Pascal VOC's splits
        names = (Row(number, line, None) for number, line in lines)
        yield from (row for row in names if not {"colour", "depth"} <= {*_columns(row.colour)})
        return
    # Titles may stand above the header, and units below it.
    above = [line for _, line in reversed(lines[:first])]
    header = max(above, key=lambda line: len(_columns(line)), default="")
    columns = _columns(header)
    # Whole numbers that count the rows would read as the start of a name with a space.
    counts = [re.match(r"(\d+)\s+(?=\S+/)", line) for _, line in lines[first:]]
    numbered = (
        not columns
        and all(counts)
        and len({found[1] for found in counts if found}) == len(counts) > 1
    )
    for number, line in lines[first:]:
        line = line.split(maxsplit=1)[1] if numbered else line
        if line == header:
            continue
        try:
            if row := _row(number, line, columns):
                yield row
            else:
                left_out["rows name no depth"] += 1
        except (ValueError, csv.Error) as error:
            raise UserError(f"{path}, line {number}: {error}. It reads: {line[:200]}") from error


def _columns(header: str) -> dict[str, list[int]]:
    names = [name.strip(" \"'") for name in re.split(r"[,;\t|]", header.lower())]
    columns: dict[str, list[int]] = {}
    for at, name in enumerate(names if len(names) > 1 else names[0].split()):
        if role := next((role for role, words in _COLUMNS.items() if words.search(name)), None):
            columns.setdefault(role, []).append(at)
    return columns


def _row(number: int, line: str, columns: dict[str, list[int]]) -> Row | None:
    if not (end := FILE_END.search(line)):
        raise ValueError(f"expected files ending in {', '.join(dict.fromkeys(_SUFFIXES))}")
    if end[1]:
        cells = next(csv.reader([line], delimiter=end[1], skipinitialspace=True))
    else:
        cells = ["".join(groups) for groups in _SPACED_CELL.findall(line)]
    cells = [cell.strip().strip("\"'").replace("\\", "/") for cell in cells]
    files = [
        at
        for at, cell in enumerate(cells)
        if cell.lower().endswith(_SUFFIXES) and at not in columns.get("mask", ())
    ]

    def named(role: str) -> str | None:
        return next((cells[at] for at in columns.get(role, ()) if at < len(cells)), None) or None

    if not files:
        raise ValueError("expected a colour file and a depth file")
    if len(files) == 1 and any(cell.lower() in _NOTHING for cell in cells):
        return None
    if len(files) == 1 and (columns.get("depth") or (len(cells) > 1 and not columns)):
        raise ValueError(f"expected a colour file and a depth file ({', '.join(DEPTH_SUFFIXES)})")
    colour = next((at for at in columns.get("colour", ()) if at in files), None)
    depth = next((at for at in columns.get("depth", ()) if at in files), None)
    if colour is None:
        others = [at for at in files if at != depth] or files
        colour = min(others[:2], key=lambda at: _looks_like_depth(cells[at]))
    if depth is None:
        depth = next((at for at in files if at != colour), None)
    # BTS's rows are "colour depth focal", with no header.
    is_bts = not columns and not end[1] and files == [0, 1] and len(cells) == 3
    fx = cells[2] if is_bts and cells[2][0] != "#" and not split_named(cells[2]) else named("fx")
    if (split := named("split")) and not split_named(split):
        raise ValueError(f"the split must be train, val or test, not '{split}'")
    words = (cell for at, cell in enumerate(cells) if at not in columns.get("scene", ()))
    return Row(
        number,
        cells[colour],
        None if depth is None else cells[depth],
        _focal_length(fx) if fx and fx.lower() not in _NOTHING else None,
        split_named(split) if split else next(filter(None, map(split_named, words)), None),
        named("scene"),
        named("mask"),
    )


def _looks_like_depth(file: str) -> tuple[bool, bool, int]:
    file = file.lower()
    return not file.endswith(PICTURE_SUFFIXES), file.endswith(DEPTH_SUFFIXES), file.count("depth")


def _focal_length(text: str) -> float:
    if not re.fullmatch(r"\d+([.,]\d*)?(e\+?\d+)?", text, re.IGNORECASE):
        raise ValueError(f"the focal length must be a number of pixels, not '{text}'")
    if not 5 <= (fx := float(text.replace(",", "."))) <= 1e5:
        raise ValueError(f"the focal length must be in pixels, and {text} cannot be")
    return fx
