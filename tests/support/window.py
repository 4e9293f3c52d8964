"""Driving the window as a user would, for tests, benchmarks and screenshots."""

import time
import warnings
from contextlib import contextmanager

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel

from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.main_window import MainWindow
from arenascope_app.gui.panels.view_tabs import VIEWS
from arenascope_app.gui.views.base import View
from arenascope_app.monitor.launch import LaunchOptions
from support.text_models import build


@contextmanager
def open_window(home, options=None, sinks=(), size=(1280, 720)):
    """A window whose settings and journals live in the folder `home`."""
    window = MainWindow(options or LaunchOptions(), sinks, home / "settings.json", home / "journals")
    try:
        if size:
            window.resize(*size)
        window.show()
        settle(window)
        yield window
    finally:
        window.close()
        ended = window.worker_ended
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert ended, "the worker outlived the window"


def pause(ms):
    """Runs the event loop. Unlike QTest.qWait, it lets Python's other threads run meanwhile."""
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the window did not get there in time"
        pause(15)


def settle(window, seconds=120):
    """Waits until the worker, the background tasks and the views have nothing left to do."""

    def quiet():
        busy = [*window.findChildren(LatestTask), window.opener, *window.findChildren(View)]
        return window.workspace.idle and not any(getattr(part, "busy", False) for part in busy)

    wait_for(quiet, seconds)
    pause(1)


def drag_in(window, *paths, at=None):
    """Sends the events to the native window, so that Qt picks the receiver as it does for a real drag."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    place = window.rect().center() if at is None else at.mapTo(window, at.rect().center())
    rest = (Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    # Qt ignores a Drop that no DragEnter and DragMove came before.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # older Qt takes no QPointF
        events = QDragEnterEvent(place, *rest), QDragMoveEvent(place, *rest)
    for event in events:
        QApplication.sendEvent(window.windowHandle(), event)
    return lambda: QApplication.sendEvent(window.windowHandle(), QDropEvent(QPointF(place), *rest))


def drop(window, *paths, at=None):
    drag_in(window, *paths, at=at)()
    settle(window)


def click(widget):
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def button_named(root, text):
    (found,) = (b for b in root.findChildren(QAbstractButton) if b.isVisible() and b.text().startswith(text))
    return found


def click_tab(window, title):
    bar = window.tabs.tabBar()
    index = list(VIEWS).index(title)
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(index).center())
    settle(window)


def type_into(field, text, *, enter=False):
    field.selectAll()
    if str(text).isascii():
        QTest.keyClicks(field, str(text))
    else:  # QTest has no keys for it, and aborts
        field.insert(str(text))
    if enter:
        QTest.keyClick(field, Qt.Key.Key_Return)


def run_shapes(window, **sizes):
    for name, size in sizes.items():
        type_into(window.editor.fields[name], size)
    click(window.editor.run_button)
    settle(window)


def visible_text(root):
    return "\n".join(label.text() for label in root.findChildren(QLabel) if label.isVisible())


def column_of(window, name):
    """One field of every snapshot of the history on show."""
    return [getattr(snapshot, name) for snapshot in window.workspace.histories.shown.history]


def cells(table, title):
    """What a table shows under one heading."""
    model = table.model()
    titles = [model.headerData(index, Qt.Orientation.Horizontal) for index in range(model.columnCount())]
    return [model.index(row, titles.index(title)).data() for row in range(model.rowCount())]


def write_model(path, text, **weights):
    path.write_bytes(build(text, **weights))
    return path
