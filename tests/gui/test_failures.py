"""Failures become cards with remedies, the history stays, and the next run works."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import arenascope
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.requests import Run, SessionOptions, Sweep
from arenascope_app.monitor.target import Target
from arenascope_resources import LINEAR
from support.text_models import SAMPLES
from support.vulkan_spy import watch_vulkan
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
    type_into,
    visible_text,
    wait_for,
)

MIB = 1 << 20


def test_over_the_limit_the_card_offers_the_shape_that_fits(linear):
    type_into(linear.limit_picker.lineEdit(), "5 MiB", enter=True)
    type_into(linear.editor.fields["batch"], 1_000_000)
    settle(linear)
    assert "over the 5 MiB limit" in linear.editor.need.remark.text()
    run_shapes(linear)
    card = visible_text(linear.notices)
    assert "Out of memory" in card and "batch=1000000" in card and "5 MiB" in card
    assert cells(linear.tabs.view("Timeline").table, "Status")[-1] == "failed"

    # 16 B of weights leave room for a 4 MiB arena, and a row of x and of y takes 16 B.
    click(button_named(linear.notices, "Run batch=262144"))
    settle(linear)
    assert column_of(linear, "event") == ["load", "failed", "run"]
    assert linear.editor.fields["batch"].text() == "262144"
    assert not linear.notices.isVisible()


def test_many_failures_make_one_card_that_a_later_run_takes_down(linear):
    linear.workspace.setup.set_memory_limit(2 * MIB)
    linear.workspace.queue.submit(Sweep("batch", tuple(range(500_000, 500_005))))
    settle(linear)
    assert list(linear.notices.cards) == ["run"] and "5 runs failed" in visible_text(linear.notices)
    run_shapes(linear, batch=2)
    assert not linear.notices.cards


def test_the_card_holds_still_while_a_long_sweep_keeps_failing(linear):
    linear.workspace.queue.submit(Sweep("batch", tuple(range(500_000, 599_000)), memory_limit=2 * MIB))
    wait_for(lambda: linear.notices.cards)
    card, rows = linear.notices.cards["run"], len(linear.workspace.histories.live.history)
    wait_for(lambda: len(linear.workspace.histories.live.history) > rows + 2)
    assert linear.notices.cards["run"] is card


def test_a_limit_that_cannot_be_read_changes_nothing(linear):
    type_into(linear.limit_picker.lineEdit(), "lots", enter=True)
    settle(linear)
    assert "'lots'" in visible_text(linear.notices)
    assert linear.workspace.setup.memory_limit is None and linear.limit_picker.currentText() == "None"


def test_a_bad_file_leaves_the_open_model_alone(linear):
    run_shapes(linear, batch=4)
    for name, words in (
        ("lfs-pointer.onnx", "git lfs pull"),
        ("unknown-operators.onnx", "Unwarp"),
        ("gone.onnx", "gone.onnx"),
    ):
        drop(linear, SAMPLES / name)
        card = visible_text(linear.notices)
        assert words in card and "Traceback" not in card
    run_shapes(linear, batch=2)
    assert column_of(linear, "shapes") == ["", "batch=4", "batch=2"]


def test_after_a_lost_device_one_click_resumes_the_queue(qtbot, tmp_path):
    with watch_vulkan() as spy, open_window(tmp_path, LaunchOptions(LINEAR)) as window:
        spy.fail("VK_ERROR_DEVICE_LOST", "vkQueueSubmit")
        window.workspace.queue.submit(Sweep("batch", (1, 2, 3)))
        wait_for(lambda: window.notices.cards and window.workspace.queue.state.held)
        assert "device lost" in visible_text(window.queue_panel)
        click(button_named(window.notices, "Start a new session and resume"))
        settle(window)
        assert column_of(window, "event") == ["load", "failed", "load", "run", "run"]
        assert column_of(window, "shapes")[-2:] == ["batch=2", "batch=3"]


def test_without_vulkan_the_window_opens_and_plans(qtbot, tmp_path, monkeypatch):
    def no_loader(*_, **__):
        raise arenascope.AdapterError("No Vulkan loader is installed.")

    with monkeypatch.context() as patch:
        patch.setattr(arenascope, "adapters", no_loader)
        patch.setattr(arenascope, "Session", no_loader)
        with open_window(tmp_path) as window:
            assert "No Vulkan loader" in visible_text(window.notices)
            drop(window, LINEAR)
            assert window.editor.need.headline.text() == "Total 1 MiB"
            assert "Runs need a Vulkan adapter" in visible_text(window.tabs.view("Timeline"))
            click_tab(window, "Fit")
            assert window.tabs.view("Fit").answer.largest is not None

            patch.undo()
            click(button_named(window.notices, "Look for adapters again"))
            settle(window)
            run_shapes(window, batch=4)
            assert column_of(window, "event")[-1] == "run"


def test_an_adapter_that_does_not_exist(qtbot, tmp_path):
    with open_window(
        tmp_path, LaunchOptions(LINEAR, SessionOptions(Target(adapter="no such card")))
    ) as window:
        assert arenascope.adapters()[0].name in visible_text(window.notices)
        click(button_named(window.notices, "Use the default adapter"))
        run_shapes(window, batch=4)
        assert column_of(window, "event")[-1] == "run"


def test_an_adapter_that_lacks_a_feature_is_listed_and_cannot_be_chosen(qtbot, tmp_path, monkeypatch):
    real = replace(arenascope.choose_adapter(arenascope.adapters()), index=0)
    old = replace(real, index=1, name="Old card", kind="discrete", missing_features=("shaderInt64",))
    monkeypatch.setattr(arenascope, "adapters", lambda: [real, old])
    with open_window(tmp_path) as window:
        picker = window.adapter_picker
        assert picker.itemText(1) == "Discrete: Old card (lacks shaderInt64)"
        QTest.keyClick(picker, Qt.Key.Key_Down)
        assert picker.currentIndex() == window.workspace.setup.adapter.index == 0


def test_an_internal_error_shows_no_traceback_but_diagnostics_have_it(linear, monkeypatch):
    monkeypatch.setattr(arenascope.Session, "run", lambda *_, **__: 1 / 0)
    run_shapes(linear, batch=4)
    assert "ZeroDivisionError" in visible_text(linear.notices) and "Traceback" not in visible_text(linear)
    click(button_named(linear.notices, "Copy diagnostics"))
    copied = QApplication.clipboard().text()
    for fact in ("Traceback", "linear.onnx", "batch=4", linear.workspace.setup.adapter.driver_version):
        assert fact in copied


@pytest.mark.parametrize("command", ["Export CSV", "Export Chrome trace"])
def test_an_export_that_cannot_be_written_says_so_until_one_works(linear, tmp_path, answer_dialogs, command):
    answer_dialogs(tmp_path / "no such folder" / "out")
    linear.menus.commands[command].trigger()
    settle(linear)
    run_shapes(linear, batch=4)
    assert "no such folder" in visible_text(linear.notices)
    answer_dialogs(tmp_path / "out")
    linear.menus.commands[command].trigger()
    settle(linear)
    assert not linear.notices.cards and (tmp_path / "out").stat().st_size


def test_driver_and_other_is_usage_less_weights_and_arena(linear, monkeypatch):
    info = arenascope.Session.info
    monkeypatch.setattr(
        arenascope.Session, "info", lambda self: replace(info(self), driver_usage_bytes=40 * MIB + 16)
    )
    run_shapes(linear, batch=262144)
    assert linear.tiles.driver.figure.text() == "36 MiB"


def test_a_full_queue_is_refused_with_a_card(linear):
    linear.workspace.queue.submit(Run({"batch": 1}, repeats=10**12))
    settle(linear)
    assert "Too many runs" in visible_text(linear.notices)
