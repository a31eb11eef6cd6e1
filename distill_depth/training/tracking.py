"""Recording a run in MLflow without ever making training wait for it.

MLflow takes seconds to import and blocks on a dead server, so it lives in another process
(mlflow_writer.py) that is sent one JSON line for each event.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from distill_depth.config.recipes import flatten
from distill_depth.progress import say

# Seconds that `close` waits. A local database always answers, however slowly on a busy machine.
SERVER_PATIENCE = 15.0
LOCAL_PATIENCE = 120.0


class Tracker:
    """The MLflow record of one run folder. DISTILL_DEPTH_TRACKING=off turns it off."""

    def __init__(self, run_folder: Path, enabled: bool = True) -> None:
        """Start the writer, so that its imports overlap the caching. It waits for `begin`."""
        self._begun = False
        self._events: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._writer: subprocess.Popen[str] | None = None
        if not enabled or os.environ.get("DISTILL_DEPTH_TRACKING") == "off":
            return
        module = "distill_depth.training.mlflow_writer"
        self._writer = subprocess.Popen(
            [sys.executable, "-P", "-m", module, Path(run_folder).resolve()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="ascii",
            # Ctrl-C is for training, which then closes the record.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._relay = threading.Thread(target=_relay_notes, args=[self._writer], daemon=True)
        self._relay.start()
        threading.Thread(target=_feed, args=[self._writer, self._events], daemon=True).start()

    def begin(self, parameters: Mapping[str, Any]) -> None:
        self._begun = True
        self._send(parameters={name: str(value) for name, value in flatten(parameters).items()})

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = {name: float(value) for name, value in metrics.items()}
        self._send(metrics=values, step=step, milliseconds=int(time.time() * 1000))

    def attach(self, path: Path) -> None:
        self._send(artifact=str(Path(path).resolve()))

    def close(self, status: str = "FINISHED") -> None:
        """End the record as FINISHED, FAILED or KILLED."""
        if self._writer is None:
            return
        if self._begun:
            self._send(status=status.upper())
        else:
            self._writer.kill()
        self._events.put(None)
        writer, self._writer = self._writer, None
        local = (os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:").startswith("sqlite:")
        try:
            writer.wait(LOCAL_PATIENCE if local else SERVER_PATIENCE)
        except subprocess.TimeoutExpired:
            writer.kill()
            writer.wait()
        self._relay.join()
        if writer.returncode and self._begun:
            say("MLflow's record of this run is incomplete. The run folder has everything.")

    def _send(self, **event: Any) -> None:
        if self._writer is not None:
            self._events.put(json.dumps(event))


def _feed(writer: "subprocess.Popen[str]", events: "queue.SimpleQueue[str | None]") -> None:
    """Runs in a thread, because a pipe blocks once its reader falls behind."""
    assert writer.stdin is not None
    with suppress(OSError), writer.stdin as pipe:
        for line in iter(events.get, None):
            print(line, file=pipe, flush=True)


def _relay_notes(writer: "subprocess.Popen[str]") -> None:
    assert writer.stdout is not None
    with writer.stdout as pipe:
        for line in pipe:
            say(json.loads(line))
