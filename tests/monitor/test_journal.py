import os
import subprocess
import sys
from pathlib import Path

import pytest

from arenascope_app.monitor import journal
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.journal import Journal, abandoned, kept
from support.histories import REFERENCE, simulate

ROWS = simulate(REFERENCE)
WRITER = """
import pathlib, sys
from support.histories import REFERENCE, simulate
from arenascope_app.monitor.journal import Journal
journal = Journal(pathlib.Path(sys.argv[1]))
for row in simulate(REFERENCE):
    journal.write(row)
print("written", flush=True)
input()
"""


def written(folder, rows=ROWS):
    log = Journal(folder)
    for row in rows:
        log.write(row)
    return log


def test_a_killed_process_s_history_is_offered_back_but_not_a_live_one_s(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=-1, stdout=-1, text=True) as process:
        assert process.stdout.readline() == "written\n"
        assert abandoned(tmp_path) == []
        process.kill()
        process.wait()
    (found,) = abandoned(tmp_path)
    with found.path.open("ab") as file:
        file.write(b"run,7,2026-03-14T09:3")
    assert found.model == "linear.onnx"
    assert list(found.read().history) == ROWS
    assert "cut off" in found.read().notes[0]
    found.keep()
    assert abandoned(tmp_path) == []
    assert list(kept(tmp_path)[0].read().history) == ROWS


def test_a_clean_exit_leaves_nothing(tmp_path):
    log = written(tmp_path)
    assert abandoned(tmp_path) == []
    log.close()
    assert list(tmp_path.iterdir()) == []


def test_only_the_newest_journals_with_runs_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_KEPT", 2)
    for length in (2, 3, 4, 1):
        log = written(tmp_path, ROWS[:length])
        os.utime(log.path, (length * 1000, length * 1000))
        log.close(keep=True)
    assert [len(each.read().history) for each in kept(tmp_path)] == [4, 3]
    assert abandoned(tmp_path) == []


def test_a_folder_that_cannot_be_made_is_reported(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileError, match="recovery file"):
        written(tmp_path / "file" / "journals")
    assert abandoned(tmp_path / "file" / "journals") == []
