"""Lets a window that has fallen behind catch up, without sharing the interpreter with a busy worker.

A repaint calls from Qt into Python hundreds of times, and each call would wait for its turn.
"""

import threading
import time

_LONGEST_WAIT_SECONDS = 0.2


class RedrawPriority:
    """The window beats; the worker gives way while a beat is overdue. With no beats it never waits."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: float | None = None

    def beat(self, next_within: float) -> None:
        with self._changed:
            self._due = time.monotonic() + next_within
            self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            overdue = self._due is not None and time.monotonic() > self._due
            if overdue and not self._changed.wait(_LONGEST_WAIT_SECONDS):
                self._due = None  # the window may be waiting for the worker
