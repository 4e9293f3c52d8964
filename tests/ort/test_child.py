"""The child process, with the real ONNX Runtime in it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import onnxruntime
import psutil
import pytest

import arenascope
from arenascope_app.ort import process
from arenascope_app.ort.client import OrtClient
from arenascope_app.ort.errors import ChildLostError, UnavailableError
from support.ort_profiles import WIDTH, record

MIB = 1 << 20
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")


def rows(count):
    return {"x": np.ones((count, WIDTH), np.float32)}


def loop(trips, factor=1):
    return {"trips": np.array(trips), "factor": np.array([factor]), "x": np.ones(1024, np.float32)}


def opened(path, python=None, **options):
    client = OrtClient(python)
    client.open(path, options={"intra_op_num_threads": "1", **options})
    return client


def test_the_arena_grows_as_in_a_program_s_own_session(python, dense, tmp_path):
    batches = [8, 4000, 4000, 100, 20000, 20000, 8]
    events = json.loads(record(tmp_path, batches).read_text())
    expected = [int(e["args"]["mem_arena_held"]) for e in events if e["name"] == "act1_kernel_time"]
    with opened(dense, python) as client:
        held = [client.run(rows(batch)).counters.held for batch in batches]
        assert client.version.startswith(onnxruntime.__version__ if python == sys.executable else "1.23")
        assert held == expected
        client.trim()
        assert client.counters.held < 2 * MIB


def test_outputs_are_right_by_both_routes(dense, without_counters):
    feeds = {"x": np.random.default_rng(0).random((WIDTH, 6), np.float32).T}
    (expected,) = onnxruntime.InferenceSession(dense).run(None, {"x": feeds["x"].copy()})
    for python in (None, without_counters):
        with opened(dense, python) as client:
            np.testing.assert_array_equal(client.run(feeds, fetch=True).outputs["y"], expected)
            assert client.run(rows(0), fetch=True).outputs["y"].shape == (0, WIDTH)
            assert (client.counters is None) == (python is not None)


def test_inputs_and_outputs_do_not_stay_in_the_child(endless):
    with opened(endless) as client:
        client.run(loop(1))
        before, in_use = client.usage().host_bytes, client.counters.in_use
        client.run({**loop(1, factor=0), "x": np.ones(16 * MIB, np.float32)})
        assert client.usage().host_bytes - before < 8 * MIB
        assert client.run(loop(1, factor=1000)).counters.in_use == in_use


def test_refused_inputs_leave_the_session_usable(dense):
    with opened(dense) as client:
        with pytest.raises(arenascope.InputError, match="Got: 3 Expected: 64"):
            client.run({"x": np.ones((2, 3), np.float32)})
        assert client.run(rows(2)).counters.held


@needs_signals
@pytest.mark.parametrize(
    ("number", "cause"), [("SIGSEGV", "crashed with SIGSEGV"), ("SIGKILL", "was killed"), ("SIGSTOP", "hung")]
)
def test_a_lost_child_has_its_cause_named(endless, number, cause, monkeypatch):
    with opened(endless) as client:
        monkeypatch.setattr(process, "STALL_SECONDS", 0.3 if number == "SIGSTOP" else 60)
        threading.Timer(0.05, os.kill, (client.pid, getattr(signal, number))).start()
        with pytest.raises(ChildLostError, match=cause):
            client.run(loop(2**62))
        assert not psutil.pid_exists(client.pid)


def test_a_run_can_be_cancelled(endless):
    cancel = threading.Event()
    with opened(endless) as client:
        threading.Timer(0.05, cancel.set).start()
        with pytest.raises(arenascope.CancelledError):
            client.run(loop(2**62), cancel=cancel)
        assert not psutil.pid_exists(client.pid)


def test_a_run_that_never_ends_is_given_up(endless):
    with opened(endless) as client:
        client.settings = type(client.settings)(timeout_seconds=0.2)
        with pytest.raises(ChildLostError, match="timeout_seconds"):
            client.run(loop(2**62))


def test_a_limit_stops_a_run_on_its_way(endless):
    with opened(endless) as client:
        client.memory_limit = 16 * MIB
        with pytest.raises(arenascope.OutOfMemoryError, match="during the run") as raised:
            client.run(loop(18, factor=2))  # would end with 1 GiB
        assert raised.value.needed_bytes < 1024 * MIB
        assert not client.is_alive


def test_a_run_is_stopped_before_the_host_is_full(endless, monkeypatch):
    with opened(endless) as client:
        child = psutil.Process(client.pid)
        room = child.memory_info().rss + 128 * MIB
        monkeypatch.setattr(process, "free_host_bytes", lambda: room - child.memory_info().rss)
        with pytest.raises(arenascope.OutOfMemoryError, match="left on this computer"):
            client.run(loop(18, factor=2))


def test_an_allocation_that_fails_is_out_of_memory(dense):
    with opened(dense, max_mem=str(MIB)) as client, pytest.raises(arenascope.OutOfMemoryError) as raised:
        client.run(rows(20000))
    assert "Available memory" in str(raised.value)
    assert ".cc:" not in str(raised.value)


def test_the_child_ends_in_mid_run_when_we_are_killed(endless):
    script = (
        "import sys, pathlib, threading, numpy as np; from arenascope_app.ort.client import OrtClient\n"
        "client = OrtClient(); client.open(pathlib.Path(sys.argv[1]))\n"
        "threading.Timer(0.2, lambda: print(client.pid, 'onnxruntime' in sys.modules, flush=True)).start()\n"
        "client.run({'trips': np.array(2**62), 'factor': np.array([1]), 'x': np.ones(1, 'f')})"
    )
    with subprocess.Popen([sys.executable, "-c", script, endless], stdout=subprocess.PIPE) as parent:
        pid, imported = parent.stdout.readline().split()
        child = psutil.Process(int(pid))
        parent.kill()
    assert imported == b"False"
    deadline = time.monotonic() + 30
    try:
        while child.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                child.kill()
                pytest.fail("The child outlived its parent.")
            time.sleep(0.02)
    except psutil.NoSuchProcess:
        pass


def test_what_is_missing_is_named(bare, dense, tmp_path):
    with pytest.raises(UnavailableError, match=r"not installed.*arenascope\[onnxruntime\].*--python"):
        OrtClient(bare)
    with pytest.raises(UnavailableError, match="no Python at"):
        OrtClient(tmp_path / "nothing")
    with OrtClient() as client, pytest.raises(UnavailableError, match=r"no provider Dml.*CPU.*directml"):
        client.open(dense, "directml")
