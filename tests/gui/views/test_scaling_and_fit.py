from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from arenascope_app.gui.views.compare import CompareView
from arenascope_app.gui.views.fit import FitView
from arenascope_app.gui.views.peak import PeakView
from arenascope_app.gui.views.scaling import ScalingView
from support import growing_models
from support.text_models import build
from support.window import cells

MIB, GIB = 1 << 20, 1 << 30

pytestmark = pytest.mark.usefixtures("ours_alone")


def largest_of(answer):
    return answer.value(answer.largest)


def wait_for_proof(bench, view):
    bench.qtbot.waitUntil(lambda: not view.proof.trials.busy, timeout=60_000)
    bench.settle()


def type_budget(bench, view, text):
    view.budget.lineEdit().selectAll()
    bench.qtbot.keyClicks(view.budget.lineEdit(), text)
    bench.qtbot.keyClick(view.budget.lineEdit(), Qt.Key.Key_Return)
    bench.settle()


@pytest.fixture
def fit(bench):
    bench.open(batch=1, length=200)
    return bench.show(FitView)


@pytest.fixture
def scaling(bench):
    bench.open(batch=2, length=200)
    view = bench.show(ScalingView)
    type_budget(bench, view, "8 MiB")
    return view


def test_one_click_on_a_budget_gives_the_largest_batch_and_why(bench, fit):
    fit.shortcuts[2 * GIB].click()
    bench.settle()
    largest, model = largest_of(fit.answer), bench.workspace.next_run.model
    assert fit.card.headline.text() == f"batch = {largest:,}"
    needs = [model.plan({"batch": batch, "length": 200}).total_bytes for batch in (largest, largest + 1)]
    assert needs[0] <= 2 * GIB < needs[1]
    assert fit.card.binds.text() == "Limited by the budget"
    cause = fit.why.causes.table.rows[0]
    assert (cause.tensor.name, cause.growth.text()) == ("scores", "4 x batch x length^2 B")
    assert sum(share.nbytes for share in fit.card.usage.shares) == 2 * GIB


def test_the_model_can_bind_and_its_peak_is_one_click_away(bench, fit):
    fit.dimension.choose("length")
    bench.settle()
    assert (fit.card.headline.text(), fit.card.binds.text()) == ("length = 300", "Limited by the model")
    with bench.qtbot.waitSignal(bench.workspace.view_requested) as requested:
        fit.peak_button.click()
    assert (requested.args, bench.workspace.next_run.shapes) == (["Peak"], {"batch": 1, "length": 300})


@pytest.mark.parametrize(("kind", "binds"), [("discrete", "device"), ("software", "budget")])
def test_only_a_real_adapter_decides_the_headline(bench, fit, kind, binds):
    setup = bench.workspace.setup
    adapter = replace(setup.adapter, kind=kind, max_allocation_bytes=10 * 200 * 200 * 4)
    setup.devices[setup.runtime] = replace(setup.devices[setup.runtime], found=(adapter,))
    type_budget(bench, fit, "64 MiB")
    assert (fit.answer.limited_by, largest_of(fit.answer.on_adapter or fit.answer)) == (binds, 10)
    assert fit.aside.isVisible()


def test_the_proof_runs_under_the_budget(bench, fit):
    type_budget(bench, fit, "3 MiB")
    fit.proof.button.click()
    wait_for_proof(bench, fit)
    ran = bench.workspace.histories.live.history[-1]
    assert (ran.event, ran.memory_limit) == ("run", 3 * MIB)
    assert ran.shapes == f"batch={largest_of(fit.answer)},length=200"
    assert fit.proof.notice.text.text().startswith("Proved")
    assert bench.workspace.setup.memory_limit is None
    type_budget(bench, fit, "4 MiB")
    assert not fit.proof.notice.isVisible()


def test_a_cancelled_proof_proves_nothing(bench, fit):
    bench.workspace.queue.pause(True)
    fit.proof.button.click()
    fit.proof.notice.button.click()
    bench.settle()
    assert "cancelled" in fit.proof.notice.text.text() and fit.proof.button.isEnabled()


def test_a_bad_or_tiny_budget_is_explained(bench, fit):
    before = fit.card.headline.text()
    type_budget(bench, fit, "two gigs")
    assert fit.card.headline.text() == before and "Cannot read" in fit.budget.accessibleDescription()
    type_budget(bench, fit, "1 KiB")
    assert fit.card.headline.text() == "Nothing fits" and not fit.proof.button.isVisible()


def test_the_budget_follows_the_memory_limit_in_both_views(bench, fit):
    scaling = bench.show(ScalingView)
    bench.workspace.setup.set_memory_limit(5 * MIB)
    bench.settle()
    assert fit.budget.currentText() == scaling.budget.currentText() == "5 MiB"
    assert largest_of(fit.answer) == largest_of(scaling.stage.fit)


def test_the_curve_crosses_the_budget_with_measured_runs_on_it(bench, scaling):
    bench.run(batch=3)
    bench.run(batch=3, length=8)  # another length, so not on this curve
    points = scaling.curve.curve.points
    assert points[0].total_bytes < 8 * MIB < points[-1].total_bytes
    plan = bench.workspace.next_run.model.plan({"batch": 3, "length": 200})
    assert [run.needed_bytes for run in scaling.curve.runs] == [plan.constant_bytes + plan.required_bytes]
    assert scaling.laws.table.rows[0].growth.text() == "4 x batch x length^2 B"
    stage, chosen = scaling.stage, points[10].dimensions
    bench.click(scaling.curve, chosen["batch"], 4 * MIB)
    assert bench.workspace.next_run.shapes == chosen and scaling.stage is stage


def test_the_curve_says_where_the_responsible_tensor_changes(bench, scaling):
    scaling.first.choose("length")
    bench.settle()
    assert scaling.highs[0].placeholderText() == "300"
    assert scaling.curve.view.accessibleDescription().endswith("the largest tensor at the peak is scores.")
    assert not scaling.grab().isNull()


def test_a_second_dimension_gives_a_heat_map(bench, scaling):
    scaling.second.choose("length")
    bench.settle()
    grid = scaling.heat.grid
    assert scaling.heat.isVisible() and grid.complete and grid.rows.values[-1] == 300
    column, row = len(grid.columns.values) - 1, len(grid.rows.values) - 1
    assert "Over budget by" in [name for name, _, _ in scaling.heat.hover(column, row).rows]
    assert "Under budget by" in [name for name, _, _ in scaling.heat.hover(0, 0).rows]
    assert bench.color_at(scaling.heat, -0.4, 0) != bench.color_at(scaling.heat, column - 0.4, row)


def test_partial_plans_are_drawn_as_such_and_give_no_fit(bench):
    bench.open(growing_models.speaker())
    assert "partial" in bench.show(ScalingView).notice.text.text()
    fit = bench.show(FitView)
    assert fit.message.isVisible() and "depends on the data" in fit.message.detail.text()


@pytest.mark.parametrize("view_class", [ScalingView, FitView])
def test_a_model_of_fixed_shapes_says_that_its_batch_is_fixed(bench, view_class):
    bench.open(growing_models.fixed())
    assert bench.show(view_class).message.title.text() == "The batch is fixed at 2"


@pytest.mark.parametrize("view_class", [PeakView, ScalingView, FitView])
def test_views_need_no_adapter_and_rest_while_hidden(bench, monkeypatch, view_class):
    bench.settle()
    bench.workspace.setup.set_adapter("no such adapter")
    view = bench.show(view_class)
    assert view.message.title.text() == "No model yet"
    view.hide()
    started = []
    start = view.task.start
    monkeypatch.setattr(view.task, "start", lambda *job: (started.append(job), start(*job)))
    bench.open()
    assert bench.workspace.setup.adapter is None and not started
    view.show()
    view.hide()  # cuts the work short
    view.show()
    bench.settle()
    assert view.content.isVisible()


@pytest.mark.parametrize("view_class", [PeakView, ScalingView, FitView, CompareView])
def test_views_shrink_to_a_small_window(bench, view_class):
    bench.open(growing_models.encoder(wide="w" * 500), name="m" * 120 + ".onnx")
    assert not bench.failures
    size = bench.show(view_class).minimumSizeHint()
    assert size.width() <= 560 and size.height() <= 380


def test_a_proof_outlives_a_look_at_another_tab(bench, fit):
    type_budget(bench, fit, "2 MiB")
    fit.proof.button.click()
    fit.invalidate()
    fit.hide()  # with work pending, so that the answer is found again
    fit.show()
    wait_for_proof(bench, fit)
    assert fit.proof.notice.text.text().startswith("Proved")


def test_long_laws_are_shown_in_symbols_and_copied_in_full(bench):
    names = "batch_size, past_sequence_length, 4] old, float[batch_size, sequence_length, 4"
    text = f"g (float[{names}] new) => (float[?, ?, 4] both) {{ both = Concat<axis=1>(old, new) }}"
    bench.open(build(text), past_sequence_length=9)
    laws = bench.show(FitView).why.causes
    assert cells(laws.table, "Growth law")[0] == "16 × b × (p + s) B"
    assert laws.note.text() == "b = batch_size, p = past_sequence_length, s = sequence_length."
    laws.table.copy_selection()
    assert (
        "16 x batch_size x (past_sequence_length + sequence_length) B" in QGuiApplication.clipboard().text()
    )


@pytest.mark.parametrize("length", [301, 2**62])
def test_a_refused_value_of_the_varied_dimension_does_not_stop_the_search(bench, fit, length):
    fit.dimension.choose("length")
    bench.workspace.next_run.set_shapes({"length": length})
    bench.settle()
    assert fit.content.isVisible() and fit.card.headline.text() == "length = 300"
