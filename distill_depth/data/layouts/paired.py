"""Colour and depth in sibling folders, or side by side, paired by name or by time."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.names import (
    COLOUR_FOLDERS,
    DEPTH_FOLDERS,
    MASK_FOLDERS,
    folded,
    splits_of,
)
from distill_depth.data.layouts.source import Source
from distill_depth.data.timestamps import pair_by_time, seconds_in
from distill_depth.io.depth_files import DEPTH_SUFFIXES
from distill_depth.io.folders import without_suffix
from distill_depth.io.outputs import is_marked
from distill_depth.io.pictures import PICTURE_SUFFIXES, unread_kinds

_ROLE_WORDS = re.compile(
    r"[-_. ]*(rgb|colou?rs?|image|img|frame|(sync_|groundtruth_)?depth(_?map)?)[-_. ]*"
)

Streams = dict[str, tuple[list[str], list[str]]]
"""The colour files and the depth files of each scene."""


def paired_folders(source: Source) -> DataSet | None:
    if not source.path.is_dir():
        return None
    masks = _masks(source.files)
    taken = set(masks.values())
    files = [file for file in source.files + _depth_beside(source) if file not in taken]
    pairs, unpaired = [], []
    for colours, depths in (_by_folder(files) or _side_by_side(files)).values():
        matched, left_over = _match(colours, depths)
        pairs += matched
        unpaired += [file for file in left_over if not is_marked(Path(source.absolute(file)))]
    frames = [
        source.pair(colour, depth, mask=masks.get(without_suffix(depth))) for colour, depth in pairs
    ]
    source.left_out.update(unread_kinds(source.files))
    return source.dataset(
        zip(splits_of([colour for colour, _ in pairs]), frames, strict=True), unpaired=unpaired
    )


def _masks(files: Sequence[str]) -> dict[str, str]:
    """Validity masks, by the stem of the depth file that each may belong to."""
    stems = (
        {without_suffix(file) for file in files}
        if any("mask" in f or "valid" in f for f in files)
        else set()
    )
    masks: dict[str, str] = {}
    for file in files if stems else ():
        *above, folder, name = ["", *without_suffix(file).split("/")]
        if found := re.fullmatch(r"(.*?)([-_.]depth)?[-_.](valid|(valid[-_])?mask)", name):
            owners = (
                [f"{folder}/{found[1]}{found[2]}"]
                if found[2]
                else [f"{folder}/{found[1]}"] * (folder in DEPTH_FOLDERS)
            )
        else:
            owners = [f"{each}/{name}" for each in DEPTH_FOLDERS if folder in MASK_FOLDERS]
        masks |= {
            stem: file
            for owner in owners
            if (stem := "/".join([*above, owner]).lstrip("/")) in stems
        }
    return masks


def _depth_beside(source: Source) -> list[str]:
    """For a path such as images/train, the files of depth/train."""
    parts = source.relative(source.path).split("/")
    for at in reversed(range(len(parts))):
        if parts[at].lower() in COLOUR_FOLDERS:
            siblings = sorted(source.root.joinpath(*parts[:at]).iterdir())
            twins = [
                s.joinpath(*parts[at + 1 :]) for s in siblings if s.name.lower() in DEPTH_FOLDERS
            ]
            return [file for twin in twins if twin.is_dir() for file in source.at(twin).files]
    return []


def _by_folder(files: Sequence[str]) -> Streams:
    folders = defaultdict(list)
    for file in files:
        folders[file.rpartition("/")[0]].append(file)
    places: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for folder, inside in folders.items():
        parts = folded(folder).split("/")
        if roles := [at for at, part in enumerate(parts) if part in COLOUR_FOLDERS + DEPTH_FOLDERS]:
            role = parts.pop(roles[-1])
            places["/".join(parts)][role] = inside

    def chosen(found: dict[str, list[str]], names: Sequence[str], kinds: tuple) -> list[str]:
        inside = next((found[name] for name in names if name in found), [])
        return [file for file in inside if file.lower().endswith(kinds)]

    streams = {
        place: (
            chosen(found, COLOUR_FOLDERS, PICTURE_SUFFIXES),
            chosen(found, DEPTH_FOLDERS, DEPTH_SUFFIXES),
        )
        for place, found in places.items()
    }
    return streams if any(colours and depths for colours, depths in streams.values()) else {}


def _side_by_side(files: Sequence[str]) -> Streams:
    streams: Streams = defaultdict(lambda: ([], []))
    for file in files:
        folder, _, name = file.lower().rpartition("/")
        is_picture = name.endswith(PICTURE_SUFFIXES)
        # DenseDepth's training frames are 1.jpg and 1.png.
        marked = re.search("depth|disp", name) or ("nyu2_train" in folder and name.endswith(".png"))
        if name.endswith(DEPTH_SUFFIXES) and (marked or not is_picture):
            streams[folder][1].append(file)
        elif is_picture:
            streams[folder][0].append(file)
    return {folder: stream for folder, stream in streams.items() if stream[1]}


def _stem(file: str) -> str:
    return folded(without_suffix(file.rpartition("/")[2]))


def _match(colours: list[str], depths: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Pairs of files, and the files that found no partner."""
    # Where one stem has both, the picture is usually a preview of the array.
    arrays_last = sorted(depths, key=lambda file: not file.lower().endswith(PICTURE_SUFFIXES))
    free = {_stem(file): file for file in arrays_last}
    partners: dict[str, str] = {}
    namings: list[Callable[[str], str]] = [str, lambda stem: _ROLE_WORDS.sub("", stem)]
    for naming in namings:
        stems = {naming(stem): stem for stem in free}
        for colour in colours:
            if colour not in partners and (stem := stems.pop(naming(_stem(colour)), None)):
                partners[colour] = free.pop(stem)
    lone_colours = [colour for colour in colours if colour not in partners]
    colour_times = {f: t for f in lone_colours if (t := seconds_in(_stem(f))) is not None}
    depth_times = {f: t for stem, f in free.items() if (t := seconds_in(stem)) is not None}
    timed = pair_by_time(list(colour_times.values()), list(depth_times.values()))
    timed_colours, timed_depths = list(colour_times), list(depth_times)
    partners |= {timed_colours[c]: timed_depths[d] for c, d in timed}
    used = {*partners, *partners.values()}
    # Two free-running streams always leave some frames over, which is no fault.
    if 2 * len(timed) > min(len(colour_times), len(depth_times)):
        used |= {*colour_times, *depth_times}
    pairs = [(colour, partners[colour]) for colour in colours if colour in partners]
    return pairs, [file for file in (*lone_colours, *free.values()) if file not in used]
