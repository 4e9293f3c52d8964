import onnx

from arenascope_app.gui.views.scaling import AGAINST_TIME
from support import roomy_models
from support.oracle import assert_same, expected, normal
from support.roomy_models import MIB
from support.window import (
    button_named,
    cells,
    click,
    click_tab,
    column_of,
    drop,
    run_shapes,
    settle,
    type_into,
    visible_text,
)


def open_model(window, tmp_path, data, **sizes):
    (path := tmp_path / "model.onnx").write_bytes(data)
    drop(window, path)
    for name, size in sizes.items():
        type_into(window.editor.fields[name], size)
    settle(window)


def test_one_click_on_the_card_runs_it_in_slices_and_peak_shows_them(window, tmp_path):
    open_model(window, tmp_path, roomy_models.widening())
    assert not window.editor.make_fit.isVisible()
    type_into(window.limit_picker.lineEdit(), "4 MiB", enter=True)
    run_shapes(window, rows=2000)
    assert "--make-fit" not in visible_text(window.notices)
    click(button_named(window.notices, "Make it fit"))
    settle(window)
    last = window.workspace.histories.snapshot
    assert (last.event, last.shapes, last.make_fit) == ("run", "rows=2000", True)
    assert last.total_bytes == window.workspace.next_run.plan.total_bytes <= 4 * MIB
    assert window.editor.make_fit.isChecked() and not window.notices.cards
    assert "Arenascope, made to fit, planned" in visible_text(window.editor)
    click_tab(window, "Peak")
    assert "This step runs in" in visible_text(window.tabs.view("Peak"))

    click(window.editor.make_fit)
    settle(window)
    assert "over the 4 MiB limit" in visible_text(window.editor)


def test_a_model_whose_weights_do_not_fit_opens_with_one_click(window, tmp_path):
    window.workspace.setup.set_memory_limit(3 * MIB)
    open_model(window, tmp_path, roomy_models.heavy())
    click(button_named(window.notices, "Make it fit"))
    run_shapes(window, tokens=8)
    assert column_of(window, "event")[-1] == "run" and column_of(window, "streamed_bytes")[-1] >= 9 * MIB


def test_scaling_measures_memory_against_time_and_that_is_no_leak(window, tmp_path):
    open_model(window, tmp_path, roomy_models.widening(), rows=1024)
    window.workspace.setup.set_make_fit(True)
    click_tab(window, "Scaling")
    view = window.tabs.view("Scaling")
    view.first.choose(AGAINST_TIME)
    settle(window)
    page = view.against_time
    assert set(cells(page.table, "Measured")) == {"–"} and "The floor is" in page.caption.text()
    click(page.measure)
    settle(window)
    assert cells(page.table, "Measured")[0] == "1.00×" and cells(page.table, "Measured")[1] != "–"
    assert window.workspace.histories.shown.judge.verdict().verdict != "leak"
    page.table.selectRow(2)
    chosen = page.curve.deals[2]
    click(page.use)
    settle(window)
    assert window.workspace.next_run.plan.total_bytes == chosen.total_bytes


def test_fit_lists_the_remedies_and_writes_the_file(window, tmp_path, answer_dialogs, ours_alone):
    data = roomy_models.widening()
    open_model(window, tmp_path, data, rows=4096)
    click_tab(window, "Fit")
    view = window.tabs.view("Fit")
    type_into(view.budget.lineEdit(), "20 MiB", enter=True)
    view.pages.setCurrentWidget(page := view.shrink)
    settle(window)
    assert f"Left whole, rows={view.answer.value(view.answer.leading)} fits" in page.ours.text.text()
    click(button_named(page, "Find the remedies"))
    settle(window)
    assert cells(page.table, "Remedy")[:2] == ["Slices (chosen)", "Settings"]
    assert "ONNX Runtime" in page.details.text() and "measured" in page.details.text()

    answer_dialogs(tmp_path / "model.onnx")
    click(page.write_button)
    settle(window)
    assert "never replaced" in visible_text(window.notices) and (tmp_path / "model.onnx").read_bytes() == data
    out, feeds = answer_dialogs(tmp_path / "small.onnx"), {"x": normal(5000, 8)}
    click(page.write_button)
    settle(window)
    assert_same(expected(out.read_bytes(), feeds), expected(data, feeds), atol=1e-5)


def test_a_model_with_fixed_shapes_has_remedies_too(window, tmp_path):
    proto = onnx.load_from_string(roomy_models.widening())
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 2048
    open_model(window, tmp_path, proto.SerializeToString())
    click_tab(window, "Fit")
    view = window.tabs.view("Fit")
    click(button_named(view, "Make it fit"))
    type_into(view.budget.lineEdit(), "4 MiB", enter=True)
    settle(window)
    click(button_named(view, "Turn it on"))
    settle(window)
    assert window.workspace.setup.memory_limit == 4 * MIB and window.workspace.next_run.plan.slices
