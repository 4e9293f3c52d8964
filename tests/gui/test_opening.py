"""Every way of opening something, and every kind of file that can be opened."""

import shutil

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.requests import Run, SessionOptions
from arenascope_resources import LINEAR
from support.text_models import SAMPLES
from support.window import (
    button_named,
    cells,
    click,
    column_of,
    drag_in,
    drop,
    open_window,
    run_shapes,
    settle,
    visible_text,
    wait_for,
)

MIB = 1 << 20
PROFILES = SAMPLES.parent / "ort"


def test_the_empty_window_plays_the_reference_case(window):
    assert "Drop an ONNX model here" in visible_text(window)
    click(button_named(window, "Play the reference case"))
    settle(window)

    assert column_of(window, "constant_bytes") == [16] * 7
    assert column_of(window, "arena_bytes") == [0, MIB, MIB, MIB, 4 * MIB, 4 * MIB, 4 * MIB]
    assert column_of(window, "arena_allocations") == [0, 1, 1, 1, 2, 2, 2]
    table = window.tabs.view("Timeline").table
    assert column_of(window, "device_allocations") == [1, 2, 2, 2, 3, 3, 3]
    assert cells(table, "Status")[1:5] == ["first use", "settled", "reused", "grew for a larger need"]
    tiles = window.tiles
    shown = [tile.figure.text() for tile in (tiles.weights, tiles.arena, tiles.allocations)]
    assert shown == ["16 B", "4 MiB", "3"]
    assert tiles.arena.detail.text() == "0% in use"
    assert window.verdict_panel.headline.text() == "No leak"
    assert "at run 4" in window.verdict_panel.summary.text()
    assert window.workspace.setup.adapter.kind in window.adapter_picker.currentText().lower()
    assert window.preferences.settings.recent == []


def test_a_drop_lands_anywhere_even_on_a_chart_or_a_field(linear, tmp_path):
    run_shapes(linear, batch=1)
    targets = [linear.tabs.view("Timeline").memory.view, linear.tabs.view("Timeline").table, linear.menus]
    targets += [field for field in linear.findChildren(QLineEdit) if field.isVisible()]
    shapes = tmp_path / "shapes.csv"
    shapes.write_text("batch\n3\n")
    for target in targets:
        drop(linear, shapes, at=target)
    assert column_of(linear, "shapes")[2:] == ["batch=3"] * len(targets)


@pytest.mark.parametrize("name", ["模型 é#1.onnx", "MODEL.ONNX"])
def test_a_dropped_model_fills_the_panels(window, tmp_path, name):
    release = drag_in(window, shutil.copy(LINEAR, tmp_path / name))
    assert window.overlay.isVisible() and name in window.overlay.text.text()
    release()
    settle(window)

    assert not window.overlay.isVisible()
    assert name in window.windowTitle()
    panel = window.model_panel
    assert cells(panel.tensors, "Input or output") == ["x", "y"]
    assert "float32, batch × 2" in panel.tensors.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)
    assert sorted(cells(panel.operators, "Operator")) == ["MatMul", "Relu"]
    assert cells(panel.weights, "Size") == ["16 B"]
    assert list(window.editor.fields) == ["batch"]


def test_the_open_command_and_recent_files(window, tmp_path, answer_dialogs):
    first, second = (shutil.copy(LINEAR, tmp_path / name) for name in ("a&b.onnx", "second.onnx"))
    for path in (first, second):
        answer_dialogs(path)
        window.menus.commands["Open"].trigger()
        settle(window)
    window.menus.recent.aboutToShow.emit()
    newest, older = window.menus.recent.actions()
    assert newest.text().endswith("second.onnx") and older.text().endswith("a&&b.onnx")
    older.trigger()
    settle(window)
    assert window.workspace.next_run.model.name == "a&b.onnx"


def test_launch_options_open_limit_and_enqueue(qtbot, tmp_path):
    runs = (Run({"batch": 4}), Run({"batch": 1 << 20}), Run({"batch": 2}))
    written = []
    options = LaunchOptions(LINEAR, SessionOptions(memory_limit=2 * MIB), runs)
    with open_window(tmp_path, options, [written.append]) as window:
        assert column_of(window, "event") == ["load", "run", "failed", "run"]
        assert window.limit_picker.currentText() == "2 MiB"
        assert written == list(window.workspace.histories.shown.history)
        assert "run" in window.notices.cards, "the run that was already waiting must not hide the failure"


def test_shapes_dropped_with_their_model_wait_for_it(window, tmp_path):
    shapes = tmp_path / "traffic.csv"
    shapes.write_text("\ufeffnote;Batch\r\nfirst;4\r\n;\r\nsecond;7\r\n", encoding="utf-8")
    drop(window, shapes)
    assert "Open the model first" in visible_text(window.notices)
    drop(window, shapes, LINEAR)
    assert column_of(window, "shapes") == ["", "batch=4", "batch=7"]
    assert not window.notices.cards


def test_a_dropped_archive_sets_values_and_fixes_dimensions(linear, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=np.ones((5, 2), np.float32))
    drop(linear, tmp_path / "inputs.npz")
    field = linear.editor.fields["batch"]
    assert (field.text(), field.isEnabled()) == ("5", False)
    run_shapes(linear)
    assert column_of(linear, "shapes")[-1] == "batch=5"


@pytest.mark.parametrize(("name", "headline"), [("ort-leaks.json", "Leak"), ("ort-settles.json", "No leak")])
def test_a_profile_opens_as_the_other_runtimes_history(window, name, headline):
    drop(window, PROFILES / name)
    assert window.verdict_panel.headline.text() == headline
    assert window.tiles.whose.text() == "ONNX Runtime, CPU, measured"
    timeline = window.tabs.view("Timeline")
    assert cells(timeline.nodes, "Operator")
    assert not timeline.allocations.isVisible() and not window.verdict_panel.soak_button.isVisible()


def test_a_loaders_warning_is_shown(window):
    drop(window, SAMPLES / "newer-ir.onnx")
    assert window.workspace.next_run.model.warnings[0] in visible_text(window.notices)


def test_another_model_keeps_the_earlier_history(linear):
    run_shapes(linear, batch=4)
    drop(linear, SAMPLES / "minus-one-dim.onnx")
    picker = linear.tabs.history_picker
    assert picker.isVisible()
    assert [picker.itemText(index) for index in range(2)] == ["linear.onnx", "minus-one-dim.onnx"]
    picker.activated.emit(0)
    assert cells(linear.tabs.view("Timeline").table, "Shapes") == ["", "batch=4"]
    run_shapes(linear)
    assert picker.currentText() == "minus-one-dim.onnx", "a new run brings its own history back"


@pytest.mark.parametrize("paused", [False, True])
def test_waiting_runs_give_way_only_to_a_model_that_loads(linear, tmp_path, paused):
    workspace = linear.workspace
    workspace.queue.pause(paused)
    workspace.enqueue(Run({"batch": 2}, repeats=1_000_000))
    broken = tmp_path / "broken.onnx"
    broken.write_text("<html>")
    drag_in(linear, broken)()
    wait_for(lambda: "HTML" in visible_text(linear))
    assert workspace.queue.has_work
    assert "Cannot open the model" in visible_text(linear.notices)
    assert button_named(linear.notices, "Open another…").isVisible()

    drop(linear, SAMPLES / "minus-one-dim.onnx")
    assert "minus-one-dim.onnx" in linear.windowTitle()
    assert not workspace.queue.has_work
