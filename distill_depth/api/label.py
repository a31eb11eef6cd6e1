"""A teacher's depth as a data set."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distill_depth.data.frames import DataSet
from distill_depth.data.layouts.manifest import find_manifest
from distill_depth.data.opening import open_data
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.errors import UserError, unknown_name
from distill_depth.inference.labelling import LabelFolder
from distill_depth.inference.loading import Model, is_export, load
from distill_depth.launcher import place
from distill_depth.progress import say


def label(
    teacher: Model,
    inputs: Any,
    out: str | os.PathLike[str],
    *,
    depth_input: str = "none",
    device: str | None = None,
) -> dict[str, Any]:
    """Label pictures, videos and folders, or a data set, into the data set `out`.

    With `depth_input="all"` the input is a data set whose holes the teacher fills; measured
    pixels are kept. A second call continues the first. Under torchrun the processes share the
    work. Returns the counts of `frames` and of `new` ones, and what `failed`, by frame.
    """
    if depth_input not in ("none", "all"):
        raise unknown_name("depth input", depth_input, ("none", "all"))
    out = Path(out).expanduser()
    listed = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    for given in listed:
        if _is_path(given) and out.resolve().is_relative_to(Path(given).expanduser().resolve()):
            raise UserError(f"--out {out} is inside the input {given}. Choose a folder beside it.")
    rank, processes, local = place()
    if device is None and processes > 1 and not is_export(teacher):
        import torch

        device = f"cuda:{local}" if torch.cuda.is_available() else None
    predictor = load(teacher, device)
    if depth_input == "all" and predictor.card.depth_input == "never":
        raise UserError("This teacher takes no depth input, so it cannot complete depth.")
    if depth_input == "none" and predictor.card.depth_input == "required":
        raise UserError("This teacher needs measured depth: give --depth-input all and a data set.")
    source = _open(listed, depth_input)
    if source.relative and depth_input == "all":
        raise UserError(f"{source.name} holds relative depth, and a teacher completes only metres.")
    if predictor.card.relative:
        say("This teacher is relative: the labels are inverse depth from 0 to 1, not metres.")
    return LabelFolder(out, predictor, source, depth_input == "all").fill(rank, processes)


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and Path(given).expanduser().exists()


def _open(listed: Sequence[Any], depth_input: str) -> DataSet:
    """A data set keeps its splits and cameras. Anything else is one heap of training pictures."""

    def is_data_set(given: Any) -> bool:
        if _is_path(given):
            return find_manifest(Path(given).expanduser()) is not None
        return not isinstance(given, str | os.PathLike) or str(given).startswith("synthetic")

    if depth_input == "all" or all(map(is_data_set, listed)):
        return open_data(listed)
    found = find_unlabelled(listed)
    for reason, count in found.dropped.items():
        if count:
            say(f"Left out {count} pictures that {reason}.")
    return DataSet(", ".join(map(str, listed)), {"train": found.frames})
