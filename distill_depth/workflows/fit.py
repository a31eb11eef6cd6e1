"""The whole way in one call: from a recording to an exported student, and the teacher's gain."""

import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Unpack

from distill_depth.config.recipes import load_recipe
from distill_depth.data.checks.full import check_data
from distill_depth.data.opening import open_as_stored
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.errors import UserError
from distill_depth.evaluation import tables
from distill_depth.evaluation.comparison import compare
from distill_depth.exporting.export import export
from distill_depth.io.folders import PathLike, as_paths
from distill_depth.io.outputs import claim_folder, write_file
from distill_depth.models.hardware import pick_device
from distill_depth.process import place
from distill_depth.progress import say
from distill_depth.runs import Run
from distill_depth.workflows.train import Options, train_student, train_teacher

BASE, RECIPE = "hf:Intel/zoedepth-nyu-kitti", "recording"
CPU_MINUTES, GPU_MINUTES = 60, 10
RECORD = "fit.json"
# Shares of the budget. A teacher with a base has little to learn, and mostly ends sooner.
_TEACHER_SHARE, _OWN_TEACHER_SHARE = 0.1, 0.25
_CLOSING_SHARE, _CLOSING_MINUTES = 0.01, 0.6


def fit(
    data: Any,
    out: PathLike,
    *,
    unlabelled: PathLike | Sequence[PathLike] = (),
    base: str | None = None,
    teacher_recipe: str | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Check the data, train a teacher, a student and its control, then compare and export.

    `base` is `hf:NAME` or "none", by default ZoeDepth. `minutes` is for all of it, and the other
    options are the student's. Returns what `distil` does.
    """
    started = options.get("started") or time.monotonic()
    folder, base, plain = Path(out).expanduser(), base or BASE, as_paths(unlabelled)
    if place().processes > 1:
        raise UserError("fit runs in one process. Under a launcher, run its stages one by one.")
    on_cpu = pick_device(options.get("device")).type == "cpu"
    minutes = options.get("minutes")
    minutes = (CPU_MINUTES if on_cpu else GPU_MINUTES) if minutes is None else minutes
    if not minutes > 0:
        raise UserError(f"--minutes must be above 0, not {minutes}.")
    load_recipe(options.get("recipe") or RECIPE, options.get("overrides", ()))
    settings = claim_folder(folder, RECORD, {"--base": base, "--minutes": minutes})
    if any(folder.glob("*/*.safetensors")) and not options.get("resume"):
        raise UserError(f"{folder} already holds a run. Continue it with --resume.")

    teacher = Run(folder / "teacher")
    if not teacher.record.get("finished"):
        _stage(1, "checking the data")
        stored = open_as_stored(data, options.get("depth_scale"))
        for problem in check_data(stored)["problems"][:20] if not stored.live else ():
            say(f"Warning: {problem}")
        find_unlabelled(plain)
        write_file(folder / RECORD, json.dumps(settings))
        _stage(2, "the teacher")
        train_teacher(
            stored,
            teacher,
            base=base,
            recipe=teacher_recipe,
            at_most=minutes * (_OWN_TEACHER_SHARE if base == "none" else _TEACHER_SHARE),
            resume=True,
            device=options.get("device"),
            seed=options.get("seed"),
            started=started,
        )
    if "student" not in settings:  # fixed once, so that a resumed student has the same recipe
        left = minutes * (1 - _CLOSING_SHARE) - _CLOSING_MINUTES - teacher.record["seconds"] / 60
        settings["student"] = round(max(left, minutes / 4), 2)
        write_file(folder / RECORD, json.dumps(settings))
    counted = options.get("steps") or options.get("epochs")
    options |= (
        {"minutes": None, "at_most": settings["student"]}
        if counted
        else {"minutes": settings["student"]}
    )
    # A run that has begun keeps its own recipe, which the shipped one may have left behind.
    has_recipe = options.get("init") or Run(folder / "student").has_weights
    options |= {
        "recipe": options.get("recipe") or (None if has_recipe else RECIPE),
        "started": None,
        "resume": True,
    }
    return distil(folder, data, teacher, plain, options)


def distil(
    folder: Path, data: Any, teacher: Run, unlabelled: Sequence[PathLike], options: Options
) -> dict[str, Any]:
    """What follows the teacher. Returns the `comparison`, the paths of the `student`, its `export`,
    the `report` and the runs' `pictures`, and a `summary` in plain lines."""
    student = Run(folder / "student")
    if not (student.control and student.control.record.get("finished")):
        _stage(3, "the student, and then its control")
        train_student(
            data, student, teacher=teacher, unlabelled=unlabelled, with_control=True, **options
        )
    _stage(4, "the report")
    report, file = folder / "report.html", folder / "student.onnx"
    comparison = compare(
        student,
        data,
        out=report,
        depth_scale=options.get("depth_scale"),
        device=options.get("device"),
    )
    _stage(5, "the export")
    export(student, file)
    return {
        "comparison": comparison,
        "student": student,
        "export": file,
        "report": report,
        "pictures": sorted(folder.glob("*/sheet.jpg")),
        "summary": list(_summary(comparison, student, file, report)),
    }


def _stage(number: int, name: str) -> None:
    say(f"Stage {number} of 5: {name}.")


def _summary(comparison: dict[str, Any], student: Run, file: Path, report: Path) -> Iterator[str]:
    own, control = comparison["runs"]
    yield (
        f"On {own['images']} {own['split']} frames, the student is within 25% of the true depth at "
        f"{own['delta1']:.1%} of the pixels (δ1), with an RMSE of {own['rmse']:.3f} m."
    )
    yield from own["notes"]
    yield from tables.dangers(own)
    yield (
        f"With no teacher, the same network has δ1 {control['delta1']:.1%} and "
        f"{control['rmse']:.3f} m. {comparison['gains'][0]['summary']}"
    )
    yield f"Next, look at {report}, and try: distill-depth predict {file} PICTURES --out depth"
    record = student.record
    if own["split"] != "test":
        yield "For a score to rely on, record another pass, and list it as `test` in dataset.yaml."
    if not record["unlabelled"]:
        yield "A teacher adds most through plain pictures. Give some video with --unlabelled."
    elif (used := record.get("unlabelled_used", 0)) < record["unlabelled"]:
        yield f"There was time to label {used} of {record['unlabelled']} pictures."
    if names := record.get("measure_next"):
        yield f"To improve it, measure depth where these were taken: {', '.join(names)}."
