"""List and CSV files, among them BTS's lists and the DenseDepth pack."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from distill_depth.camera import Camera
from distill_depth.data.frames import DataSet, Frame, spread
from distill_depth.data.layouts.kitti import velodyne_frame
from distill_depth.data.layouts.list_rows import FILE_END, Row, read_rows
from distill_depth.data.layouts.names import folded, split_in, splits_of
from distill_depth.data.layouts.paired import paired_folders
from distill_depth.data.layouts.source import Source
from distill_depth.errors import UserError
from distill_depth.io.folders import JOURNAL, is_stray, predicted_files, without_suffix

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst", ".list")

_LIST_FOLDERS = ("", "data", "splits", "lists", "train_test_inputs")
_SPLIT_LIST = re.compile(
    r"(h[oe]ld.?out|[a-z]+)([-_. ](ids|files|list|split|images|names))*", re.IGNORECASE
)
# BTS's lists leave out the folders that hold the files, and those differ between columns.
_BTS_ROW = re.compile(r"rgb_\d{5}\.|sync_depth_\d{5}\.|_drive_\d{4}_sync/")


def list_files_layout(source: Source) -> DataSet | None:
    frames = []
    for path in _find_lists(source):
        rows = [
            r for r in read_rows(path, source.left_out) if not is_stray(r.colour.rpartition("/")[2])
        ]
        if not rows:
            raise UserError(f"{path} is empty: it lists no frames.")
        made = _frames(source, path, rows)
        # A list that a dataset.yaml gives a split is that split, whatever its folders are called.
        by_folder = splits_of([frame.name if source.by_folder else "" for frame in made])
        for row, frame, split in zip(rows, made, by_folder, strict=True):
            frames.append((row.split or split_in(path.stem) or split, frame))
    return source.dataset(frames)


def _find_lists(source: Source) -> list[Path]:
    if not source.path.is_dir():
        return [source.path] if source.path.suffix.lower() in LIST_SUFFIXES else []
    found = [
        file
        for folder in _LIST_FOLDERS
        for suffix in LIST_SUFFIXES
        for file in sorted((source.path / folder).glob(f"*{_any_case(suffix)}"))
        if not is_stray(file.name)
    ]
    by_split = defaultdict(list)
    for file in found:
        if (split := split_in(file.stem)) and (
            _SPLIT_LIST.fullmatch(file.stem) or _lists_pairs(file)
        ):
            by_split[split].append(file)
    # A TUM sequence may have an associations file, but only its own layout knows the units.
    if not by_split and not (source.path / "rgb.txt").exists():
        by_split["frame"] = [file for file in found if _lists_pairs(file)]
    for kind, files in by_split.items():
        if len(files) > 1:
            raise UserError(
                f"{source.path} has several {kind} lists ({', '.join(f.name for f in files)}). "
                "Name the right one in a dataset.yaml."
            )
    return [file for files in by_split.values() for file in files]


def _any_case(suffix: str) -> str:
    return "".join(f"[{letter}{letter.upper()}]" for letter in suffix)


def _lists_pairs(path: Path) -> bool:
    """Whether a file names colour and depth files, and is not notes, poses or a log."""
    try:
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"").decode("latin-1")
    except OSError:
        return False
    return any(len(FILE_END.findall(line)) > 1 for line in start.splitlines())


def _frames(source: Source, path: Path, rows: Sequence[Row]) -> list[Frame]:
    if all(row.depth is None for row in rows):
        return _look_up(source, path, rows)
    colours = _Finder(source, path, [row.colour for row in rows])
    depths = _Finder(source, path, [row.depth for row in rows if row.depth])
    frames: list[Frame] = []
    folders = {posixpath.dirname(depths.find(row.depth or "")) for row in spread(rows, 64)}
    predicted = predicted_files(source.root, [source.root / folder / JOURNAL for folder in folders])
    for row in rows:
        if row.depth is None:
            raise UserError(f"{path}, line {row.line}: {row.colour} has no depth file beside it.")
        colour, depth = colours.find(row.colour), depths.find(row.depth)
        if depth in predicted:
            raise UserError(
                f"{path}, line {row.line}: {depth} is a prediction, not measured depth."
            )
        if depth.endswith(".bin"):
            frames.append(velodyne_frame(source, colour, depth))
        else:
            camera = Camera(row.fx, origin=str(path)) if row.fx else None
            mask = row.mask and depths.find(row.mask)
            frames.append(source.pair(colour, depth, scene=row.scene, camera=camera, mask=mask))
    return frames


def _look_up(source: Source, path: Path, rows: Sequence[Row]) -> list[Frame]:
    """For a list of pictures or bare names, the frames of the paired folders that it selects."""
    paired = paired_folders(source.at(source.root))
    known = defaultdict(list)
    for frames in paired.splits.values() if paired else ():
        for frame in frames:
            parts = folded(frame.name).split("/")
            endings = {"/".join(parts[at:]) for at in range(len(parts))}
            for ending in endings | {folded(f"{frame.scene}/{parts[-1]}")}:
                known[ending].append(frame)
    selected = []
    for row in rows:
        name = folded(source.relative(source.root / row.colour.replace("\\", "/")))
        matches = known.get(name) or known.get(without_suffix(name), [])
        matches = [f for f in matches if folded(f.name) == without_suffix(name)] or matches
        if len(matches) != 1:
            cause = "matches several pictures" if matches else "is no picture with a depth file"
            raise UserError(
                f"{path}, line {row.line}: '{row.colour[:200]}' {cause} in {source.root}."
            )
        selected.append(matches[0])
    return selected


class _Finder:
    """Turns the paths in one column of a list into paths relative to the source's root."""

    def __init__(self, source: Source, path: Path, entries: Sequence[str]) -> None:
        self.source = source
        self.listings: dict[str, dict[str, str]] = {}
        folders = [source.root, path.parent, path.parent.parent]
        roaming = bool(_BTS_ROW.search(entries[0]))
        if roaming:
            for pattern in ("*/", "*/*/", "*/official_splits/*/"):
                folders += sorted(source.root.glob(pattern))
        bases = list(dict.fromkeys(source.relative(folder) for folder in folders))
        probes = entries[:: len(entries) // 8 + 1]
        hits = {base: sum(bool(self._under(base, entry)) for entry in probes) for base in bases}
        bases.sort(key=lambda base: -hits[base])
        # KITTI's depth archive puts each drive under train/ or val/.
        self.bases = [bases[0]] + [
            base for base in bases[1:] if roaming and posixpath.basename(base) in ("train", "val")
        ]
        self.listings.clear()

    def find(self, entry: str) -> str:
        """A file that is nowhere keeps its likeliest path, and is reported when it is read."""
        if os.path.isabs(entry) and os.path.exists(entry):  # noqa: PTH110, PTH117
            return self.source.relative(Path(entry))
        found = (self._under(base, entry) for base in self.bases)
        return next(filter(None, found), None) or posixpath.normpath(f"{self.bases[0]}/{entry}")

    def _under(self, base: str, entry: str) -> str | None:
        file = posixpath.normpath(f"{base}/{entry}")
        if os.path.exists(self.source.absolute(file)):  # noqa: PTH110
            return file
        # Lists made on Windows or macOS may spell case and accents unlike this disk.
        spelt = "."
        for part in file.split("/"):
            if spelt not in self.listings:
                folder = Path(self.source.absolute(spelt))
                names = [child.name for child in folder.glob("*")]
                self.listings[spelt] = {folded(name): name for name in [*names, ".."]}
            if folded(part) not in self.listings[spelt]:
                return None
            spelt = posixpath.normpath(f"{spelt}/{self.listings[spelt][folded(part)]}")
        return spelt
