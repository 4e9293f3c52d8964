"""ONNX Runtime as the window's second runtime. These run the real one, on the CPU."""

import json
import venv

import onnxruntime
import psutil
import pytest
from PySide6.QtTest import QTest

from arenascope import format_bytes
from arenascope_app.gui.panels.runtime_dialog import RuntimeDialog
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.requests import SessionOptions
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_resources import LINEAR
from support.window import (
    button_named,
    cells,
    click,
    click_tab,
    column_of,
    drop,
    open_window,
    run_shapes,
    settle,
    visible_text,
    wait_for,
)

MIB = 1 << 20
THEIRS = f"ONNX Runtime {onnxruntime.__version__}, CPU"
LARGE = 1 << 20  # rows of two floats: each tensor of linear.onnx takes 8 MiB

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def no_leaked_process():
    before = set(psutil.Process().children())
    yield
    assert not set(psutil.Process().children()) - before


def pick(picker, text):
    picker.setCurrentIndex(picker.findText(text))
    picker.activated.emit(picker.currentIndex())


def launched_with(**target):
    return LaunchOptions(LINEAR, SessionOptions(Target(runtime=ONNX_RUNTIME, **target)), runtime_given=True)


def tiles(window):
    shown = (tile for tile in vars(window.tiles).values() if hasattr(tile, "figure") and tile.isVisible())
    return {tile.title.text(): tile.figure.text() for tile in shown}


def test_each_runtime_has_its_history_and_every_figure_says_whose_it_is(linear, tmp_path):
    window, need = linear, linear.editor.need
    run_shapes(window, batch=LARGE)
    ours = window.workspace.histories.shown
    assert window.tiles.whose.text().startswith("Arenascope, measured")
    assert need.whose.text() == "Arenascope, planned"

    pick(window.runtime_picker, ONNX_RUNTIME)
    assert not need.whose.isVisible()  # our plan is gone at once
    settle(window)
    assert (window.adapter_picker.title.text(), window.adapter_picker.currentText()) == ("Provider", "CPU")
    for _ in range(3):
        run_shapes(window)
    last = window.workspace.histories.snapshot
    assert column_of(window, "runtime") == [ONNX_RUNTIME] * 4 and last.arena_bytes >= 8 * MIB
    assert window.tiles.whose.text() == f"{THEIRS}, measured"
    assert tiles(window)["Total"] == format_bytes(last.constant_bytes + last.arena_bytes)
    assert need.whose.text() == "ONNX Runtime, CPU, predicted"
    assert window.workspace.next_run.prediction.arena_bytes == pytest.approx(last.arena_bytes, rel=0.05)

    window.exporter.export_csv(tmp_path / "theirs.csv")
    settle(window)
    assert list(open_history(tmp_path / "theirs.csv").history) == list(
        window.workspace.histories.shown.history
    )

    window.workspace.histories.select(1)
    click_tab(window, "Peak")
    peak = window.tabs.view("Peak")
    assert peak.whose.text() == f"{THEIRS}, measured"
    if last.required_bytes is not None:  # older versions have no memory by node
        assert cells(peak.nodes.table, "In use")[0] == format_bytes(column_of(window, "required_bytes")[1])

    pick(window.runtime_picker, OUR_RUNTIME)
    settle(window)
    assert window.workspace.histories.shown is ours and peak.whose.text() == "Arenascope, planned"
    assert not window.notices.cards


def test_compare_runs_the_other_runtime_beside_the_session(linear):
    run_shapes(linear, batch=LARGE)
    click_tab(linear, "Compare")
    view = linear.tabs.view("Compare")
    click(view.way_buttons["runtime"])
    settle(linear)
    ours, theirs = (side.history[-1] for side in view.sides)
    assert (ours.runtime, theirs.runtime, theirs.shapes) == (OUR_RUNTIME, ONNX_RUNTIME, ours.shapes)
    assert view.result.lineup.summaries["total_bytes"] == (
        ours.constant_bytes + ours.arena_bytes,
        theirs.constant_bytes + theirs.arena_bytes,
    )
    assert f"{THEIRS}, measured" in view.result.notes.text()
    assert [cell.split()[1] for cell in cells(view.result.sides, "Largest")] == ["planned", "predicted"]
    assert view.result.lineup.outputs[1] < 1e-6
    run_shapes(linear)
    assert linear.runtime_picker.currentText() == OUR_RUNTIME
    assert column_of(linear, "event") == ["load", "run", "run"]  # in the same session as before


def test_without_counters_the_process_is_charted_and_the_window_says_so(qtbot, tmp_path):
    with open_window(tmp_path, launched_with(options=(("enable_cpu_mem_arena", "false"),))) as window:
        run_shapes(window, batch=4)
        resident = window.workspace.histories.snapshot.host_bytes
        assert tiles(window) == {"Host memory": format_bytes(resident)}
        assert "arena is turned off" in visible_text(window.tiles)
        chart = window.tabs.view("Timeline").memory
        assert chart.title.text() == "Process memory" and chart.box.viewRange()[1][1] >= resident
        assert "No prediction" in visible_text(window.editor.need)
    assert json.loads((tmp_path / "settings.json").read_text())["runtime"] == ""  # flags last for one launch


def test_a_model_that_we_refuse_opens_there_in_one_click(window, tmp_path):
    from onnx import TensorProto, helper, save

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 3]) for name in "xy")
    node = helper.make_node("Normalizer", ["x"], ["y"], domain="ai.onnx.ml", norm="L1")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(helper.make_graph([node], "g", [x], [y]), opset_imports=opsets, ir_version=8)
    save(model, tmp_path / "ml.onnx")
    (tmp_path / "page.onnx").write_text("<html>")

    drop(window, tmp_path / "page.onnx")
    assert [button.text() for button in window.notices.cards["run"].buttons] == ["Open another…"]
    drop(window, tmp_path / "ml.onnx")
    click(button_named(window.notices, "Open it with ONNX Runtime"))
    settle(window)
    run_shapes(window, rows=5)
    assert column_of(window, "shapes") == ["", "rows=5"] and "run" not in window.notices.cards
    for title in ("Peak", "Scaling", "Fit", "Compare"):
        click_tab(window, title)
    assert "run" not in window.notices.cards

    pick(window.runtime_picker, OUR_RUNTIME)
    settle(window)
    assert "Normalizer" in visible_text(window.notices)
    click(button_named(window.notices, "Switch to ONNX Runtime"))
    settle(window)
    assert column_of(window, "event") == ["load", "run", "load"]


def test_with_none_installed_the_card_says_what_to_install_and_ours_works(qtbot, tmp_path):
    venv.create(tmp_path / "bare")
    with open_window(tmp_path, launched_with(python=str(tmp_path / "bare"))) as window:
        assert "pip install onnxruntime" in visible_text(window.notices)
        assert "--python" not in visible_text(window)
        click(button_named(window.notices, "Use Arenascope's runtime"))
        settle(window)
        run_shapes(window, batch=4)
        assert column_of(window, "runtime") == [OUR_RUNTIME] * 2 and not window.notices.cards


def test_settings_are_checked_remembered_and_kept_for_each_provider(qtbot, tmp_path):
    with open_window(tmp_path) as window:
        pick(window.runtime_picker, "ONNX Runtime settings…")
        dialog = window.findChild(RuntimeDialog)
        QTest.keyClicks(dialog.options, "enable_mem_patern=false")
        assert (
            "Did you mean enable_mem_pattern?" in dialog.problem.text() and not dialog.use_button.isEnabled()
        )
        dialog.options.clear()
        dialog.common.actions()[0].trigger()
        wait_for(lambda: onnxruntime.__version__ in dialog.found.text())
        click(dialog.use_button)
        settle(window)
        setup = window.workspace.setup
        chosen = setup.target
        assert chosen == Target(runtime=ONNX_RUNTIME, options=(("enable_mem_pattern", "false"),))
        setup.set_provider("CUDAExecutionProvider")
        assert setup.target.options == ()
        pick(window.adapter_picker, "CPU")
        assert setup.target == chosen and not window.notices.cards
    with open_window(tmp_path) as window:
        assert window.workspace.setup.target == chosen
    with open_window(tmp_path, LaunchOptions(runtime_given=True)) as window:
        setup = window.workspace.setup
        assert setup.runtime == OUR_RUNTIME and setup.target_on(ONNX_RUNTIME) == chosen


def test_a_killed_child_is_a_failed_row_and_the_next_run_has_a_new_one(qtbot, tmp_path):
    others = set(psutil.Process().children())
    with open_window(tmp_path, launched_with()) as window:
        (child,) = set(psutil.Process().children()) - others
        child.kill()
        run_shapes(window, batch=4)
        assert "ONNX Runtime failed" in visible_text(window.notices)
        run_shapes(window)
        assert column_of(window, "event") == ["load", "failed", "load", "run"] and not window.notices.cards

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            pick(window.adapter_picker, "CUDA (estimate)")
            settle(window)
            assert "estimate" in visible_text(window.editor.need) and not window.notices.cards
