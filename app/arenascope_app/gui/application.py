"""The process around the window: Qt, signals, uncaught errors and the garbage collector."""

import gc
import signal
import sys
from contextlib import ExitStack, closing
from functools import partial

from PySide6.QtCore import QTimer

from arenascope_app.gui import starting
from arenascope_app.gui.main_window import MainWindow
from arenascope_app.monitor.failures import Exit
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.snapshot_csv import CsvLog
from arenascope_app.watching.record import Record

_COLLECT_MS = 200


def run(options: LaunchOptions, watched: Record | None) -> int:
    application = starting.start_qt()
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
        starting.take_over(window)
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
