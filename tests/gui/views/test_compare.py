import csv

import pytest

from arenascope_app.gui.kit import dialogs, theme
from arenascope_app.gui.views.compare import CompareView
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, Snapshot
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.state.named_history import NamedHistory
from support import growing_models


@pytest.fixture
def view(bench):
    bench.open(name="=first.onnx", batch=2, length=16)
    return bench.show(CompareView)


def sides(view):
    return [side.currentText() for side in view.sides]


def answer_dialogs(monkeypatch, path):
    for name in ("ask_open", "ask_save"):
        monkeypatch.setattr(dialogs, name, lambda *_: path)


def made_up(name, needs, **cells):
    runs = (Snapshot(event="run", shapes=name, required_bytes=need, **cells) for need in needs)
    return NamedHistory(name, History(runs))


def test_one_click_compares_fused_with_as_written_and_leaves_the_mode_alone(bench, view):
    workspace, changes = bench.workspace, []
    live = workspace.histories.live
    workspace.setup.changed.connect(lambda: changes.append(workspace.setup.target))
    view.way_buttons["mode"].click()
    bench.settle()
    assert sides(view) == ["=first.onnx, as written", "=first.onnx"]
    plans = [
        bench.workspace.next_run.model.plan(bench.workspace.next_run.shapes, optimize=mode)
        for mode in (False, True)
    ]
    difference = view.result.digest.summaries["required_bytes"]
    assert [difference.a, difference.b] == [plan.required_bytes for plan in plans]
    assert not changes and workspace.histories.shown is workspace.histories.live is live


def test_another_model_makes_the_same_runs_and_the_result_exports(bench, view, monkeypatch, tmp_path):
    bench.run(batch=1)
    bench.run(batch=3)
    answer_dialogs(monkeypatch, bench.write(growing_models.encoder(), "second.onnx"))
    view.way_buttons["model"].click()
    bench.settle()
    assert sides(view) == ["=first.onnx", "second.onnx"]
    assert view.result.caption.text().startswith("2 pairs of runs matched by shapes. All have length=16.")
    assert view.result.tiles["constant_bytes"].change.text() == "same"
    answer_dialogs(monkeypatch, tmp_path / "out.csv")
    view.export_button.click()
    bench.qtbot.waitUntil(view.notice.isVisible)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["a"], row["b_shapes"]) for row in csv.DictReader(file)]
    assert rows == [("'=first.onnx", "batch=1,length=16"), ("'=first.onnx", "batch=3,length=16")]


def test_a_model_that_does_not_load_leaves_the_first_side(bench, view, monkeypatch):
    answer_dialogs(monkeypatch, bench.write(b"<html>", "page.onnx"))
    view.way_buttons["model"].click()
    bench.settle()
    assert [failure.kind for failure in bench.failures] == ["model"]
    assert (
        "=first.onnx needs a second side" in view.message.detail.text()
        and view.way_buttons["model"].isEnabled()
    )


def test_an_exported_csv_is_set_against_the_history_with_its_shapes(bench, view, monkeypatch, tmp_path):
    bench.run()
    bench.workspace.histories.add(made_up("unrelated", [1]))
    export_csv(bench.workspace.histories.live.history, tmp_path / "old.csv")
    answer_dialogs(monkeypatch, tmp_path / "old.csv")
    view.menu_actions["file"].trigger()
    bench.qtbot.waitUntil(lambda: sides(view) == ["=first.onnx", "old.csv"])
    view.swap_button.click()
    bench.settle()
    assert sides(view) == ["old.csv", "=first.onnx"]


def test_another_runtime_is_labelled_and_its_missing_figures_stay_missing(bench):
    bench.workspace.histories.add(made_up("ours", [100, 200], constant_bytes=16))
    bench.workspace.histories.add(made_up("theirs", [400, 150, 7], runtime=ONNX_RUNTIME))
    view = bench.show(CompareView)
    result = view.result
    assert sides(view)[1] == "theirs (ONNX Runtime)" and ONNX_RUNTIME in view.notice.text.text()
    assert result.tiles["required_bytes"].change.text() == "2×"
    assert result.tiles["constant_bytes"].sides.text() == "16 B → –"
    assert "by order" in result.caption.text() and "1 run on one side only" in result.caption.text()
    bench.click(result.chart, 1, 50)
    assert result.table.currentIndex().row() == 1
    assert result.chart.hover(1, 50).rows[-1][1] == "−50 B (−25%)"


def test_one_spike_among_many_runs_is_drawn(bench):
    bench.workspace.histories.add(made_up("a", [100] * 6000))
    bench.workspace.histories.add(made_up("b", [100] * 3001 + [900] + [100] * 2998))
    chart = bench.show(CompareView).result.chart
    image, height = chart.view.viewport().grab().toImage(), bench.pixel(chart, 0, 800).y()
    assert theme.color("required").name() in {
        image.pixelColor(x, height).name() for x in range(image.width())
    }
