"""`data prepare`: a recording as a folder of pairs, to look at, trim and keep."""

from pathlib import Path
from typing import Any

from distill_depth.data.nyu.prepare import prepare_dumps
from distill_depth.data.recordings.unpacking import is_recording, unpack
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike


def prepare_data(
    source: PathLike,
    out: PathLike,
    fps: float | None = None,
    fill: bool = True,
    test_scenes: PathLike | None = None,
    *,
    colour_topic: str | None = None,
    depth_topic: str | None = None,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Make a data set of a bag, a Stray Scanner folder or NYU raw dumps. Returns its counts.

    `fps` is the most frames to keep of each second. `fill` and `test_scenes` are for NYU's dumps:
    the latter is the labelled NYU set, or a text file of scene names, whose rooms become `test`.
    """
    source, out = Path(source).expanduser(), Path(out).expanduser()
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if fps is not None and not fps > 0:
        raise UserError(f"fps must be above 0, not {fps}.")
    if not is_recording(source):
        return prepare_dumps(source, out, fps or 2.0, fill, test_scenes)
    record = unpack(source, out, True, fps, colour_topic, depth_topic, depth_scale)
    return {"out": str(out), "splits": {"train": record["frames"]}, "already_done": 0, "faulty": []}
