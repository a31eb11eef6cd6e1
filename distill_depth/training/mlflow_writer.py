"""The process that tracking.py starts: JSON events on standard input go into MLflow."""

import json
import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO

from filelock import FileLock
from mlflow import MlflowClient, MlflowException
from mlflow.entities import Metric, Param

from distill_depth.io.outputs import replacing

DATABASE = "mlflow.db"
RETRY_SECONDS = 30


class MlflowRun:
    """One run folder's MLflow run, which a resumed run continues."""

    def __init__(self, folder: Path) -> None:
        server = os.environ.get("MLFLOW_TRACKING_URI")
        self.client = MlflowClient(server or _local_database(folder.parent))
        id_file = folder / ".mlflow-run"
        try:
            self.run = self.client.get_run(id_file.read_text()).info.run_id
            self.client.update_run(self.run, status="RUNNING")
        except (FileNotFoundError, MlflowException) as error:
            # A server that is merely down must not cost the run its history.
            if isinstance(error, MlflowException) and error.get_http_status_code() >= 500:
                raise
            artifacts = None if server else (folder.parent / "mlflow-artifacts").as_uri()
            run = self.client.create_run(self._experiment(artifacts), run_name=folder.name)
            self.run = run.info.run_id
            id_file.write_text(self.run)

    def write(self, event: dict[str, Any]) -> None:
        match event:
            case {"parameters": parameters}:
                # MLflow refuses a second value, so a resumed run keeps its first ones.
                known = self.client.get_run(self.run).data.params
                named = {_allowed(name): value[:6000] for name, value in parameters.items()}
                new = [Param(name, value) for name, value in named.items() if name not in known]
                self.client.log_batch(self.run, params=new)
            case {"metrics": values, "step": step, "milliseconds": when}:
                metrics = [Metric(_allowed(name), values[name], when, step) for name in values]
                self.client.log_batch(self.run, metrics=metrics)
            case {"artifact": path} if Path(path).exists():
                self.client.log_artifact(self.run, path)
            case {"status": status}:
                self.client.set_terminated(self.run, status)

    def _experiment(self, artifacts: str | None, name: str = "") -> str:
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME", "distill-depth")
        try:
            return str(self.client.create_experiment(name, artifacts))
        except MlflowException:
            if (existing := self.client.get_experiment_by_name(name)) is None:
                raise
            if existing.lifecycle_stage == "deleted":  # its name stays taken
                return self._experiment(artifacts, f"{name}+")
            return str(existing.experiment_id)


def deliver(folder: Path, lines: Iterable[str], notes: TextIO) -> bool:
    """Write every event in order, holding them back while MLflow fails. True if all arrived."""
    record = None
    waiting: deque[dict[str, Any]] = deque()
    retry_at = 0.0
    for event in _until_closed(lines):
        waiting.append(event)
        if time.monotonic() < retry_at and "status" not in event:
            continue
        try:
            record = record or MlflowRun(folder)
            while waiting:
                record.write(waiting[0])
                waiting.popleft()
        except Exception as error:  # Each kind of store and server raises its own.
            if not retry_at:
                cause = re.sub(r"://[^/\s]*@", "://", str(error)).partition("\n")[0][:160]
                note = f"MLflow cannot record this run for now; training goes on. ({cause})"
                print(json.dumps(note), file=notes, flush=True)
            retry_at = time.monotonic() + RETRY_SECONDS
    return not waiting


def _until_closed(lines: Iterable[str]) -> Iterable[dict[str, Any]]:
    """The events, ending in a status even if the training process was killed."""
    event = {}
    with suppress(json.JSONDecodeError):
        for event in map(json.loads, lines):
            yield event
    if event and "status" not in event:
        yield {"status": "KILLED"}


def _local_database(folder: Path) -> str:
    # A relative address spares us from quoting the folder's name.
    os.chdir(folder)
    with FileLock(f".{DATABASE}.lock"):
        if not Path(DATABASE).exists():
            # A database whose tables were half made would fail for every later run.
            with replacing(Path(DATABASE)) as scratch:
                MlflowClient(f"sqlite:///{scratch}")._tracking_client.store.engine.dispose()
    return f"sqlite:///{DATABASE}"


def _allowed(name: str) -> str:
    return re.sub(r"[^\w\-. /]", "_", name)


def main() -> None:
    # MLflow's own retries take four minutes for each call.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "5")
    folder, notes = Path(sys.argv[1]), sys.stdout
    # The lock makes a resumed run wait for the writer that its killed predecessor left.
    with FileLock(folder / ".mlflow-run.lock"), redirect_stdout(sys.stderr):
        complete = deliver(folder, sys.stdin, notes)
    os._exit(0 if complete else 1)  # Training is waiting, and MLflow's teardown is slow.


if __name__ == "__main__":
    main()
