"""Runs on the device for the Fit tab. They wait in the queue, and are rows of the history, like any other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event as Flag
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from arenascope import CancelledError
from arenascope_app.analysis.trials import CarryOut
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Event, Failed, Finished, Recorded
from arenascope_app.monitor.failures import Failure
from arenascope_app.monitor.requests import WorkerRequest

T = TypeVar("T")

_POLL_SECONDS = 0.05


@dataclass(eq=False)
class _Call:
    request: WorkerRequest
    cancel: Flag
    job: int | None = None
    events: list[Event] = field(default_factory=list)
    done: Flag = field(default_factory=Flag)


class Trials(QObject):
    """Lets an experiment on a thread use the window's worker. It goes on while another tab is on show."""

    started = Signal(object)  # the request
    _asked = Signal(object)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._task = LatestTask(self)
        self._call: _Call | None = None
        self._asked.connect(self._submit, Qt.ConnectionType.QueuedConnection)
        workspace.queue.recorded.connect(self._note)
        workspace.queue.failed.connect(self._note_failure)
        workspace.queue.finished.connect(self._note)

    @property
    def busy(self) -> bool:
        return self._task.busy

    def start(
        self,
        experiment: Callable[[CarryOut, Flag], T],
        on_done: Callable[[T], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        self.cancel()
        self._task.start(
            lambda cancel: experiment(partial(self._wait_for, cancel), cancel), on_done, on_error
        )

    def cancel(self) -> None:
        self._task.cancel()
        call, self._call = self._call, None
        if call is not None and call.job is not None:
            self._workspace.queue.cancel(call.job)

    def _wait_for(self, cancel: Flag, request: WorkerRequest) -> list[Event]:
        self._asked.emit(call := _Call(request, cancel))
        while not call.done.wait(_POLL_SECONDS):
            if cancel.is_set():
                raise CancelledError("The run was cancelled.")
        return call.events

    def _submit(self, call: _Call) -> None:
        if not call.cancel.is_set():
            self._call, call.job = call, self._workspace.queue.submit(call.request)
            self.started.emit(call.request)
            if call.job is None:
                call.done.set()

    def _note(self, event: Recorded | Finished) -> None:
        if (call := self._call) is not None and event.job == call.job:
            call.events.append(event)
            if isinstance(event, Finished):
                self._call = None
                call.done.set()

    def _note_failure(self, failure: Failure, request: WorkerRequest | None) -> None:
        if (call := self._call) is not None and call.job is not None and request is call.request:
            call.events.append(Failed(failure, call.job, request))
