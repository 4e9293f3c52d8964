"""The jobs of the four guides, done in the window by the steps that the guides give.

With QT_QPA_PLATFORM=xcb they run in a real window.
"""

import sys

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import arenascope
from arenascope_app.gui.panels.watch_dialog import WatchDialog
from support.examples import examples  # noqa: F401
from support.oracle import assert_same, expected
from support.window import button_named, click, drop, settle, type_into, visible_text, wait_for

GIB = 1 << 30


def fit_in(window, budget, **sizes):
    for name, size in sizes.items():
        type_into(window.editor.fields[name], size)
    window.workspace.show_view("Fit")
    fit = window.tabs.view("Fit")
    type_into(fit.budget.lineEdit(), budget, enter=True)
    settle(window, seconds=400)  # every plan of the search is verified
    return fit


def test_a_batch_limit_for_a_service_on_onnx_runtime(window, examples):  # noqa: F811
    drop(window, examples / "encoder.onnx")
    QTest.keyClick(window.runtime_picker, Qt.Key.Key_Down)
    settle(window)
    fit = fit_in(window, "460 MiB", length=512)
    assert fit.card.headline.text() == "batch = 32"
    assert "ONNX Runtime" in fit.card.whose.text() and "predicted" in fit.card.whose.text()
    click(button_named(fit.card, "Prove it"))
    settle(window)
    assert "batch=32 ran in" in visible_text(fit) and "batch=33 did not fit" in visible_text(fit)


def test_the_line_that_leaks(window, examples):  # noqa: F811
    window.menus.commands["Watch a program"].trigger()
    dialog = window.findChild(WatchDialog)
    type_into(dialog.command, f'"{sys.executable}" serve.py')
    type_into(dialog.folder, examples)
    click(dialog.watch_button)
    lines = (examples / "serve.py").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "session.run" in text)
    wait_for(lambda: f"60 outputs of the run at serve.py:{line} " in window.verdict_panel.summary.text())
    assert window.verdict_panel.headline.text() == "Leak"


def test_an_upscaler_is_made_to_fit_and_saved(window, examples, answer_dialogs):  # noqa: F811
    drop(window, examples / "upscaler.onnx")
    fit = fit_in(window, "32 MiB", height=270, width=480)
    fit.pages.setCurrentWidget(fit.shrink)
    settle(window)
    click(button_named(fit.shrink, "Find the remedies"))
    settle(window)
    small = answer_dialogs(examples / "small.onnx")
    click(fit.shrink.write_button)
    settle(window)
    feeds = {"image": np.random.default_rng(0).standard_normal((1, 3, 101, 333), np.float32)}
    wanted = expected((examples / "upscaler.onnx").read_bytes(), feeds)
    assert_same(expected(small.read_bytes(), feeds), wanted, atol=1e-4)
    assert "Scan" in arenascope.load(small).operators


def test_a_context_for_a_2_gib_card(window, examples):  # noqa: F811
    drop(window, examples / "llama.onnx")
    click(window.editor.conversation)
    settle(window)
    fit = fit_in(window, "2 GiB", new=256)
    assert "Cannot" not in visible_text(window.notices)
    context, model = (
        fit.answer.value(fit.answer.leading),
        arenascope.load(examples / "llama.onnx").generating(),
    )
    fits, too_long = (model.plan({"context": context + more, "new": 256}) for more in (0, 1))
    assert fits.total_bytes <= 2 * GIB < too_long.total_bytes
    assert fits.cache_bytes == context * 24 * 2 * 2 * 64 * 2  # layers, keys and values, heads, their size
