"""A CSV of distances measured by hand: picture, x, y, metres."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

from distill_depth.errors import UserError
from distill_depth.io.folders import file_end, read_text
from distill_depth.io.pictures import PICTURE_SUFFIXES

MOST_POINTS = 100_000
_COLUMNS = {
    "picture": r"picture|image|img|photo|file|path|frame|rgb",
    "x": r"\b(x|u|col|column)\b",
    "y": r"\b(y|v|row)\b",
    "metres": r"met(re|er)|depth|dist|range|\b(z|m|cm|mm)\b",
}
_UNITS = {r"\bmm\b|millim": 1e-3, r"\bcm\b|centim": 1e-2, r"\b(ft|feet)\b": 0.3048, r"inch": 0.0254}
_FILE_END = file_end("|".join(map(re.escape, PICTURE_SUFFIXES)))


class TapePoint(NamedTuple):
    picture: Path
    x: float
    y: float
    metres: float
    along_ray: bool
    """It is the straight line from the lens, which a column called `range` holds."""
    place: str


def read_points(path: Path) -> list[TapePoint]:
    lines = [(n, line.strip()) for n, line in enumerate(read_text(path).splitlines(), 1)]
    lines = [(n, line) for n, line in lines if line.strip(',;|"\t ') and line[0] != "#"]
    if len(lines) > MOST_POINTS:
        raise UserError(f"{path} is past the limit of {MOST_POINTS:,} points.")
    ends = [_FILE_END.search(line) for _, line in lines]
    if (first := next((at for at, end in enumerate(ends) if end), None)) is None:
        raise UserError(f"{path} names no picture. Each row is: picture, x, y, metres.")
    row = lines[first][1]
    separator = ends[first][1] or next((mark for mark in "\t;|," if mark in row), " ")  # type: ignore[index]

    def cells(line: str) -> list[str]:
        return [
            c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]

    order, unit, header = [0, 1, 2, 3], "", None
    for _, line in lines[:first]:  # titles may stand above the header
        names = [re.sub(r"[\W_]+", " ", cell.lower()) for cell in cells(line)]
        found = [
            [at for at, n in enumerate(names) if re.search(words, n)] for words in _COLUMNS.values()
        ]
        found[0] = [at for at in found[0] if at not in found[1] + found[2]]
        if sum(map(bool, found)) > 1 and len(names) >= 4:
            if any(len(each) != 1 for each in found):
                raise UserError(
                    f"{path} needs one column each for picture, x, y and metres: {line}"
                )
            order, unit, header = [each[0] for each in found], names[found[3][0]], line
    scale = next((metres for words, metres in _UNITS.items() if re.search(words, unit)), 1)

    points = []
    for number, line in lines[first:]:
        if line == header:
            continue
        place, given = f"{path}, line {number}", cells(line)
        try:
            if header is None and any(given[4:]):
                raise ValueError
            x, y, metres = (float(given[at].replace(",", ".")) for at in order[1:])
            if not (math.isfinite(x + y + metres) and metres > 0):
                raise ValueError
        except (ValueError, IndexError):
            raise UserError(
                f"{place} is not picture, x, y, metres. It reads: {line[:200]}"
            ) from None
        picture = path.parent / given[order[0]].replace("\\", "/")
        points.append(TapePoint(picture, x, y, metres * scale, "range" in unit, place))
    return points
