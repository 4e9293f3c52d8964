"""The window's end of the worker: what waits there, and what has come back."""

import queue
import time
from collections.abc import Iterable
from dataclasses import replace

from psygnal import Signal

import arenascope
from arenascope_app.monitor.events import Event, Failed, Finished, ModelOpened, Recorded
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.jobs import QueueState
from arenascope_app.monitor.requests import RunRequest, Trim, WorkerRequest
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.worker import Sink, Worker

_DRAIN_SECONDS = 0.015  # at a time, so that a flood of events cannot freeze the window


class WorkQueue:
    changed = Signal()  # `state`
    model_opened = Signal(ModelOpened)
    recorded = Signal(Recorded)
    finished = Signal(Finished)
    failed = Signal(object, object)  # a Failure, and the WorkerRequest that met it or None

    def __init__(self, sinks: Iterable[Sink] = ()) -> None:
        self.state = QueueState((), paused=False, held=False)
        """As of the last `poll`."""
        self.last_job = 0
        self.model: AnyModel | None = None
        """That which requests are for, where several are open."""
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._worker = Worker(self._events.put, sinks)

    @property
    def running(self) -> bool:
        return any(job.active for job in self.state.jobs)

    @property
    def has_work(self) -> bool:
        """At this moment, unlike `state`."""
        return bool(self._worker.state().jobs)

    @property
    def idle(self) -> bool:
        """Whether everything that was asked for has been done and announced."""
        return not self.has_work and self._worker.wait(0) and not self.state.jobs and self._events.empty()

    def submit(self, request: WorkerRequest) -> int | None:
        """The job's id, as its events will carry it, or None where a full queue was reported instead."""
        if isinstance(request, RunRequest | Trim) and request.model is None and self.model is not None:
            request = replace(request, model=self.model)
        try:
            job = self.last_job = self._worker.submit(request)
        except arenascope.Error as error:
            self.failed.emit(describe(error), None)
            return None
        self.poll()
        return job

    def pause(self, paused: bool) -> None:
        self._worker.pause(paused)
        self.poll()

    def cancel(self, job: int | None = None) -> None:
        """Cancels one job, or all."""
        self._worker.cancel(job)

    def poll(self) -> None:
        state = self._worker.state()
        if state != self.state:
            self.state = state
            self.changed.emit()

    def drain(self, next_within: float) -> None:
        """Announces what the worker has reported. The worker gives way if the next call comes late."""
        self._worker.priority.beat(next_within)
        deadline = time.perf_counter() + _DRAIN_SECONDS
        while not self._events.empty() and time.perf_counter() < deadline:
            match event := self._events.get():
                case ModelOpened():
                    self.model_opened.emit(event)
                case Recorded():
                    self.recorded.emit(event)
                case Failed():
                    self.failed.emit(event.failure, event.request)
                case Finished():
                    self.finished.emit(event)

    def close(self, timeout: float | None = None) -> bool:
        """False if a driver still holds the worker."""
        return self._worker.close(timeout)
