"""A bag's colour and depth, paired by time and registered."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distill_depth.camera import Camera, nearest_wins
from distill_depth.data.recordings.containers import CutShort, messages
from distill_depth.data.recordings.shots import Recording, Shot
from distill_depth.data.recordings.topics import ALIGNED, Topics
from distill_depth.data.timestamps import MAX_GAP_SECONDS
from distill_depth.errors import UserError
from distill_depth.io.depth_files import Units
from distill_depth.io.ros_images import colour_of, depth_of

# One stream may be recorded this many frames behind the other.
_WAITING = 30
# Where nothing moves, frames this far apart still show the same.
_STILL_SECONDS = 0.25


class _Stamped(NamedTuple):
    seconds: float
    message: Any


def open_bag(
    path: Path,
    with_depth: bool,
    colour_topic: str | None = None,
    depth_topic: str | None = None,
    depth_scale: float | None = None,
) -> Recording:
    topics = Topics(path)
    colour = topics.colour(colour_topic)
    camera, notes = topics.camera(colour), [f"Colour is {colour}."]
    if not with_depth:
        stamped = _stamped(path, [colour], notes)
        shots = (Shot(each.seconds, partial(colour_of, each.message)) for _, each in stamped)
        return Recording(shots, camera, notes)
    depth = topics.depth(depth_topic)
    stated = 1 / topics.depth_unit if topics.depth_unit else 1000
    units = Units(depth_scale, integer_scale=round(stated, 2))
    origin = "--depth-scale" if depth_scale else "the bag" if topics.depth_unit else "ROS's rule"
    unit = units.scale_of(depth_of(topics.images[depth]), path)
    notes.append(f"Depth is {depth}, at {unit:g} a metre by {origin}.")
    register = _registration(topics, depth, colour)
    if register:
        notes.append("It is registered to colour by the bag's own calibration.")

    def metres(message: Any) -> np.ndarray:
        found = units.metres(depth_of(message), path)
        return register(found) if register else found

    def picture(message: Any) -> np.ndarray:
        return camera.undistorted(colour_of(message)) if register and camera else colour_of(message)

    left_out: Counter[str] = Counter()
    shots = (
        Shot(one.seconds, partial(picture, one.message), partial(metres, other.message))
        for one, other in _paired(_stamped(path, [colour, depth], notes), left_out)
    )
    kept = replace(camera, distortion=()) if register and camera else camera
    return Recording(shots, kept, notes, left_out)


def _stamped(path: Path, topics: list[str], notes: list[str]) -> Iterator[tuple[int, _Stamped]]:
    """Each message with its topic's position, and the time at which it was taken."""
    try:
        for topic, _, seconds, read in messages(path):
            if topic in topics:
                stamp = (message := read()).header.stamp
                yield (
                    topics.index(topic),
                    _Stamped(stamp.sec + stamp.nanosec / 1e9 or seconds, message),
                )
    except CutShort as cut:
        notes.append(f"{Path(cut.args[0]).name} is cut short. Its whole frames are used.")


def _paired(
    stream: Iterator[tuple[int, _Stamped]], left_out: Counter[str]
) -> Iterator[tuple[_Stamped, _Stamped]]:
    colours: deque[_Stamped] = deque()
    depths: deque[_Stamped] = deque(maxlen=_WAITING)

    def settle(colour: _Stamped) -> Iterator[tuple[_Stamped, _Stamped]]:
        near = sorted(depths, key=lambda depth: abs(depth.seconds - colour.seconds))[:2]
        gap = abs(near[0].seconds - colour.seconds) if near else math.inf
        if gap <= MAX_GAP_SECONDS + 1e-6 or (gap <= _STILL_SECONDS and _is_still(near)):
            yield colour, near[0]
        else:
            left_out["pictures have no depth of the same moment"] += 1

    for role, each in stream:
        (colours, depths)[role].append(each)
        # A picture waits until two later depth maps show that no nearer one will come.
        while colours and (
            len(colours) > _WAITING
            or (len(depths) > 1 and depths[-2].seconds >= colours[0].seconds)
        ):
            yield from settle(colours.popleft())
    for colour in colours:
        yield from settle(colour)


def _is_still(depths: list[_Stamped]) -> bool:
    if len(depths) < 2:
        return False
    one, other = (depth_of(each.message)[::4, ::4].astype(np.float32) for each in depths)
    both = (one > 0) & (other > 0)
    return bool(both.any() and np.mean(np.abs(one[both] / other[both] - 1) > 0.05) < 0.02)


def _registration(
    topics: Topics, depth: str, colour: str
) -> Callable[[np.ndarray], np.ndarray] | None:
    """None if the depth is in the colour camera's view already."""
    own, other = topics.camera(depth), topics.camera(colour)
    same_frame = topics.frame(depth) == topics.frame(colour)
    if own and other and same_frame:
        one, two = (each.matrix[:2] / (each.width or 1) for each in (own, other))
        same_frame = np.allclose(one, two, atol=0.003)
    if same_frame or ALIGNED.search(depth):
        return None
    pose = topics.transform(depth, colour)
    if own is None or other is None or pose is None:
        lacks = "a transform between them" if own and other else "the camera_info of both"
        raise UserError(
            f"In {topics.path}, {depth} and {colour} are from different cameras, and registering "
            f"them needs {lacks}. Record /tf_static and both camera_info topics, or aligned depth."
        )
    return partial(registered, source=own, target=other, pose=pose)


def registered(depth: np.ndarray, source: Camera, target: Camera, pose: np.ndarray) -> np.ndarray:
    """Depth as the undistorted `target` sees it, on a grid no finer than its own points."""
    source = source.at(depth.shape, "the depth")
    depth = source.undistorted(depth)
    assert target.width and target.height
    zoom = min(0.95 * source.fx / target.fx, 1)
    size = round(target.height * zoom), round(target.width * zoom)
    x, y = source.rays(depth.shape)
    points = np.stack([x * depth, y * depth, depth])[:, depth > 0]
    points = pose[:3, :3] @ points + pose[:3, 3:]
    across, down, z = target.matrix @ points[:, points[2] > 0]
    rows = np.floor((down / z + 0.5) * size[0] / target.height)
    return nearest_wins(rows, np.floor((across / z + 0.5) * size[1] / target.width), z, size)
