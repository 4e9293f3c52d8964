import csv

import pytest

import arenascope
from arenascope_app.gui.kit import dialogs, theme
from arenascope_app.gui.views.compare import CompareView
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, Snapshot
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.state.named_history import NamedHistory
from arenascope_resources import LINEAR
from support import growing_models
from support.window import cells


@pytest.fixture
def view(bench):
    bench.open(name="=first.onnx", batch=2, length=16)
    return bench.show(CompareView)


def sides(view):
    return [side.name for side in view.sides]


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
    assert view.result.lineup.summaries["required_bytes"] == tuple(plan.required_bytes for plan in plans)
    assert not changes and workspace.histories.shown is workspace.histories.live is live


def test_another_model_makes_the_same_runs_and_the_result_exports(bench, view, monkeypatch, tmp_path):
    bench.run(batch=1)
    bench.run(batch=3)
    answer_dialogs(monkeypatch, bench.write(growing_models.encoder(), "second.onnx"))
    view.way_buttons["model"].click()
    bench.settle()
    assert sides(view) == ["=first.onnx", "second.onnx"]
    assert view.result.caption.text().startswith(
        "2 runs of each side, matched by shapes. All have length=16."
    )
    assert cells(view.result.sides, "Total")[1].endswith("(same)")
    assert cells(view.result.sides, "Outputs differ") == ["–", "not at all"]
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
    view.first.choose(view.sides[1])
    bench.settle()
    assert sides(view) == ["old.csv", "=first.onnx"]


def test_another_runtime_is_labelled_and_its_missing_figures_stay_missing(bench):
    bench.workspace.histories.add(made_up("ours", [100, 200], constant_bytes=16))
    bench.workspace.histories.add(made_up("theirs", [400, 150, 7], runtime=ONNX_RUNTIME))
    view = bench.show(CompareView)
    result = view.result
    assert "Only totals compare" in result.caption.text()
    assert cells(result.sides, "In use") == ["200 B", "400 B"]  # with no share, as they count differently
    assert cells(result.sides, "Weights") == ["16 B", "–"]
    assert "by order" in result.caption.text() and "1 more, which a side lacks" in result.caption.text()
    bench.click(result.chart, 1, 50)
    assert result.table.currentIndex().row() == 1
    assert result.chart.hover(1, 50).rows[-1][1] == "150 B"


def test_one_spike_among_many_runs_is_drawn(bench):
    bench.workspace.histories.add(made_up("a", [100] * 6000))
    bench.workspace.histories.add(made_up("b", [100] * 3001 + [900] + [100] * 2998))
    chart = bench.show(CompareView).result.chart
    image, height = chart.view.viewport().grab().toImage(), bench.pixel(chart, 0, 800).y()
    assert theme.color(theme.series(1)).name() in {
        image.pixelColor(x, height).name() for x in range(image.width())
    }


def test_a_third_model_joins_with_its_own_fit_and_can_leave_again(bench, view, monkeypatch):
    view.budget.setEditText("64 MiB")
    view.budget.activated.emit(-1)
    paths = [bench.folder / "=first.onnx"]
    for name in ("second.onnx", "third.onnx"):
        paths.append(bench.write(growing_models.encoder(), name))
        answer_dialogs(monkeypatch, paths[-1])
        view.menu_actions["model"].trigger()
        bench.settle()
    assert sides(view) == [path.name for path in paths]
    largest = arenascope.load(paths[0]).fit(64 << 20, "batch", {"length": 16}).plan.dimensions["batch"]
    assert cells(view.result.sides, "Largest, planned") == [f"{largest:,}", *[f"{largest:,} (same)"] * 2]
    view.menu.aboutToShow.emit()
    view.menu.actions()[1].trigger()
    bench.settle()
    assert cells(view.result.sides, "Side") == ["A  =first.onnx", "B  third.onnx"]


def test_a_file_that_was_overwritten_lends_its_fit_to_no_older_history(bench, view):
    bench.run()
    bench.open(name="second.onnx", batch=2, length=16)
    bench.write(LINEAR.read_bytes(), "=first.onnx")
    bench.run()
    assert list(view.result.lineup.fits) == [1]
    assert "=first.onnx has changed" in view.result.caption.text()


def test_models_are_run_for_their_outputs_only_when_the_user_asks(bench, view):
    bench.run()
    bench.open(name="second.onnx", batch=2, length=16)
    bench.run()
    assert view.result.lineup.outputs == {}
    view.result.outputs_button.click()
    bench.settle()
    assert view.result.lineup.outputs == {1: 0} and not view.result.outputs_button.isVisible()


def test_export_writes_the_chosen_sides_while_their_comparison_is_still_to_come(bench, monkeypatch, tmp_path):
    for name in "abc":
        bench.workspace.histories.add(made_up(name, [100]))
    view = bench.show(CompareView)
    assert sides(view) == ["b", "c"]
    answer_dialogs(monkeypatch, tmp_path / "out.csv")
    view.first.choose(bench.workspace.histories.all[0])
    assert view.busy
    view.export_button.click()
    bench.qtbot.waitUntil((tmp_path / "out.csv").exists)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        assert [(row["a"], row["b"], row["c"]) for row in csv.DictReader(file)] == [("a", "b", "c")]
