"""The run editor, sweeps, the queue and the session's actions."""

import threading

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import arenascope
from arenascope_app.gui.panels.sweep_dialog import SweepDialog
from arenascope_app.gui.panels.values_dialog import ValuesDialog
from arenascope_app.monitor.requests import Run
from arenascope_resources import ATTENTION, LINEAR
from support.text_models import SAMPLES
from support.window import (
    button_named,
    click,
    column_of,
    drag_in,
    drop,
    pause,
    run_shapes,
    settle,
    type_into,
    visible_text,
    wait_for,
    write_model,
)

MIB = 1 << 20


def test_the_editor_says_what_a_run_will_need_before_it_runs(linear):
    type_into(linear.editor.fields["batch"], 262144)
    settle(linear)
    assert linear.editor.need.parts.text().replace("\xa0", " ") == "16 B weights + 4 MiB arena"
    assert column_of(linear, "event") == ["load"]
    type_into(linear.editor.repeats, 3, enter=True)
    settle(linear)
    assert column_of(linear, "arena_bytes") == [0] + [4 * MIB] * 3


def test_sizes_beyond_32_bits_and_the_arrow_keys(linear):
    field = linear.editor.fields["batch"]
    type_into(field, 2**40)
    QTest.keyClick(field, Qt.Key.Key_PageUp)
    QTest.keyClick(field, Qt.Key.Key_Up)
    assert linear.workspace.next_run.shapes == {"batch": 2**41 + 1}
    run_shapes(linear)
    assert column_of(linear, "event")[-1] == "failed"
    type_into(field, "1x-2")
    assert field.text() == "12"


def test_zero_can_be_typed(window):
    drop(window, SAMPLES / "empty-past.onnx")
    past = next(name for name in window.editor.fields if "past" in name)
    run_shapes(window, **{past: 0})
    assert column_of(window, "event")[-1] == "run"
    assert f"{past}=0" in column_of(window, "shapes")[-1]


def test_a_refused_shape_is_explained_beside_the_editor(window):
    drop(window, ATTENTION)
    type_into(window.editor.fields["length"], 1025)
    settle(window)
    assert "length can be at most 1024" in visible_text(window.editor).replace(",", "")
    assert not window.notices.cards


def test_a_partial_plan_is_not_passed_off_as_the_total(window, tmp_path):
    text = "g (float[n] x) => (int64[m] y) { [find] found = NonZero(x)\n y = Squeeze(found) }"
    drop(window, write_model(tmp_path / "partial.onnx", text))
    need = window.editor.need
    assert need.headline.text().startswith("Total at least")
    assert need.remark.text().startswith("Partial plan")


def test_an_upper_bound_is_called_one(window, tmp_path):
    drop(window, write_model(tmp_path / "bound.onnx", "g (float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    need = window.editor.need
    assert need.headline.text().startswith("Total at most")
    assert "upper bound" in need.remark.text()


def test_doubling_and_linear_sweeps(linear):
    for linear_steps in (False, True):
        click(linear.editor.sweep_button)
        (dialog,) = (dialog for dialog in linear.findChildren(SweepDialog) if dialog.isVisible())
        type_into(dialog.start, 2)
        type_into(dialog.stop, 9)
        if linear_steps:
            dialog.linear.click()
            type_into(dialog.step, 5)
            type_into(dialog.repeats, 2)
        assert dialog.preview.text() == ("4 runs: 2, 7" if linear_steps else "3 runs: 2, 4, 8")
        click(dialog.enqueue_button)
        settle(linear)
    assert column_of(linear, "shapes")[1:] == [f"batch={size}" for size in (2, 4, 8, 2, 2, 7, 7)]


def test_values_from_a_literal_and_from_a_file_reach_the_device(window, tmp_path):
    drop(window, SAMPLES / "two-row-table.onnx")
    np.save(tmp_path / "ids.npy", np.array([1, 0, 1]))
    for text in ("[101]", str(tmp_path / "ids.npy")):
        click(window.editor.values_button)
        (dialog,) = (dialog for dialog in window.findChildren(ValuesDialog) if dialog.isVisible())
        (field,) = dialog.fields.values()
        type_into(field, "[1, oops", enter=True)
        settle(window)
        assert dialog.isVisible() and dialog.problem.text().startswith(next(iter(dialog.fields)))
        type_into(field, text, enter=True)
        settle(window)
        run_shapes(window)
    assert column_of(window, "event") == ["load", "failed", "run"]
    assert "101" in column_of(window, "message")[1]
    assert column_of(window, "shapes")[2].endswith("=3")


def test_the_queue_pauses_cancels_one_job_and_resumes(linear):
    panel = linear.queue_panel
    click(panel.pause_button)
    for batch in (3, 5, 7):
        type_into(linear.editor.fields["batch"], batch, enter=True)
    pause(100)
    assert [row.title.text() for row in panel.rows if row.isVisible()] == ["batch=3", "batch=5", "batch=7"]
    assert column_of(linear, "event") == ["load"]
    click(panel.rows[1].cancel_button)
    click(panel.pause_button)
    settle(linear)
    assert column_of(linear, "shapes")[1:] == ["batch=3", "batch=7"]
    assert "Nothing is waiting" in visible_text(panel)


def test_charts_grow_while_the_queue_runs_and_cancel_stops_it(linear):
    linear.workspace.queue.submit(Run({"batch": 4}, repeats=1_000_000))
    steps = linear.tabs.view("Timeline").memory.steps
    wait_for(lambda: len(steps.edges) > 3)
    assert linear.queue_panel.rows[0].count.text().endswith("of 1,000,000")
    click(button_named(linear.queue_panel, "Cancel all"))
    settle(linear)
    assert steps.edges[-1] == len(linear.workspace.histories.live.history) < 1_000_000


def test_loading_shows_progress_and_can_be_cancelled(window, monkeypatch):
    def upload_until_cancelled(*_, progress, cancel, **__):
        progress(3 << 30, 6 << 30)
        assert cancel.wait(30)
        raise arenascope.CancelledError("Loading was cancelled.")

    with monkeypatch.context() as patch:
        patch.setattr(arenascope, "Session", upload_until_cancelled)
        drag_in(window, LINEAR)()
        row = window.queue_panel.rows[0]
        wait_for(lambda: row.isVisible() and row.count.text() == "3 GiB of 6 GiB")
        assert row.bar.value() * 2 == row.bar.maximum()
        click(row.cancel_button)
        settle(window)
    run_shapes(window, batch=4)
    assert column_of(window, "event") == ["cancelled", "load", "run"]
    assert not window.notices.cards


def test_trim_and_new_session(linear):
    run_shapes(linear, batch=262144)
    for name in ("Trim", "Run", "New session"):
        linear.menus.commands[name].trigger()
    settle(linear)
    assert column_of(linear, "event") == ["load", "run", "trim", "run", "load"]
    assert column_of(linear, "arena_bytes") == [0, 4 * MIB, 0, 4 * MIB, 0]
    assert column_of(linear, "device_allocations") == [1, 2, 2, 3, 1]


def test_as_written_starts_a_history_of_its_own(linear):
    run_shapes(linear, batch=4)
    linear.editor.as_written.click()
    run_shapes(linear, batch=4)
    fused, written = linear.workspace.histories.all
    assert written.name == "linear.onnx, as written"
    assert [source.history[-1].optimize for source in (fused, written)] == [True, False]
    assert linear.workspace.next_run.plan.optimized is False
    linear.editor.as_written.click()
    settle(linear)
    assert linear.workspace.histories.all == [fused, written]
    assert column_of(linear, "event") == ["load", "run", "load"]


def test_the_session_is_never_used_on_the_gui_thread(linear, monkeypatch):
    threads = set()
    for owner, name in (
        (arenascope.Session, "run"),
        (arenascope.Session, "info"),
        (arenascope.Model, "plan"),
    ):

        def watched(*arguments, real=getattr(owner, name), **options):  # noqa: B008
            threads.add(threading.current_thread().name)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, watched)
    run_shapes(linear, batch=9)
    assert threads == {"arenascope-worker", "arenascope-task"}


def test_closing_during_a_run_ends_the_worker(linear):
    linear.workspace.queue.submit(Run({"batch": 262144}, repeats=1_000_000))
    wait_for(lambda: len(linear.workspace.histories.live.history) > 1)
    assert linear.close()
    assert linear.worker_ended
    assert not any(thread.name == "arenascope-worker" for thread in threading.enumerate())
