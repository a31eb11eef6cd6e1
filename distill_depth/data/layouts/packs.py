"""Public data sets whose units and camera are known, and how each is told beyond doubt."""

import os
import re
from typing import Any, NamedTuple

import numpy as np

from distill_depth.camera import Camera
from distill_depth.data.pairs import same_aspect
from distill_depth.errors import UserError
from distill_depth.io.depth_files import read_stored
from distill_depth.io.pictures import read_picture

NYU_CAMERA = Camera(518.8579, width=640, origin="NYU Depth V2's calibration")


class Pack(NamedTuple):
    name: str
    depth: re.Pattern[str]
    """What its depth files are called."""
    tree: re.Pattern[str]
    """The rest of its own folder tree. Without that, only NYU's pictures themselves will do."""
    scale: float
    bits: int = 16
    protocol: str = "nyu"


def _pack(name: str, depth: str, tree: str, *more: Any) -> Pack:
    return Pack(name, re.compile(rf"{depth}\.png$"), re.compile(tree), *more)


_KITTI = (
    r"_drive_\d{4}_sync(/proj_depth/\w+/image_0[23]/\d{10}|_groundtruth_depth_\d{10}_image_0[23])"
)
PACKS = (
    _pack("DenseDepth's training pack", r"/nyu2_train/[^/]+/\d+", r"_out/\d+\.png", 255 / 10, 8),
    _pack("DenseDepth's test pack", r"/\d{5}_depth", "/nyu2_test/", 1000),
    _pack("BTS's NYU pack", r"/sync_depth_\d{5}", "/(sync|official_splits)/", 1000),
    _pack("KITTI", _KITTI, r"2011_\d\d_\d\d_drive", 256, 16, "kitti"),
)


def pack_named(depth: str) -> Pack | None:
    if "depth" not in depth and "nyu2_" not in depth:  # which is quicker to see
        return None
    return next((pack for pack in PACKS if pack.depth.search(depth.replace(os.sep, "/"))), None)


def is_genuine(pack: Pack, colour: str, depth: str, camera: Camera | None) -> bool:
    """Whether a frame that is named like the pack's is one of them."""
    try:
        rgb, stored = read_picture(colour), read_stored(depth)[0]
    except UserError:  # which reading it will report
        return True
    if stored.dtype != f"u{pack.bits // 8}":
        return False
    in_tree = bool(pack.tree.search(depth.replace(os.sep, "/")))
    if pack.protocol == "kitti":
        return in_tree
    if camera is not None:
        return abs(camera.fx - NYU_CAMERA.fx) < 0.01
    # The Kinect's pictures have a blank rim from their registration.
    rim = rgb.shape[:2] == (480, 640) and np.r_[rgb[:3].ravel(), rgb[:, :3].ravel()].std() < 8
    return bool(rim or (in_tree and same_aspect(rgb.shape, (3, 4))))
