from dataclasses import replace
from fractions import Fraction

import pytest
from PySide6.QtGui import QGuiApplication

from arenascope_app.gui.views.fit import FitView
from arenascope_app.gui.views.fit_choices import Picture
from arenascope_app.gui.views.scaling import ScalingView
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from support import growing_models
from support.text_models import build
from support.window import cells

MIB = 1 << 20


def show_fit(bench, budget, model=None, **shapes):
    bench.open(model, **shapes)
    bench.workspace.setup.set_memory_limit(budget)
    return bench.show(FitView)


def open_page(bench, view, page):
    view.pages.setCurrentWidget(page)
    bench.settle()
    return page


def total(bench, **shapes):
    return bench.workspace.next_run.model.plan(shapes).total_bytes


@pytest.mark.usefixtures("ours_alone")
class TestOurRuntime:
    def test_the_largest_wide_image_with_headroom(self, bench):
        view = show_fit(bench, 10 * MIB, growing_models.picture())
        view.dimension.choose(Picture(("width", "height"), (16, 9)))
        view.headroom.choose(Fraction(1, 5))
        bench.settle()
        width, height = (int(side.replace(",", "")) for side in view.card.headline.text().split(" × "))
        assert width * 9 == height * 16
        assert total(bench, width=width, height=height) <= 8 * MIB
        assert total(bench, width=width + 16, height=height + 9) > 8 * MIB
        assert sum(share.nbytes for share in view.card.usage.shares) == 10 * MIB

    def test_the_safe_size_leads_and_the_curve_shows_why(self, bench):
        view = show_fit(bench, 8 * MIB, growing_models.padded(), batch=64)
        view.dimension.choose("length")
        scaling = bench.show(ScalingView)
        scaling.first.choose("length")
        bench.settle()
        assert view.card.headline.text() == "length ≤ 64" and "length=128" in view.card.notes.text()
        over = {
            point.dimensions["length"]: point.total_bytes > 8 * MIB for point in scaling.curve.curve.points
        }
        assert [over[length] for length in (64, 65, 128)] == [False, True, False]

    def test_the_table_has_the_largest_batch_at_each_length(self, bench):
        view = show_fit(bench, 4 * MIB)
        view.table.values.setText("100,200")
        page = open_page(bench, view, view.table)
        assert cells(page.table, "length") == ["100", "200"]
        for length, batch in zip((100, 200), map(int, cells(page.table, "batch")), strict=True):
            assert total(bench, batch=batch, length=length) <= 4 * MIB
            assert total(bench, batch=batch + 1, length=length) > 4 * MIB
        assert "Token budget" in page.summary.text() and not page.chart.grab().isNull()
        page.values.setText("many")
        page.values.editingFinished.emit()
        bench.settle()
        assert "Cannot read the range" in page.message.detail.text()

    def test_the_share_of_traffic_follows_the_budget(self, bench, answer_dialogs):
        view = show_fit(bench, 4 * MIB)
        answer_dialogs(bench.write(b"batch,length\n1,8\n1,8\n2,16\n64,300\n", "traffic.csv"))
        page = open_page(bench, view, view.traffic)
        page.message.button.click()
        bench.settle()
        assert (page.share.text(), cells(page.misfits, "Does not fit")) == (
            "75% fits",
            ["batch=64,length=300"],
        )
        view.shortcuts[1 << 30].click()
        bench.settle()
        assert page.share.text() == "100% fits"

    def test_sizes_that_depend_on_the_data_are_measured_on_request(self, bench):
        view = show_fit(bench, 3 * MIB // 2, growing_models.speaker(), length=8)
        assert "depends on the data" in view.message.detail.text()
        bench.workspace.queue.pause(True)
        view.message.button.click()
        view.message.button.click()
        assert "cancelled" in view.message.detail.text()
        bench.workspace.queue.pause(False)
        view.message.button.click()
        bench.qtbot.waitUntil(lambda: view.answer is not None, timeout=120_000)
        assert view.card.whose.text() == "Arenascope, measured"
        assert 1800 < view.answer.value(view.answer.largest) < 2100  # half of them make a frame of 1 KiB

    def test_axes_that_must_agree_grow_together_in_both_views(self, bench):
        text = "g (float[unk__1, 8] a, float[unk__2, 8] b) => (float[?, 16] y) { y = Concat<axis=1>(a, b) }"
        view, scaling = show_fit(bench, 2 * MIB, build(text)), bench.show(ScalingView)
        assert "unk__2" in view.card.notes.text() and "unk__2" in scaling.notice.text.text()
        last = scaling.curve.curve.points[-1].dimensions
        assert last["unk__1"] == last["unk__2"] > view.answer.value(view.answer.largest)


def test_both_runtimes_stand_side_by_side_and_the_difference_adds_up(bench):
    view = show_fit(bench, 16 * MIB, length=200)
    ours, theirs = view.answer, view.other.answer
    assert view.card.whose.text() == "Arenascope, planned"
    assert view.other.card.whose.text().startswith("ONNX Runtime 1.")
    assert theirs.value(theirs.leading) < ours.value(ours.leading)
    difference = open_page(bench, view, view.difference).result
    assert difference.total[2:] == (total(bench, **theirs.leading.dimensions), theirs.leading.total_bytes)
    assert sum(part.change_bytes for part in difference.parts) == difference.total.change_bytes

    view.other.proof.button.click()
    bench.qtbot.waitUntil(lambda: not view.other.proof.trials.busy, timeout=120_000)
    assert view.other.proof.notice.text.text().startswith("Proved")

    bench.workspace.setup.set_runtime(ONNX_RUNTIME)
    bench.settle()
    assert (view.answer.leading, view.other.answer.leading) == (theirs.leading, ours.leading)
    scaling = bench.show(ScalingView)
    assert scaling.curve.title.text() == view.card.whose.text() == theirs.origin.text
    assert theirs.leading.total_bytes in [point.total_bytes for point in scaling.curve.curve.points]


def test_without_onnx_runtime_our_answer_stands_alone_with_a_warning(bench, tmp_path):
    setup = bench.workspace.setup
    setup.set_target(replace(setup.asked[ONNX_RUNTIME], python=str(tmp_path / "absent")), choose=False)
    view = show_fit(bench, 4 * MIB)
    assert view.card.isVisible() and not view.other.card.isVisible()
    assert "several times lower" in view.other.notice.text.text()


@pytest.mark.usefixtures("ours_alone")
def test_tune_gives_lines_to_paste_and_settings_to_use(bench, answer_dialogs):
    view = show_fit(bench, 1 << 30)
    answer_dialogs(bench.write(b"batch,length\n4,100\n8,200\n24,300\n24,300\n", "traffic.csv"))
    page = open_page(bench, view, view.tune)
    page.message.button.click()
    bench.qtbot.waitUntil(lambda: page.result is not None, timeout=240_000)
    assert page.result.after.total_bytes <= page.result.before.total_bytes
    page.copy_button.click()
    assert "InferenceSession" in QGuiApplication.clipboard().text()
    page.use_button.click()
    setup = bench.workspace.setup
    assert setup.asked[ONNX_RUNTIME].options == page.result.target.options
    assert page.use_button.text() == "In use"
    setup.set_target(replace(page.result.target, optimize=False), choose=False)
    assert page.result is None  # it was found for another graph
