"""Training teachers, students and adapted models."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from distill_depth.config.recipes import Overrides, RecipeSource, load_recipe
from distill_depth.config.schema import BUDGETS, Recipe
from distill_depth.data.checks.preflight import preflight
from distill_depth.data.frames import DataSet
from distill_depth.data.opening import NoPairs, open_data
from distill_depth.data.synthetic.rooms import render_room
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.distill.adapt import plan_camera_adaptation, plan_code_adaptation
from distill_depth.distill.student import plan_student
from distill_depth.distill.teacher import Teacher, plan_supervised
from distill_depth.errors import UserError, unknown_name
from distill_depth.evaluation.comparison import compare
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.evaluation.scoring import protocol_name
from distill_depth.inference.loading import Model
from distill_depth.io.folders import PathLike
from distill_depth.io.pictures import write_picture
from distill_depth.models.checkpoint import Checkpoint, load_checkpoint
from distill_depth.progress import counting, say
from distill_depth.runs import CONFIG, Run
from distill_depth.training.distributed import Cluster
from distill_depth.training.launch import launch
from distill_depth.training.plan import Clock, Setting, init_facts
from distill_depth.training.task import check_terms

# A control takes a little less time than its student, so this leaves it enough.
_STUDENT_TIME_SHARE = 0.48


class Options(TypedDict, total=False):
    """What every training function takes besides its own arguments."""

    recipe: RecipeSource | None
    """A shipped recipe's name, a YAML file or a `Recipe`."""
    overrides: Overrides
    """Changes to the recipe: `["batch_size=16"]` or `{"batch_size": 16}`."""
    steps: int | None
    epochs: float | None
    minutes: float | None
    seed: int | None
    init: PathLike | None
    """A run or checkpoint to start from. With no recipe, it also sets the architecture."""
    resume: bool
    device: str | None
    depth_scale: float | None
    started: float | None
    """The `time.monotonic()` from which `minutes` counts, if not the call's."""


def train_teacher(data: Any, out: PathLike, **options: Unpack[Options]) -> Run:
    """Train a teacher on RGB-D frames, by default one for dense, sparse or no depth."""
    setting, recipe, init = _begin(out, "teacher", options)
    dataset = _open(data, options)
    facts = init_facts(init, options.get("init"))
    plan = partial(plan_supervised, setting, "teacher", recipe, dataset, init, **facts)
    launch(setting, plan, options.get("resume", False))
    return setting.run


def train_student(
    data: Any = None,
    out: PathLike | None = None,
    *,
    teacher: Model | None = None,
    unlabelled: PathLike | Sequence[PathLike] = (),
    with_control: bool = False,
    **options: Unpack[Options],
) -> Run:
    """Train a student of `teacher`, or with none, the plain model.

    `with_control` also trains the same network with no teacher, into `<out>-control`.
    """
    paths = [unlabelled] if isinstance(unlabelled, str | os.PathLike) else list(unlabelled)
    if out is None:
        raise UserError("Give `out`, the folder for the run.")
    if teacher is None and (paths or with_control):
        raise UserError(f"{'--unlabelled' if paths else '--with-control'} needs a --teacher.")
    if data is None and (with_control or not paths):
        raise UserError(
            "A control needs --data."
            if with_control
            else "Give --data, or a --teacher and --unlabelled pictures."
        )
    setting, recipe, init = _begin(out, "small", options, with_hints=True)
    run, resume = setting.run, options.get("resume", False)
    facts = init_facts(init, options.get("init"))
    if teacher is None:
        dataset = _open(data, options)
        launch(
            setting,
            partial(plan_supervised, setting, "plain", recipe, dataset, init, **facts),
            resume,
        )
        return run

    name = run.path.resolve().name
    control = Run(run.path.resolve().with_name(f"{name}-control"))
    if with_control:
        control.check_free(resume)
    loaded = Teacher(teacher, setting.cluster.device)
    measured = None if data is None else _open(data, options)
    plan = partial(plan_student, setting, recipe, measured, loaded, paths, init, **facts)
    launch(setting, plan, resume, _STUDENT_TIME_SHARE if with_control else 1)
    if with_control and measured is not None:
        same = load_recipe(run.path / CONFIG, {"steps": run.record["steps"]})
        own = setting._replace(run=control, clock=Clock(None))
        facts["control_of"] = f"../{name}"
        launch(own, partial(plan_supervised, own, "plain", same, measured, init, **facts), resume)
        if setting.cluster.leads:
            run.update(control=f"../{name}-control")
    return run


def adapt(
    teacher: Model,
    data: Any,
    out: PathLike,
    *,
    new_images: PathLike | None = None,
    **options: Unpack[Options],
) -> Run:
    """Give a model's frozen decoder a new encoder.

    Without `new_images`, a colour encoder replaces the teacher's depth encoder. With it, the
    colour encoder learns another camera's pictures of the views in `data`, which then may be a
    plain folder of pictures.
    """
    if options.get("init") is not None:
        raise UserError("adapt starts from --teacher, so it takes no --init.")
    setting, recipe, _ = _begin(out, "adapt" if new_images is None else "adapt-camera", options)
    loaded = Teacher(teacher, setting.cluster.device)
    if new_images is None:
        plan = partial(plan_code_adaptation, setting, recipe, _open(data, options), loaded)
    else:
        try:
            views: Any = _open(data, options)
        except NoPairs:
            views = find_unlabelled([Path(data)]).frames
        plan = partial(plan_camera_adaptation, setting, recipe, views, loaded, new_images)
    launch(setting, plan, options.get("resume", False))
    return setting.run


def _begin(
    out: PathLike, default_recipe: str, options: Options, with_hints: bool = False
) -> tuple[Setting, Recipe, Checkpoint | None]:
    """Check all that can be checked before the data is read."""
    clock_started = Clock(None, options.get("started")).started
    for name in options.keys() - Options.__annotations__.keys():
        raise unknown_name("argument", name, Options.__annotations__)
    given: Mapping[str, Any] = options
    flags = {name: given[name] for name in (*BUDGETS, "seed") if given.get(name) is not None}
    if len(flags.keys() & BUDGETS) > 1:
        raise UserError("Give only one of --steps, --epochs and --minutes.")
    init = None if (start := options.get("init")) is None else load_checkpoint(start)
    run, chosen = Run(out), options.get("recipe")
    recipe = load_recipe(chosen or default_recipe)
    if chosen is None and options.get("resume") and run.has_weights:
        stored = load_recipe(run.path / CONFIG)  # the default recipe may have changed since
        # In a recipe for `adapt`, `model` is the new encoder, where a run stores its whole network.
        recipe = stored.but(model=recipe.model) if default_recipe == "adapt" else stored
    elif chosen is None and init is not None:
        recipe = recipe.but(model=init.network.config)
    recipe = load_recipe(load_recipe(recipe, options.get("overrides", ())), flags)
    check_terms(recipe, with_hints)
    cluster = Cluster(options.get("device"))
    if cluster.size == 1:
        run.check_free(options.get("resume", False))
    return (
        Setting(run, cluster, Clock(recipe.minutes, clock_started), recipe.tracking),
        recipe,
        init,
    )


def _open(data: Any, options: Options) -> DataSet:
    dataset = open_data(data, options.get("depth_scale"))
    PROTOCOLS[protocol_name(dataset)]  # a misspelt one must not wait for the first validation
    preflight(dataset)
    return dataset


TEACHER_FRAMES, STUDENT_FRAMES, PLAIN_PICTURES = 600, 45, 600
# Far from the seeds of the data set's own rooms.
_FIRST_PLAIN_ROOM = 9 * 10**8


def demo(out: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Train a teacher, a student and its control, and compare them on held-out rooms.

    Returns the `comparison`, and the paths of its `report` and of the runs' `pictures`.
    """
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
    student = train_student(
        few, folder / "student", teacher=teacher, unlabelled=plain, with_control=True, recipe="demo"
    )
    report = folder / "report.html"
    return {
        "comparison": compare([teacher, student], rooms, out=report),
        "report": report,
        "pictures": sorted(folder.glob("*/sheet.jpg")),
    }
