"""What `predict` was asked to read, and names for its outputs that overwrite nothing else."""

import glob
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from distill_depth.data.unlabelled import is_depth_map
from distill_depth.errors import UserError
from distill_depth.io.folders import (
    PathLike,
    is_stray,
    list_files,
    natural_order,
    predicted_files,
    read_journal,
    without_suffix,
)
from distill_depth.io.outputs import is_marked
from distill_depth.io.pictures import PICTURE_SUFFIXES, unread_kinds
from distill_depth.io.video import VIDEO_SUFFIXES
from distill_depth.progress import say

Input = PathLike | int
_SUFFIXES = (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)


@dataclass(frozen=True, slots=True)
class Job:
    source: Path | int
    """A picture, a video file or a camera's index."""
    stem: str
    """Its outputs' path in the output folder, without a suffix."""
    formats: Sequence[str]

    @property
    def moving(self) -> bool:
        return isinstance(self.source, int) or self.source.suffix.lower() in VIDEO_SUFFIXES

    @property
    def origin(self) -> str:
        if isinstance(self.source, int):
            return f"camera {self.source}"
        return self.source.absolute().as_posix()

    @property
    def preview(self) -> str:
        return f"{self.stem}_preview.{'mp4' if self.moving else 'jpg'}"

    @property
    def files(self) -> list[str]:
        """The preview, and a picture's depth files or the folder for a video's."""
        if self.moving:
            return [self.preview, self.stem] if self.formats else [self.preview]
        return [self.preview, *(f"{self.stem}.{kind}" for kind in self.formats or ["png"])]


def plan_jobs(
    sources: Sequence[tuple[Path | int, str]], out: Path, formats: Sequence[str]
) -> list[Job]:
    """One job for each input. Only earlier outputs of the very same file may be replaced."""
    owners = {file: row["source"] for row in read_journal(out) for file in row["files"]}
    # File systems may ignore case.
    taken = {
        str(folder).casefold() for _, stem in sources for folder in PurePosixPath(stem).parents
    }
    protected = {source.resolve() for source, _ in sources if isinstance(source, Path)}

    def is_free(file: str, job: Job) -> bool:
        path = out / file
        if file.casefold() in taken or path.resolve() in protected:
            return False
        # A camera never shows the same thing twice, so its recordings are all kept.
        replaceable = isinstance(job.source, Path) and owners.get(file) == job.origin
        return replaceable or not os.path.lexists(path)

    jobs = []
    attempts: dict[str, Iterator[int]] = defaultdict(itertools.count)
    for source, stem in sources:
        kind = f"_{source.suffix[1:].lower()}" if isinstance(source, Path) else ""
        job = Job(source, stem, formats)
        while not all(is_free(file, job) for file in job.files):
            attempt = next(attempts[stem + kind])
            job = Job(source, stem + kind + (f"_{attempt + 1}" if attempt else ""), formats)
        taken.update(file.casefold() for file in job.files)
        jobs.append(job)
    return jobs


def find_sources(inputs: Sequence[Input], out: Path) -> list[tuple[Path | int, str]]:
    """Each input once, with the stem that it would like."""
    out, outputs = out.resolve(), predicted_files(out)

    def is_output(path: Path) -> bool:
        path = path.resolve()
        if not path.is_relative_to(out):
            return False
        inside = path.relative_to(out)
        return inside.as_posix() in outputs or inside.parent.as_posix() in outputs

    sources: dict[Path | int, str] = {}
    for given in inputs:
        if isinstance(given, int) or (str(given).isdecimal() and not Path(given).exists()):
            sources[int(str(given))] = f"camera{given}"
        elif (path := Path(given).expanduser()).is_file():
            sources.setdefault(Path(os.path.abspath(path)), path.stem)  # noqa: PTH100 (keeps links)
        else:
            base, files = (path, list_files(path)) if path.is_dir() else _expand_pattern(path)
            left_out = unread_kinds(files)
            files = [f for f in files if f.lower().endswith(_SUFFIXES) and not is_output(base / f)]
            photos = [f for f in files if not (is_depth_map(f) or is_marked(base / f))]
            left_out["are depth maps, or this product's own outputs"] = len(files) - len(photos)
            for reason, count in (+left_out).items():
                say(f"Left out: {count} files that {reason}.")
            files = photos
            if not files:
                raise UserError(f"There is no picture or video at {given}.")
            for file in files:
                sources.setdefault(Path(os.path.abspath(base / file)), without_suffix(file))  # noqa: PTH100
    return list(sources.items())


def _expand_pattern(pattern: Path) -> tuple[Path, list[str]]:
    """The last real folder in a glob pattern, and the files that match below it."""
    base = next(folder for folder in (*pattern.parents, Path()) if folder.is_dir())
    matches = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    files = [
        Path(match).as_posix()
        for match in matches
        if (base / match).is_file() and not any(map(is_stray, Path(match).parts))
    ]
    return base, sorted(files, key=natural_order)
