"""What a model has learnt from, by content. It holds no name, path or viewable picture."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from distill_depth.data.fingerprints import fingerprints
from distill_depth.data.frames import Frame
from distill_depth.data.likeness import LENGTH, SAME_PICTURE, SAME_PLACE, closest
from distill_depth.errors import UserError

ROLES = {
    "trained": "The model trained on",
    "teacher": "Its teacher learnt from",
    "init": "Its starting weights learnt from",
    "validated": "Its weights were chosen on",
}


def remember(
    frames: Mapping[str, Sequence[Frame]], inherited: Mapping[str, bytes], kept: bytes = b""
) -> bytes:
    """Each picture's role and signature, for `ModelCard.memory`. Both mappings go by role.

    The pictures of the memory `kept` keep theirs.
    """
    order = list(ROLES)
    parts = [(order.index(role), fingerprints(each).signatures) for role, each in frames.items()]
    for role, memory in inherited.items():
        rows = _rows(memory)
        parts.append((order.index(role), rows[rows[:, 0] != order.index("validated"), 1:]))
    rows = _rows(kept)
    parts += [(role, rows[rows[:, 0] == role, 1:]) for role in range(len(order))]
    # A picture keeps the first of its roles.
    roles = {
        row.tobytes(): role
        for role, rows in sorted(parts, key=lambda part: -part[0])
        for row in rows
    }
    return zlib.compress(b"".join(bytes([role]) + row for row, role in roles.items()))


def recall(memory: bytes, signatures: np.ndarray) -> list[str | None]:
    """For each picture, the role of a copy of it; "nearby" for another view of one; or None."""
    rows = _rows(memory)
    likeness, at = closest(signatures, rows[:, 1:])
    found = [list(ROLES)[rows[row, 0]] if len(rows) else None for row in at]
    return [
        role
        if alike >= SAME_PICTURE
        else "nearby"
        if alike >= SAME_PLACE and role != "validated"
        else None
        for role, alike in zip(found, likeness, strict=True)
    ]


def _rows(memory: bytes) -> np.ndarray:
    try:
        # Signatures pack to about a third, so more than this is no model's memory.
        content = zlib.decompressobj().decompress(memory, 50 * len(memory) + 10**6)
        rows = np.frombuffer(content, np.int8).reshape(-1, 1 + LENGTH)
    except (zlib.error, ValueError) as error:
        raise UserError(
            f"The model's record of its training pictures is damaged: {error}"
        ) from None
    return rows[(rows[:, 0] >= 0) & (rows[:, 0] < len(ROLES))]
