"""The process around the window: Qt, signals, uncaught errors and the garbage collector."""

import gc
import os
import signal
import sys
from contextlib import ExitStack, closing
from functools import partial

from PySide6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from arenascope_app.gui.main_window import MainWindow
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.snapshot_csv import CsvLog
from arenascope_app.watching.record import Record

_CANNOT_START = (
    "Arenascope cannot open its window. Either the display cannot be reached, or a library that Qt needs "
    "is missing (on Debian: libxcb-cursor0, libxcb-icccm4, libxcb-keysyms1, libxkbcommon-x11-0). "
    "`arenascope run`, `plan` and `fit` need no display."
)
_COLLECT_MS = 200


def run(options: LaunchOptions, watched: Record | None) -> int:
    application = QApplication.instance() or _start_qt()
    with ExitStack() as stack:
        sinks = [stack.enter_context(closing(CsvLog(options.csv))).write] if options.csv else []
        window = MainWindow(options, sinks)
        sys.excepthook = lambda _type, error, _traceback: window.workspace.report(error)
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier = signal.getsignal(number)
            signal.signal(number, partial(_close, window, earlier if watched else None))
            stack.callback(signal.signal, number, earlier)
        if watched:
            window.workspace.watches.show(watched)
        keep_responsive(window)
        window.show()
        application.exec()
        sys.excepthook = sys.__excepthook__
    return Exit.OK


def _close(window: MainWindow, relay: object, *signalled: object) -> None:
    if callable(relay):  # to the watched program
        relay(*signalled)
    QTimer.singleShot(0, window.close)


def keep_responsive(window: MainWindow) -> None:
    """Sets the interpreter up for a GUI thread that shares it with busy Python threads."""
    # Each call from Qt into Python waits this long for a busy thread, and one repaint makes hundreds.
    sys.setswitchinterval(0.0002)
    # A collection that starts on another thread may destroy Qt objects there, which crashes.
    gc.freeze()
    gc.disable()
    timer = QTimer(window, interval=_COLLECT_MS)
    timer.timeout.connect(_collect)
    timer.start()


def _collect() -> None:
    due = [
        generation
        for generation, count in enumerate(gc.get_count())
        if count > gc.get_threshold()[generation]
    ]
    if due:
        gc.collect(max(due))


def _start_qt() -> QApplication:
    """Qt aborts where it cannot start, with a message that often blames the wrong library."""
    messages: list[str] = []

    def hold(kind: QtMsgType, _context: QMessageLogContext, message: str) -> None:
        if kind == QtMsgType.QtFatalMsg:
            print(_CANNOT_START, *(f"Qt: {line}" for line in messages), sep="\n", file=sys.stderr, flush=True)
            os._exit(Exit.BAD_INPUT)
        messages.append(message)

    qInstallMessageHandler(hold)
    application = QApplication(["arenascope"])
    qInstallMessageHandler(None)
    application.setApplicationName("Arenascope")
    application.setDesktopFileName("arenascope")
    return application
