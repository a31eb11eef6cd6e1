"""Random furnished rooms of boxes and balls, in metres from one corner, with y up."""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Point = tuple[float, float, float]
Put = Callable[[Point, Point, "Material"], None]


class Material(NamedTuple):
    texture: str
    colour: Point
    tile: float = 0.0
    """Metres after which the texture repeats; 0 stretches it once over each face."""
    glows: bool = False


class Solid(NamedTuple):
    low: Point
    high: Point
    material: Material
    round: bool = False


@dataclass
class Room:
    size: Point
    shell: tuple[Material, Material, Material]
    """Walls across x, floor, walls across z."""
    solids: list[Solid] = field(default_factory=list)


def furnish(seed: int) -> Room:
    random = np.random.default_rng([seed, 0])
    size = (random.uniform(3.6, 6.5), random.uniform(2.5, 2.9), random.uniform(4.0, 8.0))
    floor = [
        Material("planks", _wood(random), 1.6),
        Material("tiles", _colour(random, 0.15, 0.85), 1.6),
        Material("cloth", _colour(random, 0.25, 0.6), 1.2),
    ][random.choice(3, p=[0.55, 0.3, 0.15])]
    paint = Material("plain", _colour(random, 0.14, 0.95), 2.0)
    paper = str(random.choice(["plain", "stripes", "bricks"]))
    room = Room(size, (paint, floor, Material(paper, _colour(random, 0.3, 0.88), 1.2)))
    for wall in range(4):
        length = size[2 * (wall % 2)]
        _against(room, wall, 0)((0, 0, 0), (length, 0.1, 0.02), _WHITE)
        along = random.uniform(0.2, 0.9)
        while along < length - 1.6:
            piece = _PIECES[random.integers(len(_PIECES))]
            along += piece(_against(room, wall, along), random) + random.uniform(0.15, 0.7)
    x, z = size[0] / 2 + random.uniform(-0.3, 0.3), size[2] / 2 + random.uniform(-0.5, 0.5)
    rug = Material("rug", _colour(random, 0.5, 0.75))
    room.solids.append(Solid((x - 0.9, 0, z - 1.1), (x + 0.9, 0.012, z + 1.1), rug))
    _table(_against(room, 0, x - 0.55, z - 0.4), random, random.choice([0.45, 0.75]))
    _chair(_against(room, 0, x - 0.2, z - 0.95), random)
    for height, radius, material in (
        (0.0, random.uniform(0.15, 0.3), Material("plain", _colour(random, 0.7, 0.85), 1.0)),
        (size[1] - 0.36, 0.18, Material("plain", (1.0, 0.97, 0.85), 1.0, glows=True)),
    ):
        a, b = (x, z) if material.glows else (x + random.choice([-1, 1]), z + random.uniform(-1, 1))
        corners = (a - radius, height, b - radius), (a + radius, height + 2 * radius, b + radius)
        room.solids.append(Solid(*corners, material, round=True))
    return room


_WHITE = Material("plain", (0.95, 0.95, 0.93), 2.0)


def _against(room: Room, wall: int, start: float, gap: float = 0.0) -> Put:
    """Adds boxes given as (along the wall, up, out from the wall)."""

    def place(point: Point) -> Point:
        along, out = point[0] + start, point[2] + gap
        if wall > 1:
            out = room.size[2 - 2 * (wall % 2)] - out
        return (out, point[1], along) if wall % 2 else (along, point[1], out)

    def put(low: Point, high: Point, material: Material) -> None:
        (x0, y0, z0), (x1, y1, z1) = place(low), place(high)
        corners = (min(x0, x1), y0, min(z0, z1)), (max(x0, x1), y1, max(z0, z1))
        room.solids.append(Solid(*corners, material))

    return put


def _colour(random: np.random.Generator, saturation: float, value: float) -> Point:
    shade = random.uniform(0.8, 1.0)
    return colorsys.hsv_to_rgb(random.random(), saturation * random.uniform(0.5, 1), value * shade)


def _wood(random: np.random.Generator) -> Point:
    return colorsys.hsv_to_rgb(*random.uniform((0.06, 0.35, 0.45), (0.1, 0.62, 0.88)))


def _hanging(put: Put, random: np.random.Generator, width: float) -> None:
    """A window or a painting above a low piece of furniture, or bare wall."""
    choice = random.random()
    if choice < 0.35:
        put((0.1, 1.05, 0), (width - 0.1, 2.2, 0.04), Material("window", (1, 1, 1), glows=True))
    elif choice < 0.85:
        half, art = random.uniform(0.3, 0.45), Material(f"art{random.integers(3)}", (1, 1, 1))
        put((width / 2 - half, 1.3, 0), (width / 2 + half, 1.9, 0.04), art)


def _sofa(put: Put, random: np.random.Generator) -> float:
    width, cloth = random.uniform(1.5, 2.1), Material("cloth", _colour(random, 0.65, 0.75), 0.8)
    put((0.18, 0.05, 0.25), (width - 0.18, 0.44, 0.88), cloth)
    put((0, 0.05, 0.03), (width, 0.88, 0.25), cloth)
    for left in (0, width - 0.18):
        put((left, 0.05, 0.25), (left + 0.18, 0.62, 0.85), cloth)
    put((0.25, 0.44, 0.25), (0.65, 0.78, 0.38), Material("stripes", _colour(random, 0.6, 1), 0.5))
    _hanging(put, random, width)
    return width


def _cabinet(put: Put, random: np.random.Generator) -> float:
    width, height = random.uniform(0.9, 1.4), random.uniform(0.5, 0.9)
    put((0, 0, 0.02), (width, height, 0.48), Material("drawers", _wood(random)))
    if random.random() < 0.5:
        screen = Material("plain", (0.07, 0.08, 0.1), 2.0)
        put((0.08, height + 0.05, 0.2), (width - 0.08, height + 0.6, 0.25), screen)
    else:
        _hanging(put, random, width)
    return width


def _shelves(put: Put, random: np.random.Generator) -> float:
    width, height = random.uniform(0.8, 1.1), random.uniform(1.7, 2.1)
    put((0, 0, 0.02), (width, height, 0.34), Material("plain", _wood(random), 1.0))
    put((0.04, 0.08, 0.3), (width - 0.04, height - 0.04, 0.345), Material("books", (1, 1, 1)))
    return width


def _door(put: Put, random: np.random.Generator) -> float:
    put((0, 0, 0), (1.0, 2.1, 0.03), _WHITE)
    put((0.07, 0, 0), (0.93, 2.03, 0.045), Material("door", _wood(random)))
    return 1.0


def _table(put: Put, random: np.random.Generator, height: float) -> float:
    width, wood = random.uniform(1.0, 1.4), Material("plain", _wood(random), 0.7)
    put((0, height - 0.05, 0.03), (width, height, 0.75), wood)
    for along in (0.04, width - 0.1):
        for out in (0.07, 0.65):
            put((along, 0, out), (along + 0.06, height - 0.05, out + 0.06), wood)
    along, box = random.uniform(0.1, 0.7), Material("plain", _colour(random, 0.8, 0.9), 1.0)
    put((along, height, 0.25), (along + 0.22, height + random.uniform(0.04, 0.3), 0.5), box)
    return width


def _desk(put: Put, random: np.random.Generator) -> float:
    width = _table(put, random, 0.75)
    _hanging(put, random, width)
    return width


def _chair(put: Put, random: np.random.Generator) -> None:
    paint = Material("plain", _colour(random, 0.6, 0.8), 1.0)
    put((0, 0.42, 0), (0.44, 0.47, 0.44), paint)
    put((0, 0.47, 0), (0.44, 0.9, 0.05), paint)
    for along in (0, 0.4):
        for out in (0, 0.4):
            put((along, 0, out), (along + 0.04, 0.42, out + 0.04), paint)


_PIECES = (_sofa, _sofa, _cabinet, _cabinet, _shelves, _door, _desk)
