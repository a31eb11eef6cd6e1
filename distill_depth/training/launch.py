"""Running a plan in its folder, with errors that say what to do."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from distill_depth.config.schema import Recipe
from distill_depth.errors import UserError
from distill_depth.models.checkpoint import read_notes
from distill_depth.runs import LAST, Run, RunKind
from distill_depth.training.loop import Trainer
from distill_depth.training.plan import Plan, RunContext
from distill_depth.training.tracking import Tracker


def launch(
    context: RunContext,
    kind: RunKind,
    planner: Callable[..., Plan],
    recipe: Recipe,
    *inputs: Any,
    share: float = 1.0,
) -> Run:
    """Plan and train. Of a time budget, the loop gets `share` of what is left after caching."""
    run, cluster, clock, resume, facts, _ = context
    with ExitStack() as stack:
        refusal = None
        try:
            if cluster.leads:
                stack.enter_context(run.claimed(resume))
        except UserError as error:
            refusal = error
        cluster.refuse_together(refusal)
        resuming = (run.path / LAST).exists()
        if resuming:
            progress = read_notes(run.path / LAST)["progress"]
            clock.resume(progress["seconds"], progress["left"])
        tracker, status = Tracker(run.path, cluster.leads and recipe.tracking), "FAILED"
        try:
            plan = planner(context._replace(facts=facts | {"kind": kind}), recipe, *inputs)
            if not resuming:
                clock.end = clock.deadline(share)
            if run.record.get("finished"):
                cluster.say(f"{run} has finished already.")
            else:
                Trainer(plan, context, tracker).train()
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        except (RuntimeError, MemoryError) as error:
            exhausted = isinstance(error, torch.OutOfMemoryError | MemoryError)
            if exhausted or "allocate memory" in str(error) or "out of memory" in str(error):
                raise UserError(
                    f"Out of memory on {cluster.device}. Lower batch_size (raise accumulate to "
                    "keep the effective batch), or lower model.size."
                ) from error
            raise
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise UserError(
                    f"The disk under {run} is full. Earlier checkpoints are whole: free some "
                    "space, then continue with --resume."
                ) from error
            raise
        finally:
            tracker.close(status)
    return run
