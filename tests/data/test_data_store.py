import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from data_scene import MILLIMETRES, put, put_rooms

from distill_depth.data.cache.pictures import cache_frames
from distill_depth.data.cache.store import Rows, cache_files, data_cache
from distill_depth.data.opening import open_as_stored
from distill_depth.errors import UserError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DISTILL_DEPTH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def squares(numbers, identity=1, pause=0.0, **options):
    """The rows, and the list of the numbers that were computed for them."""
    numbers, computed = list(numbers), []

    def compute(positions):
        time.sleep(pause)
        batch = np.array([numbers[position] for position in positions])
        computed.extend(batch.tolist())
        return {
            "square": batch**2,
            "block": np.ones((1, 5, 25)) * batch[:, None, None],
        }

    keys = [str(number) for number in numbers]
    return Rows("squares", {"v": identity}, keys, compute, batch_size=4).fill(**options), computed


def assert_right(rows, numbers):
    taken = rows.take(range(len(rows)))
    assert taken["square"].tolist() == [number**2 for number in numbers]
    assert (taken["block"] == np.array(numbers)[:, None, None]).all()


def in_another_process(code):
    prelude = "import os, signal, resource; from test_data_store import *\n"
    return subprocess.Popen([sys.executable, "-c", prelude + code], cwd=os.path.dirname(__file__))  # noqa: PTH120


def test_only_missing_keys_are_computed():
    assert squares(range(10))[1] == list(range(10))
    rows, computed = squares([12, 3, 11, 9])
    assert computed == [12, 11]
    assert_right(rows, [12, 3, 11, 9])
    assert squares([3], identity=2)[1] == [3]


@pytest.mark.parametrize("seed", range(24))
def test_a_corrupt_cache_is_repaired_and_never_believed(seed):
    random = np.random.default_rng(seed)
    squares(range(10))
    victim = sorted(cache_files())[seed % 2]
    content = bytearray(victim.read_bytes())
    at = int(random.integers(len(content)))
    if seed % 6 < 4:
        content[at] ^= 1 << int(random.integers(8))
    victim.write_bytes(content if seed % 6 < 4 else content[:at])
    if seed >= 22:
        victim.unlink()
    assert_right(squares(range(10))[0], range(10))
    rows, computed = squares(range(10))
    assert_right(rows, range(10))
    assert not computed


def test_a_killed_writer_keeps_its_finished_batches():
    code = "time.sleep = lambda _, n=iter(range(9)): next(n) == 2 and os.kill(os.getpid(), 9)\n"
    assert in_another_process(code + "squares(range(20))").wait() == -signal.SIGKILL
    rows, computed = squares(range(20))
    assert computed == list(range(8, 20))
    assert_right(rows, range(20))


def test_a_disk_that_fills_up_loses_only_the_batch_in_hand():
    code = (
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))\n"
        "with pytest.raises(UserError, match='Cannot write.*--clear'): squares(range(20))"
    )
    assert in_another_process(code).wait() == 0
    rows, computed = squares(range(20))
    assert computed == list(range(8, 20))
    assert_right(rows, range(20))


def test_too_little_space_stops_after_one_batch(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=500_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"needs 1\.0 MB .* 0\.5 MB free"):
        squares(range(1000))


def test_processes_can_share_a_cache():
    code = "assert_right(squares(range({0}, 90), pause=0.02)[0], range({0}, 90))"
    assert [p.wait() for p in [in_another_process(code.format(n)) for n in (0, 10)]] == [0, 0]
    rows, computed = squares(range(90))
    assert_right(rows, range(90))
    assert not computed


def test_shards_divide_the_work():
    results = {}

    def work(rank):
        results[rank] = squares(range(30), pause=0.01, shard=(rank, 3))

    threads = [threading.Thread(target=work, args=[rank]) for rank in range(3)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert sorted(n for _, computed in results.values() for n in computed) == list(range(30))
    for rows, _ in results.values():
        assert_right(rows, range(30))


def test_a_shard_does_the_rest_when_the_others_never_come():
    rows, computed = squares(range(8), shard=(1, 2))
    assert computed == [4, 5, 6, 7, 0, 1, 2, 3]
    assert_right(rows, range(8))


def test_a_deadline_stops_after_one_batch():
    rows, _ = squares(range(10), deadline=time.monotonic())
    assert rows.present.tolist() == [True] * 4 + [False] * 6
    assert rows.take([3])["square"] == 9
    with pytest.raises(IndexError):
        rows.take([4])


def test_a_changed_file_is_read_again_even_with_its_old_size_and_time(tmp_path):
    root = put_rooms(tmp_path / "data", 2)
    changed = put(root / "depth/1.npy", np.full(MILLIMETRES.shape, 2000.0))
    frames, before = open_as_stored(root, 1000).split("train"), changed.stat()
    assert cache_frames(frames, (12, 16)).take([1])["depth"].max() == 2
    time.sleep(0.02)
    put(changed, np.full(MILLIMETRES.shape, 3000.0))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache_frames(frames, (12, 16)).take([1])["depth"].max() == 3
    rescaled = open_as_stored(root, 500).split("train")
    assert cache_frames(rescaled, (12, 16)).take([1])["depth"].max() == 6


def test_nothing_is_written_beside_the_data(tmp_path):
    root = put_rooms(tmp_path / "data", 2)
    before = sorted(root.rglob("*"))
    assert len(cache_frames(open_as_stored(root, 1000).split("train"), (12, 16))) == 2
    assert sorted(root.rglob("*")) == before


def test_clearing_spares_other_files_and_running_jobs(cache):
    rows, _ = squares(range(10))
    own = put(cache / "rows/mine/notes.rows", "mine")
    report = data_cache(clear=True)
    assert report["path"] == str(cache) and report["kinds"]["squares"] == report["bytes"] > 10_000
    assert data_cache()["bytes"] == 0 and own.exists()
    assert_right(rows, range(10))
