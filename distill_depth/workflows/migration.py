"""Resuming a run that was begun in run folder format 1."""

from dataclasses import replace

from distill_depth.data.frames import DataSet
from distill_depth.errors import UserError
from distill_depth.models.checkpoint import load_checkpoint
from distill_depth.runs import Record
from distill_depth.training.plan import RunContext


def resume_as_begun(context: RunContext, stored: DataSet) -> tuple[RunContext, DataSet] | None:
    """The run's own split, from the names in its checkpoint; None for a run of a later format."""
    run = context.run
    record = run.record if context.resume and run.has_weights else Record()
    if record.get("format") != 1 and "trained_names" not in record:
        return None
    names = record.get("trained_names") or load_checkpoint(run).frames
    trained, frames = set(names), stored.split("train")
    train = [frame for frame in frames if frame.name in trained]
    if len(train) < len(trained) and record["kind"] != "adapted":
        raise UserError(f"Cannot resume {run.path}: the data is not the same.")
    val = [*stored.splits.get("val", ())]
    val += [frame for frame in frames if frame.name not in trained]
    kept = Record(trained_names=names, split=record["split"])
    return context._replace(facts=context.facts | kept), replace(
        stored, splits={**stored.splits, "train": train, "val": val}
    )
