"""Work that is too slow for the GUI thread, such as planning."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

T = TypeVar("T")

_CLOSE_SECONDS = 60  # enough for a long export; work that ignores its cancel event is then left behind


@dataclass(eq=False)
class _Job:
    work: Callable[[threading.Event], Any]
    on_done: Callable[[Any], object]
    on_error: Callable[[Exception], object]
    cancel: threading.Event = field(default_factory=threading.Event)


class LatestTask(QObject):
    """Runs one job at a time on a thread. A newer job cancels the older, whose outcome is never delivered.

    The window closes every task that it finds among its descendants, so give each a parent.
    """

    _finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._lock = threading.Lock()
        self._latest: _Job | None = None
        self._waiting: _Job | None = None
        self._thread: threading.Thread | None = None
        self._working = False
        self._closed = False
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        """Whether an outcome is still to be delivered."""
        return self._latest is not None

    def start(
        self,
        work: Callable[[threading.Event], T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        """Calls `work(cancel)` on the thread, where it must touch no widget, then a callback on the GUI's."""
        if self._closed:
            return
        self.cancel()
        with self._lock:
            self._latest = self._waiting = _Job(work, on_done, on_error)
            if not self._working:
                self._working = True
                self._thread = threading.Thread(target=self._work, name="arenascope-task", daemon=True)
                self._thread.start()

    def cancel(self) -> None:
        with self._lock:
            if self._latest is not None:
                self._latest.cancel.set()
            self._latest = self._waiting = None

    def close(self) -> None:
        """Cancels, waits for the thread, and ignores later jobs."""
        self._closed = True
        self.cancel()
        if self._thread is not None:
            self._thread.join(_CLOSE_SECONDS)

    def _work(self) -> None:
        while True:
            with self._lock:
                job, self._waiting = self._waiting, None
                if job is None:
                    self._working = False
                    return
            outcome: tuple[Callable[[Any], object], Any]
            try:
                outcome = job.on_done, job.work(job.cancel)
            except Exception as error:
                outcome = job.on_error, error
            if not job.cancel.is_set():
                self._finished.emit((job, *outcome))

    def _deliver(self, outcome: tuple[_Job, Callable[[Any], object], Any]) -> None:
        job, callback, value = outcome
        if job is self._latest:
            self._latest = None
            callback(value)


class StagedTask(LatestTask):
    """A task that hands over each stage of its result as it comes."""

    _staged = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._staged.connect(self._deliver_stage, Qt.ConnectionType.QueuedConnection)

    def stream(
        self,
        stages: Callable[[threading.Event], Iterable[T]],
        on_stage: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        def work(cancel: threading.Event) -> None:
            for stage in stages(cancel):
                self._staged.emit((cancel, on_stage, stage))

        self.start(work, lambda _: None, on_error)

    def _deliver_stage(self, message: tuple[threading.Event, Callable[[Any], object], Any]) -> None:
        cancel, on_stage, stage = message
        if not cancel.is_set():
            on_stage(stage)


def close_tasks(root: QObject) -> None:
    tasks = root.findChildren(LatestTask)
    for task in tasks:
        task.cancel()  # all first, so that they wind down together
    for task in tasks:
        task.close()
