"""`arenascope watch`, and that the program does not notice it."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import arenascope
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.verdict import Judge
from arenascope_app.watching.probe.ring import CAPACITY, SUFFIX, Ring, split
from arenascope_app.watching.watch import ProcessWatch
from arenascope_resources import LINEAR
from support import programs
from support.program_verdicts import watched

posix = pytest.mark.skipif(sys.platform == "win32", reason="signals")
WATCH = (sys.executable, "-m", "arenascope_app", "watch", "--no-prediction")
OPEN = f"""
import sys, numpy as np, onnxruntime as ort
session = ort.InferenceSession({str(LINEAR)!r})
def run(batch=3):
    return session.run(None, {{session.get_inputs()[0].name: np.full((batch, 2), 271828, np.float32)}})
"""
EVERYTHING = """
import multiprocessing, os, threading
if __name__ == "__main__":
    ours = [path for path in sys.path if "arenascope-watch" in path]
    print(sys.stdin.read(), sys.ours, ours, type(session).__name__)
    other = ort.InferenceSession(sys.argv[1])
    kept = []
    for batch in (4, 2) * 10:
        kept.append(run(batch))  # the leak
        other.run(output_names=None, input_feed={"x": [[0.5] * 64] * 7})
    try:
        other.run(None, {"x": np.ones((1, 3), np.float32)})
    except Exception as error:
        print(type(error).__name__)
    done = threading.Event()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    later = ort.InferenceSession(sys.argv[1], options)
    later.run_async(None, {"x": np.ones((7, 64), np.float32)}, lambda *_: done.set(), None)
    done.wait(60)
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        child = multiprocessing.get_context(method).Process(target=run, args=(9,))
        child.start()
        child.join()
"""


def script(tmp_path, text):
    (tmp_path / "serve.py").write_text(text, encoding="utf-8")
    return tmp_path / "serve.py"


def start(*arguments, **how):
    pipe = subprocess.PIPE
    command = [*WATCH, *map(str, arguments)]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, **how)


def test_an_unchanged_program_becomes_a_history_that_names_its_leak_and_replays(tmp_path):
    path, log, dense = script(tmp_path, OPEN + EVERYTHING), tmp_path / "seen.csv", tmp_path / "dense.onnx"
    dense.write_bytes(programs.model_bytes("dense"))
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys; sys.ours = 'chained'")
    paths = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    watch = start("--csv", log, "--", sys.executable, path, dense, env=os.environ | {"PYTHONPATH": paths})
    output, report = watch.communicate("typed")

    assert output.splitlines() == ["typed chained [] InferenceSession", "InvalidArgument"]
    assert watch.returncode == 1
    assert "20 outputs of the run at serve.py:5 are still held, 480 B." in report
    assert "271828" not in log.read_text(encoding="utf-8")
    opened = open_history(log)
    assert (opened.notes, Judge(opened.history).overall().verdict) == ((), "leak")
    runs = [row for row in opened.history if row.event == "run"]
    assert [(row.session, row.run, row.model, row.shapes) for row in runs[:3]] == [
        (1, 1, "linear.onnx", "batch=4"),
        (2, 1, "dense.onnx", "rows=7"),
        (1, 2, "linear.onnx", "batch=2"),
    ]
    children = [row for row in runs if row.process != runs[0].process]
    assert [row.shapes for row in children] == ["batch=9"] * (1 if sys.platform == "win32" else 2)

    replay = read_shapes(log, arenascope.load(LINEAR))
    assert list(replay.rows) == [{"batch": size} for size in (*(4, 2) * 10, *[9] * len(children))]
    renamed = arenascope.load(dense.rename(tmp_path / "renamed.onnx"))
    assert list(read_shapes(log, renamed).rows) == [{"rows": 7}] * 21
    with pytest.raises(FileError, match=r"linear\.onnx, dense\.onnx"):
        read_shapes(log, arenascope.load(programs.LLAMA))


def test_the_predicted_arena_is_what_a_profile_of_the_same_runs_shows(tmp_path):
    sizes, dense = (300, 4000, 4000, 4000, 300), tmp_path / "dense.onnx"
    dense.write_bytes(programs.model_bytes("dense"))
    text = f"""
import numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.enable_profiling, options.profile_file_prefix = True, {str(tmp_path / "profile")!r}
session = ort.InferenceSession({str(dense)!r}, options)
for size in {sizes}:
    session.run(None, {{"x": np.ones((size, 64), np.float32)}})
print(session.end_profiling())
"""
    rows, output = watched(script(tmp_path, text), predicts=True)
    measured = [row.arena_bytes for row in open_history(Path(output.strip())).history][1:]
    runs = [row for row in rows if row.event == "run"]
    assert [row.predicted_arena_bytes for row in runs] == measured
    assert {row.arena_bytes for row in rows} == {None}


@posix
def test_each_signal_arrives_once_and_the_program_s_status_comes_back(tmp_path):
    text = """
import signal, sys, time
signal.signal(signal.SIGINT, lambda *_: print("INT", flush=True))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print("ready", flush=True)
time.sleep(120)
"""
    watch = start("--", sys.executable, script(tmp_path, text), start_new_session=True)
    assert watch.stdout.readline() == "ready\n"
    watch.send_signal(signal.SIGINT)
    assert watch.stdout.readline() == "INT\n"
    os.killpg(watch.pid, signal.SIGINT)  # as Ctrl+C does
    assert watch.stdout.readline() == "INT\n"
    time.sleep(0.5)
    watch.terminate()
    output, report = watch.communicate()
    assert (watch.returncode, output) == (7, "")
    assert "No ONNX Runtime session was seen" in report


@posix
def test_the_program_outlives_the_watcher_and_a_full_ring(tmp_path):
    text = OPEN + "run(); print('ready', flush=True); input(); print(sum(len(run()) for _ in range(25_000)))"
    watch = start("--", sys.executable, script(tmp_path, text), env=os.environ | {"TMPDIR": str(tmp_path)})
    assert watch.stdout.readline() == "ready\n"
    watch.kill()
    watch.wait()
    assert watch.communicate("\n") == ("25000\n", "")
    (path,) = tmp_path.glob(f"*/*{SUFFIX}")
    assert Ring(path).dropped > 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no full device")
def test_a_full_disk_does_not_reach_the_program(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    watch = start(
        "--csv", "/dev/full", "--", sys.executable, script(tmp_path, limit + OPEN + "print(len(run()))")
    )
    output, report = watch.communicate()
    assert (watch.returncode, output) == (2, "1\n")
    assert "disk is full" in report


def test_a_ring_wraps_and_drops_what_has_no_room(tmp_path):
    ring, line = Ring.create(tmp_path), bytes(range(251)) * 1000
    for _ in range(3):
        taken = sum(ring.write(line) for _ in range(10))
        assert (taken, split(ring.read())) == (CAPACITY // len(line), [line] * taken)
    assert ring.dropped == 3 * (10 - taken)
    ring.close()


def test_a_process_is_followed_from_outside_and_left_running(tmp_path, capsys):
    from arenascope_app.cli import main

    text = "import sys; kept = b'x' * (64 << 20); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", text], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        pid = (psutil.Process(other.pid).children() or [other])[0].pid  # behind a Windows launcher
        log = tmp_path / "outside.csv"
        assert main(["watch", "--pid", str(pid), "--seconds", "0.5", "--json", "--csv", str(log)]) == 0
        assert other.poll() is None
    answer = json.loads(capsys.readouterr().out)
    assert answer["verdict"] == "undecided"
    assert "cannot be seen" in answer["notes"][0]
    with log.open(newline="") as file:
        assert all(64 << 20 < int(row["host_bytes"]) < 128 << 20 for row in csv.DictReader(file))
    with pytest.raises(arenascope.InputError, match="no process"):
        ProcessWatch(other.pid)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "Give either"), (["--", "no-such-program-here"], "Cannot start"), (["--pid", "-4"], "no process")],
)
def test_bad_usage_is_explained(capsys, arguments, words):
    from arenascope_app.cli import main

    assert main(["watch", *arguments]) == 2
    assert words in capsys.readouterr().err
