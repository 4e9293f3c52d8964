"""Watching a program from the window."""

import shlex
import subprocess
import sys

import pytest

from arenascope_app.gui.panels.watch_dialog import WatchDialog
from arenascope_app.monitor import journal
from arenascope_app.watching import record
from arenascope_app.watching.program import ProgramWatch
from arenascope_resources import LINEAR
from support.window import (
    button_named,
    cells,
    click,
    column_of,
    drop,
    open_window,
    settle,
    type_into,
    visible_text,
    wait_for,
)

BATCHES = [4, 2] * 10
SERVE = f"""import os, time, numpy as np, onnxruntime as ort
session, kept = ort.InferenceSession({str(LINEAR)!r}), []
for batch in {BATCHES}:
    kept.append(session.run(None, {{session.get_inputs()[0].name: np.ones((batch, 2), np.float32)}}))
time.sleep(120)
"""


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    """Those that the window has started. Predicting takes seconds, and has a test of its own."""
    started = []

    def start(*command, **how):
        started.append(ProgramWatch(*command, predicts=False, **how))
        return started[-1]

    monkeypatch.setattr("arenascope_app.gui.panels.watch_dialog.ProgramWatch", start)
    yield started
    for watch in started:
        watch.program.kill()
        watch.program.wait()


def ask(window, **fields):
    window.menus.commands["Watch a program"].trigger()
    (dialog,) = (dialog for dialog in window.findChildren(WatchDialog) if dialog.isVisible())
    for name, text in fields.items():
        type_into(getattr(dialog, name), text)
    click(dialog.watch_button)
    return dialog


def watch_the_service(window, folder):
    (folder / "my serve.py").write_text(SERVE, encoding="utf-8")
    ask(window, command=f'"{sys.executable}" "my serve.py"', folder=folder)


def test_a_leak_is_charted_live_and_its_runs_become_traffic(window, tmp_path, ours_alone):
    watch_the_service(window, tmp_path)
    panel, histories = window.program_panel, window.workspace.histories
    wait_for(lambda: "20 outputs" in window.verdict_panel.summary.text())
    assert "of the run at my serve.py:4 are still held, 480 B" in window.verdict_panel.summary.text()
    assert (window.verdict_panel.headline.text(), panel.state.text()) == ("Leak", "watching")
    timeline, watched = window.tabs.view("Timeline"), histories.shown
    wait_for(lambda: "20 runs" in visible_text(panel))
    assert cells(timeline.table, "Shapes")[-20:] == [f"batch={batch}" for batch in BATCHES]
    assert cells(timeline.table, "Session")[-1] == "1: linear.onnx"
    peaks = {trace.series.title: trace.peak for trace in timeline.memory.steps.traces}
    assert peaks["Held outputs"] == 480 and peaks["Host memory"] > 10 << 20
    assert window.tiles.held.figure.text() == "480 B"

    click(button_named(panel, "Replay"))
    settle(window)
    assert column_of(window, "shapes")[1:] == [f"batch={batch}" for batch in BATCHES]
    assert not panel.isVisible()

    histories.show(watched)
    click(panel.end_button)
    wait_for(lambda: panel.state.text().startswith("ended with status"))
    click(button_named(panel, "Fit"))
    wait_for(lambda: window.tabs.current_title == "Fit" and window.tabs.view("Fit").traffic.result)
    assert window.tabs.view("Fit").traffic.result.requests == 20


def test_the_program_outlives_the_window_and_its_history_is_kept(tmp_path, qtbot, programs, answer_dialogs):
    with open_window(tmp_path / "home") as window:
        watch_the_service(window, tmp_path)
        wait_for(lambda: "20 runs" in visible_text(window.program_panel))
    assert programs[0].status is None
    (kept,) = journal.kept(tmp_path / "home" / "journals")
    with open_window(tmp_path / "home") as window:
        assert window.preferences.settings.watch_folder == str(tmp_path)
        drop(window, kept.path)
        assert (window.verdict_panel.headline.text(), window.program_panel.state.text()) == (
            "Leak",
            "recorded",
        )
        answer_dialogs(LINEAR)  # a history does not say where its models are
        click(button_named(window.program_panel, "Replay"))
        settle(window)
        assert column_of(window, "event").count("run") == 20


def test_a_long_watch_is_thinned_and_stays_on_show(window, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "MAX_ROWS", 8)
    watch_the_service(window, tmp_path)
    wait_for(lambda: "one row in 4" in window.program_panel.notes.text())
    wait_for(lambda: column_of(window, "run")[-1] > 16 and column_of(window, "event")[-1] == "run")
    assert len(window.workspace.histories.all) == 1
    assert len(window.workspace.histories.shown.history) < 8


def test_a_process_is_followed_until_the_user_stops(window):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        ask(window, pid=other.pid)
        panel = window.program_panel
        wait_for(lambda: len(window.workspace.histories.shown.history) > 1)
        assert "cannot be seen" in panel.notes.text() and not panel.end_button.isVisible()
        click(panel.stop_button)
        wait_for(lambda: panel.state.text() == "no longer watched")
        assert other.poll() is None
        other.communicate(b"\n")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "Type the command"),
        ({"command": "python 'serve"}, "no closing quotation"),
        ({"command": "no-such-program-here"}, "Cannot start"),
        ({"command": shlex.quote(sys.executable), "folder": "no such folder"}, "no folder"),
        ({"command": shlex.quote(sys.executable), "folder": "~no-such-user"}, "no folder"),
        ({"pid": "serve"}, "is a number"),
    ],
)
def test_a_mistake_is_explained_and_nothing_typed_is_lost(window, fields, words):
    dialog = ask(window, **fields)
    assert dialog.isVisible() and words in dialog.problem.text()
    assert window.workspace.histories.shown is None
