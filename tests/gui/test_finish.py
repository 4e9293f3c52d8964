"""What makes the window usable by everyone: size, keyboard, names, colours, plain text and help."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QAccessible, QHelpEvent, QIcon, QKeyEvent, QKeySequence, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLabel, QScrollBar, QWidget

import arenascope_resources
from arenascope_app.gui import glossary, help
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.table import Table
from arenascope_app.gui.panels.view_tabs import VIEWS
from arenascope_app.monitor.snapshot import TIMING_COLUMNS, WHOLE_COLUMNS
from arenascope_app.monitor.verdict import LABELS
from support.text_models import parse
from support.window import click_tab, column_of, drop, pause, run_shapes, settle, wait_for

ROOT = Path(__file__).parents[2]
MARKUP = "=<b>x</b>&amp;<img src=a>"


@pytest.fixture
def awkward(window, tmp_path):
    """Sixty inputs and twenty dimensions, all with long names that look like markup and like formulas."""
    inputs = ", ".join(f"float[d{index % 20}] x{index}" for index in range(60))
    names = ", ".join(f"x{index}" for index in range(60))
    model = parse(f"g ({inputs}) => (float[n] y) {{ y = Concat<axis=0>({names}) }}")
    for index, tensor in enumerate(model.graph.input):
        tensor.name = model.graph.node[0].input[index] = f"{MARKUP}{'long_' * 30}{index}"
        tensor.type.tensor_type.shape.dim[0].dim_param = f"{MARKUP}{'wide_' * 30}{index % 20}"
    path = tmp_path / f"a&amp;b [x] {'name' * 40}.onnx"
    onnx.save(model, path)
    drop(window, path)
    window.workspace.setup.set_memory_limit(1)
    run_shapes(window)
    return window


def as_shown(tooltip):
    document = QTextDocument()
    document.setHtml(tooltip)
    return document.toPlainText()


def test_long_names_stay_plain_text_and_the_window_stays_1280_by_720(awkward):
    assert len(awkward.editor.fields) == 20 and awkward.notices.isVisible()
    for title in VIEWS:
        click_tab(awkward, title)
        assert (awkward.width(), awkward.height()) == (1280, 720), title
    run = awkward.editor.run_button
    assert run.visibleRegion().boundingRect() == run.rect()

    labels = [label for label in awkward.findChildren(QLabel) if MARKUP in label.text()]
    assert len(labels) > 20
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    elided = next(label for label in awkward.editor.findChildren(QLabel) if MARKUP in label.text())
    QApplication.sendEvent(elided, QHelpEvent(QEvent.Type.ToolTip, QPoint(), QPoint()))
    assert as_shown(elided.toolTip()) == elided.text()
    table = awkward.model_panel.tensors
    assert as_shown(table.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)).startswith(MARKUP)

    table.selectRow(3)
    QTest.keyClick(table, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    _, copied = QApplication.clipboard().text().splitlines()
    assert copied.startswith(f"'{MARKUP}") and "long_* (3) " in copied


def test_every_control_has_an_accessible_name(linear):
    run_shapes(linear, batch=4)
    linear.editor.sweep()
    linear.editor.edit_values()
    unnamed = set()
    for title in VIEWS:
        linear.workspace.show_view(title)
        settle(linear)
        for widget in linear.findChildren(QWidget):
            reachable = widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy()
            if reachable and widget.isVisible() and not isinstance(widget, QDialog | QScrollBar):
                spoken = QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
                if not (spoken or widget.accessibleName()):
                    unnamed.add(f"{type(widget).__name__} in {type(widget.parentWidget()).__name__}")
    assert not unnamed


def test_the_keyboard_alone_runs_switches_views_and_reaches_the_tables(linear):
    linear.activateWindow()
    wait_for(linear.isActiveWindow)

    def press(key, modifier=Qt.KeyboardModifier.ControlModifier):
        QTest.keyClick(QApplication.focusWidget(), key, modifier)

    press(Qt.Key.Key_L)
    QTest.keyClicks(QApplication.focusWidget(), "12")
    press(Qt.Key.Key_R)
    press(Qt.Key.Key_T)
    settle(linear)
    assert column_of(linear, "event") == ["load", "run", "trim"]
    assert column_of(linear, "shapes")[1] == "batch=12"

    reached = []
    for _ in range(40):
        press(Qt.Key.Key_Tab, Qt.KeyboardModifier.NoModifier)
        reached.append(QApplication.focusWidget())
    editor = linear.editor
    in_order = [editor.run_button, linear.tabs.view("Timeline").table, linear.verdict_panel.soak_button]
    assert sorted(in_order, key=reached.index) == in_order
    assert {linear.limit_picker, linear.export_button, linear.model_panel.tensors} <= set(reached)

    press(Qt.Key.Key_4)
    settle(linear)
    linear.tabs.tabBar().setFocus()
    press(Qt.Key.Key_Tab, Qt.KeyboardModifier.NoModifier)
    assert linear.tabs.view("Fit").isAncestorOf(QApplication.focusWidget())
    keys = [key for action in linear.menus.commands.values() if (key := action.shortcut().toString())]
    assert len(keys) == len(set(keys))
    for key in keys:  # on X11 a text field claims some, such as Ctrl+U, for itself
        chord = QKeySequence(key)[0]
        claim = QKeyEvent(QEvent.Type.ShortcutOverride, chord.key(), chord.keyboardModifiers())
        claim.ignore()
        editor.fields["batch"].event(claim)
        assert not claim.isAccepted(), key


def test_a_table_copies_whole_bytes(linear):
    run_shapes(linear, batch=262144)
    table = linear.tabs.view("Timeline").findChild(Table)
    table.copy_selection()
    header, _, run = (line.split("\t") for line in QApplication.clipboard().text().splitlines())
    assert dict(zip(header, run, strict=True))["Arena"] == "4194304"


def test_help_tooltips_and_the_manual_say_the_same(linear):
    assert (ROOT / "docs" / "numbers.md").read_text(encoding="utf-8") == glossary.markdown(), (
        "run docs/regenerate.py numbers"
    )
    assert set(glossary.TERMS) >= {*WHOLE_COLUMNS, *TIMING_COLUMNS} - {"run", "session", "process"}
    assert set(glossary.RUN_LABELS) == set(LABELS) - {""}
    linear.menus.commands["What each number means"].trigger()
    page = linear.findChild(help.HelpPage).page.toPlainText()
    figure = linear.tiles.arena.figure
    QApplication.sendEvent(figure, QHelpEvent(QEvent.Type.ToolTip, QPoint(), QPoint()))
    arena = glossary.TERMS["arena_bytes"]
    for text in (page, as_shown(figure.toolTip())):
        assert arena.counts in text and arena.not_counted in text


def test_the_theme_follows_the_system_and_recolours_the_charts(linear, monkeypatch):
    hints = QApplication.styleHints()
    chart = linear.tabs.view("Timeline").memory
    for scheme, expected in ((Qt.ColorScheme.Dark, theme.DARK), (Qt.ColorScheme.Light, theme.LIGHT)):
        monkeypatch.setattr(hints, "colorScheme", lambda scheme=scheme: scheme)
        hints.colorSchemeChanged.emit(scheme)
        pause(1)
        assert chart.view.backgroundBrush().color() == expected.color("surface")


# Approximations of red-blind and green-blind sight, for linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}
TO_XYZ_OVER_WHITE = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
SEEN_TOGETHER = (
    ("arena", "required", "weights", "driver"),
    ("arena_allocations", "device_allocations", "live_allocations"),
    ("input", "output", "intermediate", "scratch", "gaps", "idle"),
)


def linear_rgb(color):
    rgb = np.array(color.getRgbF()[:3])
    return np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)


def lab(color, vision):
    x, y, z = np.cbrt(TO_XYZ_OVER_WHITE @ np.clip(vision @ linear_rgb(color), 0, 1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("look", [theme.LIGHT, theme.DARK], ids=["light", "dark"])
def test_colours_differ_for_colour_blind_users_and_text_has_contrast(look):
    alike = [
        (kind, first, second, round(distance))
        for kind, vision in VISION.items()
        for group in SEEN_TOGETHER
        for first, second in itertools.combinations(group, 2)
        if (distance := np.linalg.norm(lab(look.color(first), vision) - lab(look.color(second), vision))) < 17
    ]
    assert not alike
    for text, ground in itertools.product(
        ("text", "muted", "link", "good", "warning", "danger"), ("surface", "window")
    ):
        dim, bright = sorted(
            TO_XYZ_OVER_WHITE[1] @ linear_rgb(look.color(name)) + 0.05 for name in (text, ground)
        )
        assert bright / dim >= 4.5, (text, ground)


def test_the_bundled_files_are_what_their_scripts_make():
    script = runpy.run_path(str(ROOT / "resources" / "make_models.py"))
    assert onnx.load(arenascope_resources.LINEAR) == script["linear"]()
    assert onnx.load(arenascope_resources.ATTENTION) == script["attention"]()
    sizes = QIcon(str(arenascope_resources.ICONS / "arenascope.ico")).availableSizes()
    assert {16, 32, 256} <= {size.width() for size in sizes}
