"""Training teachers, students and adapted models."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, Unpack

from distill_depth.config.recipes import Overrides, RecipeSource, load_recipe
from distill_depth.config.schema import BUDGETS, Recipe
from distill_depth.data.checks.preflight import check_readable, preflight
from distill_depth.data.coverage import unmeasured_distances
from distill_depth.data.frames import GAP, DataSet
from distill_depth.data.opening import NoPairs, open_as_stored, split_for_training
from distill_depth.data.unlabelled import find_unlabelled
from distill_depth.distill.adapt import plan_camera_adaptation, plan_code_adaptation
from distill_depth.distill.base import on_base
from distill_depth.distill.student import plan_student
from distill_depth.distill.teacher import plan_teacher
from distill_depth.errors import UserError, unknown_name
from distill_depth.evaluation.protocols import PROTOCOLS
from distill_depth.evaluation.scoring import protocol_name
from distill_depth.inference.loading import Model, load
from distill_depth.inference.predictor import Predictor
from distill_depth.io.folders import PathLike, as_paths
from distill_depth.models.base import BASE
from distill_depth.models.checkpoint import Checkpoint, load_checkpoint, weights_digest
from distill_depth.models.published import load_published
from distill_depth.runs import Record, Run
from distill_depth.training.distributed import Cluster
from distill_depth.training.launch import launch
from distill_depth.training.plan import Clock, RunContext, plan_supervised
from distill_depth.training.seeding import own_generators
from distill_depth.training.task import check_terms
from distill_depth.workflows.migration import resume_as_begun

# A control's steps take no longer than its student's, so this leaves it enough.
_STUDENT_TIME_SHARE = 0.5


class Options(TypedDict, total=False):
    """What every training function takes besides its own arguments."""

    recipe: RecipeSource | None
    """A shipped recipe's name, a YAML file or a `Recipe`."""
    overrides: Overrides
    """Changes to the recipe: `["batch_size=16"]` or `{"batch_size": 16}`."""
    steps: int | None
    epochs: float | None
    minutes: float | None
    at_most: float | None
    """Minutes within which a run of `steps` or `epochs` must end, with fewer steps if need be."""
    seed: int | None
    init: PathLike | None
    """A run or checkpoint to start from. With no recipe, it also sets the architecture."""
    resume: bool
    device: str | None
    depth_scale: float | None
    started: float | None
    """The `time.monotonic()` from which `minutes` counts, if not the call's."""


@own_generators()
def train_teacher(
    data: Any, out: PathLike, *, base: str | None = None, **options: Unpack[Options]
) -> Run:
    """Train a teacher on RGB-D frames, by default one for dense, sparse or no depth.

    `base` is `hf:NAME_OR_FOLDER`: a published depth model, to which the frames teach their metres.
    """
    base = None if base == "none" else base
    if base is not None and not base.startswith("hf:"):
        raise UserError(f"--base is hf:NAME, hf:FOLDER or none, not '{base}'.")
    if base is not None and options.get("init") is not None:
        raise UserError("A teacher starts from --base or from --init, not from both.")
    context, recipe, init = _begin(out, "teacher-base" if base else "teacher", options)
    if recipe.model.encoder == BASE and not (base or init):
        raise UserError("This recipe is for a published model. Name one with --base hf:NAME.")
    context, dataset = _open(context, data, options)
    if base is None:
        return launch(context, "teacher", plan_teacher, recipe, dataset, init)
    published = load_published(base.removeprefix("hf:"))
    recipe = recipe.but(model=on_base(recipe.model, published))
    return launch(context, "teacher", plan_teacher, recipe, dataset, init, published)


@own_generators()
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
    paths = as_paths(unlabelled)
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
    context, recipe, init = _begin(out, "small", options, with_hints=True)
    context, measured = (context, None) if data is None else _open(context, data, options)
    if teacher is None:
        return launch(context, "plain", plan_supervised, recipe, measured, init)
    place = context.run.path.resolve()
    control = context._replace(run=Run(place.with_name(f"{place.name}-control")), clock=Clock(None))
    if with_control:
        control.run.check_free(context.resume)
    context, loaded = _with_teacher(context, teacher)
    share = _STUDENT_TIME_SHARE if with_control else 1
    run = launch(
        context, "student", plan_student, recipe, measured, init, loaded, paths, share=share
    )
    if with_control:
        same = load_recipe(run.recipe, {"steps": run.record["steps"]})
        control = control._replace(facts=control.facts | {"control_of": f"../{place.name}"})
        launch(control, "plain", plan_supervised, same, measured, init)
        if context.cluster.leads:
            run.update(control=f"../{place.name}-control")
    return run


@own_generators()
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
    context, recipe, _ = _begin(out, "adapt" if new_images is None else "adapt-camera", options)
    context, loaded = _with_teacher(context, teacher)
    views: Any
    try:
        context, views = _open(context, data, options)
    except NoPairs:
        if new_images is None:
            raise
        views = find_unlabelled([Path(data)]).frames
    if new_images is None:
        return launch(context, "adapted", plan_code_adaptation, recipe, views, loaded)
    return launch(context, "adapted", plan_camera_adaptation, recipe, views, loaded, new_images)


def _with_teacher(context: RunContext, model: Model) -> tuple[RunContext, Predictor]:
    teacher = load(model, str(context.cluster.device), teaching=True)
    facts = context.facts | {"teacher": teacher.name, "teacher_digest": teacher.identity}
    return context._replace(
        facts=facts, inherited=context.inherited | {"teacher": teacher.card.memory}
    ), teacher


def _begin(
    out: PathLike, default_recipe: str, options: Options, with_hints: bool = False
) -> tuple[RunContext, Recipe, Checkpoint | None]:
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
        stored = run.recipe  # the default recipe may have changed since
        # In a recipe for `adapt`, `model` is the new encoder, where a run stores its whole network.
        recipe = stored.but(model=recipe.model) if default_recipe == "adapt" else stored
    elif chosen is None and init is not None:
        recipe = recipe.but(model=init.network.config)
    recipe = load_recipe(load_recipe(recipe, options.get("overrides", ())), flags)
    check_terms(recipe, with_hints)
    cluster, resume = Cluster(options.get("device")), options.get("resume", False)
    if cluster.size == 1:
        run.check_free(resume)
    facts = (
        Record(init=str(start), init_digest=weights_digest(init.network, init.card))
        if init
        else Record()
    )
    return (
        RunContext(
            run,
            cluster,
            Clock(recipe.minutes or options.get("at_most"), clock_started),
            resume,
            facts,
            {"init": init.card.memory} if init else {},
        ),
        recipe,
        init,
    )


def _open(context: RunContext, data: Any, options: Options) -> tuple[RunContext, DataSet]:
    stored = open_as_stored(data, options.get("depth_scale"))
    PROTOCOLS[protocol_name(stored)]  # a misspelt one must not wait for the first validation
    preflight(stored)
    context, dataset = resume_as_begun(context, stored) or (context, split_for_training(stored))
    if not dataset.splits.get("val"):
        raise UserError(f"{dataset.name} has one frame. Training and validation need one each.")
    check_readable(dataset.split("val"))
    if gap := len(dataset.splits.get(GAP, ())):
        context.cluster.say(
            f"{gap} frames are set aside, so that validation is on no copy of a training frame."
        )
    if dataset.same_recording:
        context.cluster.say(
            "Validation frames come from the training recording, so their score flatters and "
            "chooses no weights. Score on another recording, as `test`."
        )
    if dataset.splits.get("test") and not (dataset.live or dataset.relative):
        with suppress(UserError):  # a bad test frame is for `evaluate` to report
            if gaps := unmeasured_distances(dataset.split("train"), dataset.split("test")):
                context.cluster.say(gaps)
    return context, dataset
