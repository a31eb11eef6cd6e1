"""Parsing list and CSV files as people save them."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from distill_depth.data.layouts.source import SPLIT_WORDS, read_text
from distill_depth.errors import UserError
from distill_depth.io.depth_files import DEPTH_SUFFIXES
from distill_depth.io.pictures import PICTURE_SUFFIXES

_SUFFIXES = (*PICTURE_SUFFIXES, *DEPTH_SUFFIXES, ".bin")
_SUFFIX = "(?:" + "|".join(map(re.escape, _SUFFIXES)) + ")"
# Names may hold spaces and commas, so what follows a file's suffix tells how cells are separated.
FILE_END = re.compile(rf"{_SUFFIX}[\"']?(?:[^\S\t]*([,;\t|])|\s|$)", re.IGNORECASE)
_SPACED_CELL = re.compile(
    rf"""\s*(?:"([^"]*)"|(\d+\.\d+|None)(?!\S)|(\S.{{0,4096}}?{_SUFFIX})(?!\S)|(\S+))""",
    re.IGNORECASE,
)
_COLUMNS = {
    "depth": re.compile(r"depth|ground.?truth|^gt"),
    "colour": re.compile(r"rgb|colou?r|image|img|picture|photo"),
    "split": re.compile(r"^(split|set|subset)$"),
    "scene": re.compile(r"^(scene|sequence)(.?(id|name))?$"),
    "fx": re.compile(r"^(fx|focal)$"),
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


def read_rows(path: Path) -> Iterator[Row]:
    """The frames of a list. Rows whose depth is the word None, as in KITTI's, are left out."""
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
    for number, line in lines[first:]:
        if line == header:
            continue
        try:
            if row := _row(number, line, columns):
                yield row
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
    files = [at for at, cell in enumerate(cells) if cell.lower().endswith(_SUFFIXES)]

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
    fx = cells[2] if is_bts and cells[2][0] != "#" else named("fx")
    if (split := named("split")) and split.lower() not in SPLIT_WORDS:
        raise ValueError(f"the split must be train, val or test, not '{split}'")
    return Row(
        number,
        cells[colour],
        None if depth is None else cells[depth],
        _focal_length(fx) if fx and fx.lower() not in _NOTHING else None,
        SPLIT_WORDS[split.lower()] if split else None,
        named("scene"),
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
