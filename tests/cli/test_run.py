import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import arenascope
from arenascope_app.monitor.files import open_history
from arenascope_resources import LINEAR
from support.histories import MIB, REFERENCE

REFERENCE_FLAGS = [flag for batch in REFERENCE for flag in ("--shape", f"batch={batch}")]
PROGRAM = [sys.executable, "-m", "arenascope_app"]
ENDLESS = [*PROGRAM, "run", LINEAR, "--repeat", "5000000", "--csv", "-"]


def test_the_reference_case_as_csv(cli):
    result = cli("run", LINEAR, *REFERENCE_FLAGS, "--csv", "-")
    assert (result.status, result.err) == (0, "")
    assert result.column("event") == ["load", *["run"] * 6]
    assert result.column("constant_bytes") == ["16"] * 7
    assert result.column("arena_bytes") == ["0", *["1048576"] * 3, *["4194304"] * 3]
    assert result.column("arena_allocations") == list("0111222")
    assert result.column("device_allocations") == list("1222333")
    assert set(result.column("api")) == {"Vulkan"}


def test_a_shapes_file_is_replayed_and_its_csv_gives_the_same_verdict(cli, tmp_path):
    (tmp_path / "shapes.csv").write_text("\n".join(map(str, ["Batch", *REFERENCE])))
    ran = cli("run", LINEAR, "--shapes", tmp_path / "shapes.csv", "--csv", tmp_path / "out.csv")
    assert "No leak. The arena grew once, at run 4" in ran.out
    assert cli("analyze", tmp_path / "out.csv").out == ran.out


def test_sweeps_repeats_and_a_soak(cli):
    result = cli("run", LINEAR, "--sweep", "batch=1..4x2", "--repeat", "2", "--soak", "3", "--json")
    assert [row["shapes"] for row in result.json["snapshots"][1:]] == [f"batch={n}" for n in "112244124"]
    assert (result.status, result.json["verdict"]) == (0, "no-leak")


def test_a_long_run_is_listed_briefly(cli):
    assert "(29 more runs are not listed" in cli("run", LINEAR, "--repeat", "50").out


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--shape", "batch=262144", "--memory-limit", "2MiB"], 3, "Out of memory"),
        (["--shape", f"batch={2**40}"], 3, "Out of memory"),
        (["--shape", "colour=3"], 2, "colour"),
        (["--shape", "x:4x3"], 2, "x"),
    ],
)
def test_a_failed_run_is_a_row_and_the_next_one_works(cli, flags, status, words):
    result = cli("run", LINEAR, *flags, "--shape", "x:[4,2]", "--csv", "-")
    assert result.status == status
    assert result.column("event") == ["load", "failed", "run"]
    assert words in result.err
    assert words in result.column("message")[1]


def test_the_runs_go_on_in_a_new_session_after_a_lost_device(cli, monkeypatch):
    real = arenascope.Session.run

    def run(session, feeds, **options):
        if len(feeds["x"]) == 2:
            raise arenascope.DeviceLostError("The driver was reset.")
        return real(session, feeds, **options)

    monkeypatch.setattr(arenascope.Session, "run", run)
    result = cli("run", LINEAR, "--sweep", "batch=1,2,3,2", "--csv", "-")
    assert result.status == 3
    assert result.column("event") == ["load", "run", "failed", "load", "run", "failed"]


def test_a_leak_exits_with_1(cli, monkeypatch):
    real, calls = arenascope.Session.info, iter(range(10**6))
    monkeypatch.setattr(arenascope.Session, "info", lambda s: replace(real(s), live_allocations=next(calls)))
    result = cli("run", LINEAR, "--soak", "20", "--csv", "-")
    assert result.status == 1
    assert "Leak. The number of live allocations" in result.err


def test_an_adapter_that_does_not_exist_lists_those_that_do(cli):
    result = cli("run", LINEAR, "--adapter", "99")
    assert result.status == 3
    assert cli("adapters", "--json").json[0]["name"] in result.err


def test_values_come_from_literals_and_files(cli, tmp_path, monkeypatch):
    fed, real = [], arenascope.Session.run
    monkeypatch.setattr(
        arenascope.Session, "run", lambda s, f, **k: fed.append(f["x"].tolist()) or real(s, f, **k)
    )
    np.save(tmp_path / "x.npy", np.full((2, 2), 3, np.float32))
    np.savez(tmp_path / "all.npz", x=np.full((1, 2), 4, np.float32))
    for flags in (
        ["--value", "x=[[1, 2]]"],
        ["--value", "x=0.5", "--shape", "batch=1"],
        ["--value", f"x={tmp_path / 'x.npy'}"],
        ["--values", tmp_path / "all.npz"],
    ):
        assert cli("run", LINEAR, *flags).status == 0
    assert fed == [[[1, 2]], [[0.5, 0.5]], [[3, 3], [3, 3]], [[4, 4]]]


def test_a_trace_and_a_profile_have_the_plan_s_steps(cli, tmp_path):
    steps = arenascope.load(LINEAR).plan(optimize=False).steps
    result = cli("run", LINEAR, "--no-optimize", "--trace", tmp_path / "trace.json", "--json")
    assert [step["name"] for step in result.json["steps"]] == [step.name for step in steps]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == len(steps)
    assert "Slowest steps" in cli("run", LINEAR, "--profile").out


def test_no_file_is_lost_to_a_command_that_is_refused(cli, tmp_path):
    path = tmp_path / "shapes.csv"
    path.write_text("batch\n4\n")
    assert cli("run", LINEAR, "--shapes", path, "--csv", path).status == 2
    assert cli("run", tmp_path / "absent.onnx", "--csv", path).status == 2
    assert path.read_text() == "batch\n4\n"
    assert "no such file or folder" in cli("run", LINEAR, "--csv", tmp_path / "absent" / "out.csv").err


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
def test_a_full_disk_is_said_once_and_the_runs_go_on(cli):
    result = cli("run", LINEAR, "--repeat", "4", "--csv", "/dev/full")
    assert (result.status, result.err.count("the disk is full")) == (2, 1)
    assert "No leak" in result.out


@pytest.mark.parametrize(
    ("command", "start"),
    [(ENDLESS, b"event,"), ([*ENDLESS[:-2], "--all"], b"linear.onnx")],
    ids=["csv", "text"],
)
def test_a_reader_that_leaves_ends_the_run_quietly(command, start):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(start)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_the_run_and_keeps_its_rows(tmp_path):
    def restore_ctrl_c():  # a shell has its background jobs ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(ENDLESS, bufsize=0, stdout=-1, stderr=-1, preexec_fn=restore_ctrl_c) as process:
        start = b"".join(process.stdout.readline() for _ in range(5))
        process.send_signal(signal.SIGINT)
        rest, errors = process.communicate()
    assert (errors, process.returncode) == (b"Interrupted.\n", 130)
    (tmp_path / "out.csv").write_bytes(start + rest)
    recording = open_history(tmp_path / "out.csv")
    assert (recording.notes, recording.history[3].arena_bytes) == ((), MIB)


_PLANS_FOR_EVER = """
import sys, threading, pytest
sys.path.insert(0, sys.argv.pop(1))
from support.slow_planning import Planning
from arenascope_app.cli import main
planning = Planning(pytest.MonkeyPatch())
planning.endless = True
threading.Thread(target=lambda: planning.stuck.wait() and print("stuck", flush=True), daemon=True).start()
status = main(sys.argv[1:])
sys.exit(99 if any("arenascope" in thread.name for thread in threading.enumerate()) else status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("command", ["run", "plan"])
def test_ctrl_c_stops_a_plan_that_would_take_for_ever(command):
    def restore_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    arguments = [sys.executable, "-c", _PLANS_FOR_EVER, Path(__file__).parents[1], command, LINEAR]
    with subprocess.Popen(arguments, stdout=-1, stderr=-1, preexec_fn=restore_ctrl_c) as process:
        assert process.stdout.readline() == b"stuck\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (errors, process.returncode) == (b"Interrupted.\n", 130)
