"""The window as a process of its own: how it starts, how it ends, and what a kill leaves behind."""

import csv
import os
import subprocess
import sys
import time

import pytest

from arenascope_app.monitor import journal
from arenascope_resources import LINEAR
from support.window import button_named, click, column_of, open_window, settle, visible_text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses X11, signals and XDG folders")

GUI = [sys.executable, "-c", "import sys; from arenascope_app.cli import main; sys.exit(main())", "gui"]


def start_running(tmp_path):
    """Starts a window on a long queue, and returns once its CSV has a few runs."""
    log = tmp_path / "log.csv"
    process = subprocess.Popen(
        [*GUI, LINEAR, "--shape", "batch=262144", "--repeat", "1000000", "--csv", log],
        env=os.environ | {"XDG_STATE_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
    )
    deadline = time.monotonic() + 120
    while not log.exists() or log.read_bytes().count(b"\nrun,") < 3:
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            pytest.fail(process.communicate()[1])
        time.sleep(0.05)
    return process, log


def test_ending_the_process_during_a_run_is_clean(tmp_path):
    process, log = start_running(tmp_path)
    process.terminate()
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and "Traceback" not in errors
    with log.open(newline="", encoding="utf-8") as file:
        assert [row["arena_bytes"] for row in csv.DictReader(file)][:3] == ["0", "4194304", "4194304"]
    folder = tmp_path / "arenascope" / "journals"
    assert not journal.abandoned(folder) and len(journal.kept(folder)) == 1


def test_after_a_kill_the_next_launch_offers_the_history_once(qtbot, tmp_path):
    process, log = start_running(tmp_path)
    process.kill()
    process.communicate()
    with open_window(tmp_path / "arenascope") as window:
        assert "linear.onnx" in visible_text(window.notices)
        click(button_named(window.notices, "Recover the history"))
        settle(window)
        assert column_of(window, "event").count("run") >= log.read_bytes().count(b"\nrun,")
    assert not journal.abandoned(window.journal_folder) and len(journal.kept(window.journal_folder)) == 1


def test_a_platform_that_qt_cannot_start_gives_a_message_and_no_abort():
    result = subprocess.run(
        GUI, env=os.environ | {"QT_QPA_PLATFORM": "missing"}, capture_output=True, text=True
    )
    assert result.returncode == 2 and result.stderr.startswith("Arenascope cannot open its window")
