"""What outlasts the window: exports, histories and settings."""

import csv
import dataclasses
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import arenascope
from arenascope_app.gui import settings
from arenascope_app.gui.kit import theme
from arenascope_app.monitor import journal
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.state.named_history import NamedHistory
from arenascope_resources import LINEAR
from support.text_models import SAMPLES
from support.window import click, column_of, drop, open_window, run_shapes, settle, visible_text


def test_the_exported_csv_has_every_row_and_reopens_whole(window, tmp_path, answer_dialogs):
    assert not window.export_button.isEnabled()
    window.opener.play_reference()
    settle(window)
    path = answer_dialogs(tmp_path / "history.csv")
    click(window.export_button)
    settle(window)
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["arena_bytes"]) >> 20 for row in rows] == [0, 1, 1, 1, 4, 4, 4]
    assert "7 rows" in window.statusBar().currentMessage()

    drop(window, path)
    live, reopened = window.workspace.histories.all
    assert window.workspace.histories.shown is reopened and list(reopened.history) == list(live.history)
    assert window.verdict_panel.headline.text() == "No leak"


def test_a_trace_times_the_selected_run(linear, tmp_path, answer_dialogs):
    for batch in (6, 2):
        run_shapes(linear, batch=batch)
    linear.workspace.histories.select(1)
    path = answer_dialogs(tmp_path / "trace.json")
    linear.menus.commands["Export Chrome trace"].trigger()
    settle(linear)
    trace = json.loads(path.read_text())
    assert trace["otherData"]["dimensions"] == {"batch": 6}
    assert any(event.get("cat") == "matmul" for event in trace["traceEvents"])


def test_closing_keeps_the_history_and_remembers_the_rest(qtbot, tmp_path):
    model = shutil.copy(LINEAR, tmp_path / "mine.onnx")
    with open_window(tmp_path, size=(760, 640)) as window:
        drop(window, model)
        run_shapes(window, batch=77)
        window.menus.commands["Right panels"].trigger()
        window.tabs.view("Timeline").splitter.moveSplitter(150, 1)
        heights, size = window.tabs.view("Timeline").splitter.sizes(), window.size()
        window.menus.commands["Dark"].trigger()

    with open_window(tmp_path, size=None) as window:
        assert not window.notices.cards, "a clean exit is no crash"
        assert theme.current().dark
        window.menus.commands["System"].trigger()
        assert str(tmp_path) in visible_text(window.welcome)
        drop(window, model)
        assert window.editor.fields["batch"].text() == "77"
        assert not window.verdict_panel.isVisible() and window.height() == size.height()
        window.menus.earlier.aboutToShow.emit()
        (entry,) = window.menus.earlier.actions()
        entry.trigger()
        settle(window)
        assert column_of(window, "shapes") == ["", "batch=77"]
        assert window.tabs.view("Timeline").splitter.sizes() == pytest.approx(heights, abs=12)


def test_the_adapter_is_remembered_by_name_and_forgotten_once_it_is_gone(qtbot, tmp_path, monkeypatch):
    real = arenascope.choose_adapter(arenascope.adapters())

    def machine_has(*names):
        described = [replace(real, index=index, name=name) for index, name in enumerate(names)]
        monkeypatch.setattr(arenascope, "adapters", lambda: described)

    machine_has("first", "second")
    with open_window(tmp_path) as window:
        window.adapter_picker.activated.emit(1)
    machine_has("new", "first", "second")
    with open_window(tmp_path) as window:
        assert window.workspace.setup.adapter.index == 2 and "second" in window.adapter_picker.currentText()
    machine_has("first")
    with open_window(tmp_path, LaunchOptions(LINEAR)) as window:
        assert column_of(window, "event") == ["load"]


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"[1]", b'{"theme": "dark", "rec', b"[" * 100_000])
def test_unreadable_settings_give_the_defaults(tmp_path, content):
    (tmp_path / "settings.json").write_bytes(content)
    assert settings.load(tmp_path / "settings.json") == settings.Settings()


def test_damaged_entries_are_dropped_and_a_newer_versions_are_kept(qtbot, tmp_path):
    stored = {
        "version": 9,
        "novelty": [1],
        "recent": ["kept.onnx"],
        "theme": ["dark"],
        "geometry": "zz01d9d0cb",
        "splitters": {"panels": [1, 2], "timeline": [0, 0, 0]},
        "shapes": {"m": {"batch": -1}},
        "adapter_index": True,
    }
    path = tmp_path / "settings.json"
    path.write_text(json.dumps(stored))
    with open_window(tmp_path) as window:
        assert window.preferences.settings.recent == ["kept.onnx"]
    saved = json.loads(path.read_text())
    assert (saved["version"], saved["novelty"], saved["theme"], saved["shapes"]) == (9, [1], "system", {})


def test_an_earlier_launch_comes_back_as_one_history_for_each_model(linear):
    run_shapes(linear, batch=4)
    drop(linear, SAMPLES / "minus-one-dim.onnx")
    run_shapes(linear)
    before = [list(source.history) for source in linear.workspace.histories.all]
    linear.close()
    (launch,) = journal.kept(linear.journal_folder)
    assert [list(source.history) for source in NamedHistory.of_journal(launch.read())] == before


@pytest.mark.parametrize("release", ["0.1", "0.2"])
def test_settings_of_each_release_open_whole(release):
    path = Path(__file__).parents[1] / f"data/settings-{release}.json"
    stored = json.loads(path.read_bytes())
    del stored["version"]
    assert dataclasses.asdict(settings.load(path)).items() >= stored.items()
