"""`fit` in miniature, on synthetic rooms and with nothing to download."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from distill_depth.data.opening import open_data
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.errors import UserError
from distill_depth.io.folders import PathLike
from distill_depth.io.pictures import write_picture
from distill_depth.progress import counting, say
from distill_depth.workflows.fit import distil
from distill_depth.workflows.train import train_teacher

TEACHER_FRAMES, STUDENT_FRAMES, PLAIN_PICTURES = 600, 45, 600
# Far from the seeds of the data set's own rooms.
_FIRST_PLAIN_ROOM = 9 * 10**8


def demo(out: PathLike | None = None) -> dict[str, Any]:
    """Train a teacher, a student and its control on rendered rooms. Returns what `fit` does."""
    names = (Path("runs", f"demo-{n}" if n > 1 else "demo") for n in itertools.count(1))
    folder = Path(out).expanduser() if out else next(name for name in names if not name.exists())
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Choose a new --out.")
    say(
        f"A real teacher starts from DINOv2. This one downloads nothing, and sees {TEACHER_FRAMES} "
        f"frames with depth instead. The student has {STUDENT_FRAMES} of them, the teacher and "
        f"{PLAIN_PICTURES} plain pictures. The control has only the {STUDENT_FRAMES}."
    )
    rooms = open_data(f"synthetic:{TEACHER_FRAMES}")
    teacher = train_teacher(rooms, folder / "teacher", recipe="demo-teacher")

    plain = folder / "plain-pictures"
    plain.mkdir()
    with counting("Rendering plain pictures", PLAIN_PICTURES) as advance:
        for number in range(PLAIN_PICTURES):
            picture = render_room(_FIRST_PLAIN_ROOM + number, (96, 128)).rgb
            write_picture(plain / f"{number:04d}.jpg", picture)
            advance(1)
    few = replace(rooms, splits=rooms.splits | {"train": rooms.split("train")[:STUDENT_FRAMES]})
    return distil(folder, few, teacher, [plain], {"recipe": "demo"})
