"""Which of a bag's topics are colour and depth, their cameras, and where each camera sits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.recordings.containers import CutShort, messages
from distill_depth.errors import UserError
from distill_depth.io.ros_images import COLOUR_ENCODINGS, DEPTH_ENCODINGS, camera_of, encoding_of

# Drivers have started all their streams this long after the first picture.
_START_SECONDS = 10
_REALSENSE_STREAM = re.compile(r"/device_\d+/sensor_\d+/\w+")
ALIGNED = re.compile("aligned|registered|depth_to_(rgb|colou?r)")


class Topics:
    """What the first seconds of a bag show."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.images: dict[str, Any] = {}
        self.infos: dict[str, Any] = {}
        self.depth_unit: float | None = None
        """Metres for each stored step, which RealSense recordings state."""
        self._parents: dict[str, tuple[str, np.ndarray]] = {}
        end = np.inf
        with suppress(CutShort):
            for topic, kind, seconds, read in messages(path):
                if seconds > end:
                    break
                if kind in ("Image", "CompressedImage") and topic not in self.images:
                    self.images[topic], end = read(), min(end, seconds + _START_SECONDS)
                elif kind == "CameraInfo" and topic not in self.infos:
                    self.infos[topic] = read()
                elif kind in ("TFMessage", "tfMessage"):
                    for each in read().transforms:
                        parent = each.header.frame_id.lstrip("/")
                        self._parents[each.child_frame_id.lstrip("/")] = (
                            parent,
                            _pose(each.transform),
                        )
                elif kind == "Transform" and (stream := _REALSENSE_STREAM.match(topic)):
                    # The SDK stores the way from its reference camera to this one.
                    self._parents[stream[0]] = (
                        topic.rpartition("/")[2],
                        np.linalg.inv(_pose(read())),
                    )
                elif kind == "Float32" and topic.endswith("Depth Units/value"):
                    self.depth_unit = read().data
        if not self.images:
            raise UserError(f"{path} has no image topic, or is damaged before its first picture.")

    def colour(self, asked: str | None) -> str:
        found = [t for t, m in self.images.items() if encoding_of(m) in COLOUR_ENCODINGS]
        found = [t for t in found if not re.search("confidence|disparity", t.lower())]
        coloured = [topic for topic in found if encoding_of(self.images[topic]) != "mono8"]
        return self._one("colour", asked, coloured or found)

    def depth(self, asked: str | None) -> str:
        found = [t for t, m in self.images.items() if encoding_of(m) in DEPTH_ENCODINGS]
        # Infrared, confidence and disparity have the same encodings.
        found = [t for t in found if "depth" in t.lower() and not re.search("conf|disp", t.lower())]
        return self._one("depth", asked, list(filter(ALIGNED.search, found)) or found)

    def _one(self, role: str, asked: str | None, found: Sequence[str]) -> str:
        if asked in self.images:
            return asked
        # A compressed copy of a raw topic is the same stream.
        found = [topic for topic in found if topic.rpartition("/")[0] not in found]
        if len(found) == 1 and asked is None:
            return found[0]
        trouble = (
            f"no topic {asked}" if asked else f"{len(found) or 'no'} topics that may be {role}"
        )
        listed = "".join(f"\n  {t} ({encoding_of(m)})" for t, m in self.images.items())
        raise UserError(
            f"{self.path} has {trouble}. Choose one with `distill-depth data prepare {self.path} "
            f"--out DIR --{role}-topic TOPIC`, and use DIR. Its image topics:{listed}"
        )

    def camera(self, topic: str) -> Camera | None:
        """That of the camera_info in the topic's own namespace."""
        stream = _REALSENSE_STREAM.match(topic)
        image = re.sub(r"/compressed(Depth)?$", "", topic)
        wanted = f"{stream[0]}/info" if stream else image.rpartition("/")[0]
        if (info := self.infos.get(f"{wanted}/camera_info")) is None:
            return None
        return camera_of(info, "rect" in image.rpartition("/")[2], f"{wanted}/camera_info")

    def frame(self, topic: str) -> str:
        stream = _REALSENSE_STREAM.match(topic)
        return stream[0] if stream else self.images[topic].header.frame_id.lstrip("/")

    def transform(self, source: str, target: str) -> np.ndarray | None:
        """The 4×4 matrix from one topic's camera to another's, if the bag links them."""
        (root, up), (other, down) = (self._to_root(self.frame(each)) for each in (source, target))
        return np.linalg.inv(down) @ up if root == other else None

    def _to_root(self, frame: str) -> tuple[str, np.ndarray]:
        pose = np.eye(4)
        for _ in self._parents:  # and no further, whatever loops there are
            if frame in self._parents:
                frame, step = self._parents[frame]
                pose = step @ pose
        return frame, pose


def _pose(transform: Any) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn, shift, pose = transform.rotation, transform.translation, np.eye(4)
    if any(quaternion := [turn.x, turn.y, turn.z, turn.w]):
        pose[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose
