import io
import json
import socket
import sqlite3
from contextlib import closing

import pytest

from distill_depth.training import tracking
from distill_depth.training.tracking import Tracker


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("DISTILL_DEPTH_TRACKING", raising=False)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "my runs %41#é" / "student").mkdir(parents=True)
    return folder


def query(database, statement):
    with closing(sqlite3.connect(database)) as connection:
        return sorted(connection.execute(statement))


def test_a_resumed_run_continues_its_record_beside_the_run_folder(folder, tmp_path, capsys):
    (folder / "sheet.jpg").write_bytes(b"picture")
    for step, status in ((1, "KILLED"), (2, "FINISHED")):
        tracker = Tracker(folder)
        tracker.begin({"model": {"encoder": "micro"}, "steps": step})
        tracker.log(step, {"val/delta<1.25": step / 4})
        tracker.attach(folder / "sheet.jpg")
        tracker.close(status)
    database = folder.parent / "mlflow.db"
    assert query(database, "select name, status from runs") == [("student", "FINISHED")]
    assert query(database, "select key, value from params") == [
        ("model.encoder", "micro"),
        ("steps", "1"),
    ]
    assert query(database, "select step, key, value from metrics") == [
        (1, "val/delta_1.25", 0.25),
        (2, "val/delta_1.25", 0.5),
    ]
    assert [p.read_bytes() for p in folder.parent.glob("mlflow-artifacts/*/*/*")] == [b"picture"]
    assert list(tmp_path.iterdir()) == [folder.parent]
    assert capsys.readouterr().err == ""


@pytest.fixture
def port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield ours


def test_a_dead_server_costs_a_note_and_leaks_no_password(folder, port, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port.getsockname()[1]}")
    monkeypatch.setattr(tracking, "SERVER_PATIENCE", 120)
    tracker = Tracker(folder)
    tracker.begin({"steps": 1})
    tracker.log(1, {"loss/depth": 1.0})
    tracker.close("FINISHED")
    notes = capsys.readouterr().err
    assert notes.count("training goes on") == 1
    assert "incomplete" in notes
    assert "secret" not in notes


def test_a_server_that_never_answers_blocks_neither_logging_nor_closing(
    folder, port, monkeypatch, capsys
):
    port.listen()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port.getsockname()[1]}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3600")
    monkeypatch.setattr(tracking, "SERVER_PATIENCE", 0.2)
    tracker = Tracker(folder)
    tracker.begin({})
    for step in range(20_000):  # far more than a pipe holds
        tracker.log(step, {"loss/depth": 1.0})
    tracker.close("FINISHED")
    assert "incomplete" in capsys.readouterr().err


def test_events_wait_out_an_outage_and_a_killed_run_is_marked(monkeypatch, tmp_path):
    from distill_depth.training import mlflow_writer

    written, outages = [], [True, True]

    class Flaky:
        def __init__(self, folder):
            pass

        def write(self, event):
            if event.get("step") == 1 and outages:
                raise ConnectionError(outages.pop())
            written.append(event)

    monkeypatch.setattr(mlflow_writer, "MlflowRun", Flaky)
    monkeypatch.setattr(mlflow_writer, "RETRY_SECONDS", 0)
    events, notes = [{"step": step} for step in range(4)], io.StringIO()
    assert mlflow_writer.deliver(tmp_path, [*map(json.dumps, events), '{"cut sh'], notes)
    assert written == [*events, {"status": "KILLED"}]
    assert len(notes.getvalue().splitlines()) == 1


def test_tracking_can_be_turned_off(folder, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_TRACKING", "off")
    tracker = Tracker(folder)
    tracker.begin({})
    tracker.log(1, {"loss/depth": 1.0})
    tracker.close("FINISHED")
    assert list(folder.parent.rglob("*")) == [folder]


def test_a_run_that_fails_before_it_begins_leaves_no_record(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("DISTILL_DEPTH_TRACKING", raising=False)
    (tmp_path / "run").mkdir()
    Tracker(tmp_path / "run").close("FAILED")
    assert not (tmp_path / "mlflow.db").exists() and not capsys.readouterr().err
