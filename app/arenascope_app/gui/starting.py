"""Starts Qt, and puts up the window's frame while numpy, onnx and the charts are still being imported."""

import os
import sys
import time

from PySide6.QtCore import (
    QByteArray,
    QCoreApplication,
    QMessageLogContext,
    QSize,
    Qt,
    QTimer,
    QtMsgType,
    qInstallMessageHandler,
)
from PySide6.QtGui import QCloseEvent, QIcon, QScreen
from PySide6.QtWidgets import QApplication, QLabel, QWidget

from arenascope_app import streams
from arenascope_app.gui import settings
from arenascope_app.gui.kit import style
from arenascope_resources import ICONS

_ON_DEBIAN = "on Debian: libxcb-cursor0, libxcb-icccm4, libxcb-keysyms1, libxkbcommon-x11-0"
_CANNOT_START = (
    "Arenascope cannot open its window. Either the display cannot be reached, or a library that Qt needs "
    f"is missing ({'install Arenascope again' if sys.platform == 'win32' else _ON_DEBIAN}). "
    "`arenascope run`, `plan` and `fit` need no display."
)
_BAD_INPUT = 2  # as in `Exit`, whose module is slow to import
_LARGEST_FIRST_SIZE = QSize(1400, 860)
_FRAME = QSize(16, 48)  # not known before the window is shown
_WAYLAND_PANELS = QSize(0, 64)  # there a screen's available size includes them
_EXPOSE_SECONDS = 0.5


class _StandIn(QLabel):
    was_closed = False

    def closeEvent(self, event: QCloseEvent) -> None:
        self.was_closed = True


_stand_ins: list[_StandIn] = []


def first_size(screen: QScreen) -> QSize:
    """For a window whose size is not remembered."""
    room = screen.availableSize() - _FRAME
    if QApplication.platformName().startswith("wayland"):
        room -= _WAYLAND_PANELS
    return room.boundedTo(_LARGEST_FIRST_SIZE)


def show_stand_in() -> None:
    """Where the window will be, and in its colours."""
    application, stored = start_qt(), settings.load(settings.default_path())
    style.apply_theme(style.theme_named(stored.theme))
    stand_in = _StandIn("Starting…")
    stand_in.setProperty("role", "muted")
    stand_in.setAlignment(Qt.AlignmentFlag.AlignCenter)
    stand_in.setWindowTitle("Arenascope")
    stand_in.setWindowIcon(QIcon(str(ICONS / "arenascope.png")))
    stand_in.resize(first_size(stand_in.screen()))
    stand_in.restoreGeometry(QByteArray.fromHex(stored.geometry.encode()))
    _stand_ins.append(stand_in)
    _show(application, stand_in)


def take_over(window: QWidget) -> None:
    """Shows `window` before the stand-in goes, so that the desktop does not show through."""
    if not _stand_ins:
        window.show()
        return
    stand_in = _stand_ins.pop()
    _show(start_qt(), window)
    stand_in.hide()
    stand_in.deleteLater()
    if stand_in.was_closed:
        QTimer.singleShot(0, window.close)


def _show(application: QCoreApplication, window: QWidget) -> None:
    window.show()
    deadline = time.monotonic() + _EXPOSE_SECONDS
    while not window.windowHandle().isExposed() and time.monotonic() < deadline:
        application.processEvents()
        time.sleep(0.002)
    application.processEvents()


def start_qt() -> QCoreApplication:
    """Qt aborts where it cannot start, with a message that often blames the wrong library."""
    if running := QApplication.instance():
        return running
    messages: list[str] = []

    def hold(kind: QtMsgType, _context: QMessageLogContext, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(_CANNOT_START, *(f"Qt: {line}" for line in messages), sep="\n", file=sys.stderr, flush=True)
            streams.show_unseen()
            os._exit(_BAD_INPUT)
        messages.append(message)

    qInstallMessageHandler(hold)
    application = QApplication(["arenascope"])
    qInstallMessageHandler(None)
    application.setApplicationName("Arenascope")
    application.setDesktopFileName("arenascope")
    return application
