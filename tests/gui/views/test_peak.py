import xml.etree.ElementTree as ElementTree

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage

from arenascope_app.gui.kit import theme
from arenascope_app.gui.views.peak import NEXT_RUN, SNAPSHOT, PeakView
from arenascope_app.gui.views.peak_details import TIMES
from arenascope_app.monitor.history import History
from arenascope_app.state.named_history import NamedHistory
from support import growing_models
from support.text_models import build

MIB = 1 << 20
MARKUP = "<b>wide</b> & <img src=x>"


@pytest.fixture
def view(bench):
    bench.open(growing_models.encoder(wide=MARKUP), batch=2, length=200)
    return bench.show(PeakView)


def names(view):
    return [row.tensor.name for row in view.details.tensors.rows]


def tensor(view, name):
    return next(tensor for tensor in view.details.shown.arena.tensors if tensor.name == name)


def middle(tensor):
    return tensor.first_step + 0.3, tensor.offset + tensor.nbytes * 0.2


def test_a_shape_not_yet_run_opens_at_its_peak(bench, view):
    largest = view.details.tensors.rows[0].tensor
    assert (largest.name, largest.nbytes, largest.producer) == ("scores", 2 * 200 * 200 * 4, "score")
    assert view.details.step.value() == bench.workspace.next_run.plan.peak_step
    assert sum(share.nbytes for share in view.details.breakdown.shares) == MIB
    assert view.details.weights.rows[0][0].name == "table"
    assert len(bench.workspace.histories.live.history.rows("run")) == 0


def test_the_map_draws_each_tensor_where_it_lies_and_a_click_selects_it(bench, view):
    charts, wide = view.details.charts, tensor(view, MARKUP)
    charts.coloring.choose("kind")
    assert bench.color_at(charts.map_chart, *middle(wide)) == theme.color("intermediate").name()
    assert charts.map_chart.hover(*middle(wide)).title == MARKUP
    bench.click(charts.map_chart, *middle(wide))
    table = view.details.tensors
    assert view.details.step.value() == wide.first_step
    assert table.rows[table.currentIndex().row()].tensor is wide
    assert "scores" not in names(view)


@pytest.mark.parametrize(
    ("by", "groups"), [("operator", ["matmul", "softmax", "matmul"]), ("layer", ["h.0", "h.0", "h.10"])]
)
def test_the_map_s_colours_are_those_that_its_legend_gives_to_operators_or_layers(bench, by, groups):
    text = """g (float[64, 64] x) => (float[64, 64] a, float[64, 64] b, float[64, 64] c) {
        ["/net/h.0/attn/MatMul"] a = MatMul(x, x)
        ["/net/h.0/Softmax_1"] b = Softmax(a)
        ["/net/h.10/mlp.1/MatMul"] c = MatMul(b, x) }"""
    bench.open(build(text))
    view = bench.show(PeakView)
    view.details.charts.coloring.choose(by)
    chart = view.details.charts.map_chart
    bench.qtbot.wait(10)  # for the legend to take its room
    legend = {theme.color(entry.color).name(): entry.text for entry in chart.legend.entries}
    view.details.charts.set_step(-1)  # the cursor tints what lies under it
    assert [legend[bench.color_at(chart, *middle(tensor(view, name)))] for name in "abc"] == groups


def test_search_lists_tensors_of_every_step_and_fades_the_rest(bench, view):
    before = bench.color_at(view.details.charts.map_chart, *middle(tensor(view, "scores")))
    bench.qtbot.keyClicks(view.search, "WIDEN img")
    assert names(view) == [MARKUP]
    faded = bench.color_at(view.details.charts.map_chart, *middle(tensor(view, "scores")))
    assert faded != before
    bench.qtbot.keyClick(view.search, Qt.Key.Key_Return)
    assert view.details.step.value() == tensor(view, MARKUP).first_step
    view.search.clear()
    assert len(names(view)) > 1


def test_the_keyboard_steps_and_zooms(bench, view):
    charts, peak = view.details.charts, view.details.step.value()
    for key in (Qt.Key.Key_Home, Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Plus):
        bench.qtbot.keyClick(charts, key)
    assert view.details.step.value() == 1
    low, high = charts.live_chart.plot.viewRange()[0]
    assert high - low < len(bench.workspace.next_run.plan.steps)
    assert charts.map_chart.reset_button.isVisible()
    for key in (Qt.Key.Key_0, Qt.Key.Key_P):
        bench.qtbot.keyClick(charts, key)
    assert (view.details.step.value(), charts.map_chart.reset_button.isVisible()) == (peak, False)


def test_a_snapshot_counts_the_capacity_that_a_larger_run_left(bench, view):
    bench.run(batch=8, length=300)
    bench.run(batch=1, length=4)
    assert view.subject.key == NEXT_RUN
    bench.workspace.histories.select(2)
    bench.settle()
    snapshot, shares = bench.workspace.histories.snapshot, view.details.breakdown.shares
    assert view.subject.currentText() == "Run 2: batch=1, length=4"
    assert sum(share.nbytes for share in shares) == snapshot.arena_bytes > MIB
    assert shares[-1].nbytes == snapshot.arena_bytes - snapshot.required_bytes


def test_a_reopened_history_is_planned_again_only_with_its_own_model(bench, view):
    bench.run(batch=1, length=8)
    reopened = NamedHistory("export.csv", History(bench.workspace.histories.live.history))
    bench.workspace.histories.show(reopened)
    bench.settle()
    assert view.details.shown.arena.plan.required_bytes == reopened.history[-1].required_bytes
    bench.open(growing_models.patches())  # another model under the same name
    bench.workspace.histories.show(reopened)
    bench.settle()
    assert view.message.isVisible() and "not open" in view.message.title.text()


def test_one_click_measures_each_step(bench, view):
    view.details.tabs.setCurrentIndex(TIMES)
    view.details.measure.click()
    bench.settle()
    rows = view.details.steps.rows
    assert view.subject.key == SNAPSHOT and view.details.charts.time_chart.isVisible()
    assert len(rows) == len(bench.workspace.next_run.plan.steps)
    assert rows[0].ms == max(row.ms for row in rows) > 0


def test_a_partial_plan_says_so_and_a_run_completes_it(bench):
    bench.open(growing_models.needs_data(), length=8)
    view = bench.show(PeakView)
    assert "partial" in view.notice.text.text() and "find" in view.notice.text.text()
    view.notice.button.click()
    bench.settle()
    assert not view.details.shown.arena.plan.partial
    assert "depend on the data" in view.notice.text.text()


def test_an_upper_bound_says_so_and_a_run_shows_the_real_need(bench):
    bench.open(growing_models.bounded(), length=5000)
    view = bench.show(PeakView)
    bound = view.details.shown.arena.plan
    assert "upper bound" in view.notice.text.text()
    view.notice.button.click()
    bench.settle()
    assert view.details.shown.arena.plan.required_bytes < bound.required_bytes
    assert "upper bound" not in view.notice.text.text()


def test_a_missed_fusion_shows_only_at_steps_where_it_costs_memory(bench):
    bench.open(growing_models.unfused(), length=512)
    details = bench.show(PeakView).details
    assert details.missed.isVisible()
    assert "weigh gives the scores as an output" in details.missed.text.text()
    assert "1 MiB" in details.missed.text.text()
    details.step.setValue(0)
    assert not details.missed.isVisible()


def test_a_refused_shape_says_why_and_the_next_one_works(bench, view):
    bench.workspace.next_run.set_shapes({"length": 301})
    bench.settle()
    assert view.message.isVisible() and "300" in view.message.detail.text()
    bench.workspace.next_run.set_shapes({"length": 300, "batch": 2**40})
    bench.settle()
    assert view.details.tensors.rows[0].tensor.nbytes == 2**40 * 300 * 300 * 4
    assert not view.grab().isNull()


def test_the_map_saves_as_png_and_svg(view, tmp_path):
    view.details.charts.coloring.choose("kind")
    chart, color = view.details.charts.map_chart, theme.color("intermediate").name()
    chart.save(tmp_path / "map.png")
    chart.save(tmp_path / "map.svg")
    image = QImage(str(tmp_path / "map.png"))
    assert color in {image.pixelColor(x, image.height() // 2).name() for x in range(image.width())}
    assert color in {element.get("fill") for element in ElementTree.parse(tmp_path / "map.svg").iter()}
