"""The one thread that owns the sessions."""

import threading
from collections.abc import Callable, Iterable

from arenascope_app.monitor.events import Event, Failed, Finished, Recorded
from arenascope_app.monitor.executor import JobExecutor
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.jobs import Job, JobQueue, QueueState
from arenascope_app.monitor.redraw_priority import RedrawPriority
from arenascope_app.monitor.requests import WorkerRequest
from arenascope_app.monitor.snapshot import Snapshot

Sink = Callable[[Snapshot], None]


class Worker:
    """Takes requests from any thread and reports events. Only `wait` and `close` block.

    `emit` and the `sinks` are called on the worker's thread: `queue.SimpleQueue().put` is a good `emit`.
    Each sink has a snapshot before the next run starts. One that raises is reported once and dropped.
    """

    def __init__(
        self, emit: Callable[[Event], None], sinks: Iterable[Sink] = (), first_session: int = 1
    ) -> None:
        self._emit = emit
        self._sinks = list(sinks)
        self._queue = JobQueue()
        self.priority = RedrawPriority()
        self._executor = JobExecutor(self._queue, self._report, first_session)
        self._job: Job | None = None
        # A daemon, so that a driver that hangs cannot keep the process from ending.
        self._thread = threading.Thread(target=self._serve, name="arenascope-worker", daemon=True)
        self._thread.start()

    def submit(self, request: WorkerRequest) -> int:
        """Enqueue a request and return its job's id. Raises QueueFullError."""
        return self._queue.put(request)

    def state(self) -> QueueState:
        """The queue now, with each job's progress. Cheap enough to poll from a timer."""
        return self._queue.state()

    def pause(self, paused: bool = True) -> None:
        """Stop after the current run, or go on. Requests that are not runs still go through."""
        self._queue.set_paused(paused)

    def cancel(self, job: int | None = None) -> None:
        """Cancel one job, or all of them."""
        self._queue.cancel(job)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until all that can be done has been done and reported. False if the time ran out."""
        return self._queue.wait(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Cancel everything, close the session and end the thread. False if it has not ended yet."""
        self._queue.close()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        try:
            while job := self._queue.take():
                self._job = job
                self.priority.give_way()
                if not self._advance(job):
                    self._queue.remove(job)
                    self._emit(Finished(job.id, job.request, job.ok))
        finally:
            self._executor.close()

    def _advance(self, job: Job) -> bool:
        """Take one step of the job, and say whether any is left."""
        job.steps = job.steps or self._executor.steps(job)
        try:
            if job.cancel.is_set():
                job.ok = False
                job.steps.close()
                return False
            next(job.steps)
        except StopIteration:
            return False
        except Exception as error:
            self._executor.fail(job, error)
            return False
        return True

    def _report(self, event: Event) -> None:
        problems = []
        if isinstance(event, Recorded):
            for sink in self._sinks.copy():
                try:
                    sink(event.snapshot)
                except Exception as error:
                    self._sinks.remove(sink)
                    problems.append(describe(error))
        self._emit(event)
        for problem in problems:
            assert self._job is not None
            self._emit(Failed(problem, self._job.id, self._job.request))
