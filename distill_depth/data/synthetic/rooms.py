"""Ray-cast rooms with exact depth, so that the demo and the tests need no data."""

from dataclasses import dataclass

import cv2
import numpy as np

from distill_depth.data.frames import DataSet, Frame, Sample
from distill_depth.data.synthetic.furnishing import Material, Room, Solid, furnish
from distill_depth.data.synthetic.textures import SIDE, texture_atlas
from distill_depth.errors import UserError

SIZE = (240, 320)
FOCAL = 0.8
TRAINING_FRAMES = 300
VIEWS_PER_ROOM = 3
# Raise this when rooms come out differently, so that cached ones are not used.
VERSION = 1

_FIRST_SEED = {"train": 0, "val": 3 * 10**8, "test": 6 * 10**8}
_CEILING = Material("plain", (1.0, 1.0, 0.98), 2.0)
_CORNERS = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)])


@dataclass(frozen=True, slots=True)
class RoomFrame(Frame):
    seed: int
    version: int = VERSION

    def read(self) -> Sample:
        return render_room(self.seed)


def synthetic_rooms(name: str = "synthetic") -> DataSet:
    """`synthetic`, or `synthetic:N` for N training frames. No room is in two splits."""
    count = name.partition(":")[2] or str(TRAINING_FRAMES)
    if not count.isdecimal() or not 1 <= int(count) <= 10**7:
        raise UserError(f"In '{name}', the number of frames must be from 1 to 10,000,000.")
    train = int(count)
    counts = {
        "train": train,
        "val": np.clip(train // 10, 4, 500),
        "test": np.clip(train // 5, 4, 500),
    }
    splits = {
        split: [
            RoomFrame(f"{split}/{at:05d}", f"{split}-{at // VIEWS_PER_ROOM}", first + at)
            for at in range(counts[split])
        ]
        for split, first in _FIRST_SEED.items()
    }
    return DataSet(name, dict(splits), layout="synthetic")


def render_room(seed: int, size: tuple[int, int] = SIZE) -> Sample:
    """One view of a furnished room. Each VIEWS_PER_ROOM seeds in a row show the same room."""
    room = furnish(seed // VIEWS_PER_ROOM)
    random = np.random.default_rng([seed, 1])
    eye, axes = _place_camera(room, random)
    height, width = size
    across = (np.arange(width, dtype=np.float32) + 0.5 - width / 2) / (FOCAL * width)
    down = (np.arange(height, dtype=np.float32)[:, None] + 0.5 - height / 2) / (FOCAL * width)
    # Each ray is one unit long along the optical axis, so the distance along it is the depth.
    rays = np.stack([right * across + (below * down + ahead) for right, below, ahead in axes.T])
    rays[rays == 0] = 1e-9
    depth, surface, facing = _cast(room, eye, axes, rays)
    return Sample(_shade(room, eye, rays, depth, surface, facing, random), depth, FOCAL)


def _place_camera(room: Room, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A standing person's eye, and their right, down and forward directions as rows."""
    extent = np.array(room.size)
    angle = random.uniform(0, 2 * np.pi)
    outwards = np.array([np.sin(angle), 0, np.cos(angle)])
    eye = extent / 2 + outwards * (extent / 2 - 0.95) * random.uniform(0.7, 1)
    eye[1] = random.uniform(1.3, 1.6)
    yaw = angle + np.pi + random.uniform(-0.6, 0.6)
    pitch, roll = random.uniform(0.05, 0.3), random.normal(0, 0.02)
    ahead = np.array([np.sin(yaw) * np.cos(pitch), -np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    right = np.array([-np.cos(yaw), 0, np.sin(yaw)])
    right = np.cos(roll) * right + np.sin(roll) * np.cross(ahead, right)
    return eye.astype(np.float32), np.array([right, np.cross(ahead, right), ahead], np.float32)


def _cast(
    room: Room, eye: np.ndarray, axes: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel: depth, the surface's number (the shell's 4, then solids), its normal."""
    inverse = 1 / rays
    low, high = -eye[:, None, None], (np.array(room.size, np.float32) - eye)[:, None, None]
    exits = np.maximum(low * inverse, high * inverse)
    depth = exits.min(0)
    facing = exits == depth
    surface = np.uint8(2) * facing[2] + facing[1] * (np.uint8(1) + np.uint8(2) * (rays[1] > 0))
    surface = np.minimum(surface, 3)
    normal = np.empty_like(rays)
    balls = []
    bounds = np.array([(solid.low, solid.high) for solid in room.solids], np.float32) - eye
    for number, rows, columns in _windows(bounds, axes, depth.shape):
        near, far = bounds[number, :, :, None, None]
        if room.solids[number].round:
            ray, centre, radius = rays[:, rows, columns], (near + far) / 2, (far - near)[0] / 2
            square, towards = (ray * ray).sum(0), (ray * centre).sum(0)
            inside = towards**2 - square * ((centre**2).sum() - radius**2)
            enter = (towards - np.sqrt(np.abs(inside))) / square
            hit = inside > 0
            balls.append((number + 4, rows, columns, (ray * enter - centre) / radius))
        else:
            one, other = near * inverse[:, rows, columns], far * inverse[:, rows, columns]
            enters = np.minimum(one, other)
            enter = enters.max(0)
            hit = enter <= np.maximum(one, other).min(0)
        hit &= (enter > 0) & (enter < depth[rows, columns])
        np.copyto(depth[rows, columns], enter, where=hit)
        np.copyto(surface[rows, columns], number + 4, where=hit)
        if not room.solids[number].round:
            np.copyto(facing[:, rows, columns], enters == enter, where=hit)
    np.copysign(facing, -rays, out=normal)
    for number, rows, columns, outwards in balls:
        np.copyto(normal[:, rows, columns], outwards, where=surface[rows, columns] == number)
    return depth, surface, normal


def _windows(
    bounds: np.ndarray, axes: np.ndarray, size: tuple[int, ...]
) -> list[tuple[int, slice, slice]]:
    """The part of the picture that each visible solid can cover; casting only there saves 90%."""
    corners = bounds[:, _CORNERS, [0, 1, 2]] @ axes.T  # (solids, 8, right/down/ahead)
    limit = np.array(size[::-1])
    pixels = corners[..., :2] / np.maximum(corners[..., 2:], 1e-4) * FOCAL * size[1] + limit / 2
    first = np.floor(pixels.min(1)).clip(0, limit).astype(int)
    last = np.ceil(pixels.max(1)).clip(0, limit).astype(int)
    visible = (last > first).all(1) & (corners[..., 2].max(1) > 0)
    return [
        (number, slice(first[number, 1], last[number, 1]), slice(first[number, 0], last[number, 0]))
        for number in np.flatnonzero(visible).tolist()
    ]


def _shade(
    room: Room,
    eye: np.ndarray,
    rays: np.ndarray,
    depth: np.ndarray,
    surface: np.ndarray,
    normal: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    shell = [Solid((0, 0, 0), room.size, material) for material in (*room.shell, _CEILING)]
    solids = shell + room.solids
    points = rays * depth + eye[:, None, None]
    lamp = np.array(room.solids[-1].low, np.float32) + np.array([0.18, -0.45, 0.18], np.float32)
    to_lamp = lamp[:, None, None] - points
    square = np.einsum("ihw,ihw->hw", to_lamp, to_lamp)
    lit = np.einsum("ihw,ihw->hw", to_lamp, normal).clip(0) / (
        np.sqrt(square) * (1 + 0.09 * square)
    )
    light = 0.58 + 0.52 * lit + 0.06 * normal[0] + 0.07 * np.abs(normal[1])
    light *= 1 - _floor_shadow(room, points) * (1 - points[1] * 4).clip(0)
    # Creases and the wall behind an object are farther than their surroundings, and darker.
    recess = depth * cv2.blur(1 / depth, (depth.shape[1] // 32 * 2 + 1,) * 2) - 1
    light *= 1 - np.minimum(5 * recess.clip(0), 0.12)
    light = np.maximum(light, _per_pixel(surface, [1.05 * s.material.glows for s in solids]))
    tint = random.uniform(0.92, 1.12) * random.uniform(0.96, 1.04, 3)
    colours = np.zeros((256, 4), np.uint8)
    colours[: len(solids), :3] = np.array([s.material.colour for s in solids]) * tint * 200
    paint = colours.view(np.uint32)[:, 0].take(surface)[..., None].view(np.uint8)
    brightness = cv2.cvtColor(cv2.convertScaleAbs(light, alpha=200), cv2.COLOR_GRAY2RGBA)
    albedo = cv2.multiply(_textures(solids, points, surface, normal), paint, scale=1 / 255)
    rgb = cv2.cvtColor(cv2.multiply(albedo, brightness, scale=255 / 200**2), cv2.COLOR_RGBA2RGB)
    return cv2.GaussianBlur(rgb, (3, 3), 0.55)


def _textures(
    solids: list[Solid], points: np.ndarray, surface: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    atlas, first_column = texture_atlas()
    low, high = np.array([s.low for s in solids]), np.array([s.high for s in solids])
    tiles = np.array([[s.material.tile] for s in solids])
    period = np.where(tiles > 0, tiles, high - low)
    x, y, z = (
        (points[axis] - _per_pixel(surface, low[:, axis])) / _per_pixel(surface, period[:, axis])
        for axis in range(3)
    )
    u, v = np.where(np.abs(normal[0]) > 0.7, z, x), np.where(np.abs(normal[1]) > 0.7, z, y)
    columns = _per_pixel(surface, [first_column[s.material.texture] + 1 for s in solids])
    columns += (u - np.floor(u)) * (SIDE - 3)
    return cv2.remap(atlas, columns, (v - np.floor(v)) * (SIDE - 1), cv2.INTER_LINEAR)


def _floor_shadow(room: Room, points: np.ndarray) -> np.ndarray:
    per_metre = 16
    plan = np.zeros((int(room.size[2] * per_metre), int(room.size[0] * per_metre)), np.float32)
    for solid in room.solids:
        if solid.low[1] < 1 and solid.high[1] > 0.11:
            x0, _, z0, x1, _, z1 = (round(at * per_metre) for at in (*solid.low, *solid.high))
            plan[z0:z1, x0:x1] = 0.5
    soft = cv2.GaussianBlur(plan, (0, 0), 1.5)
    columns, rows = points[0] * per_metre - 0.5, points[2] * per_metre - 0.5
    return cv2.remap(soft, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _per_pixel(surface: np.ndarray, values: np.ndarray | list) -> np.ndarray:
    table = np.zeros(256, np.float32)
    table[: len(values)] = values
    return cv2.LUT(surface, table)
