"""The queue between whoever asks and the worker thread: bounded, visible, with pause and cancel."""

import threading
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from itertools import count

from arenascope_app.monitor.failures import QueueFullError
from arenascope_app.monitor.requests import OpenModel, RunRequest, WorkerRequest

MAX_JOBS = 10_000
MAX_QUEUED_RUNS = 10_000_000


@dataclass(frozen=True, slots=True)
class JobState:
    """`done` and `total` count runs, or bytes of weights while a session opens. A `total` of 0 is unknown."""

    id: int
    request: WorkerRequest
    done: int
    total: int
    active: bool

    @property
    def title(self) -> str:
        return self.request.title


@dataclass(frozen=True, slots=True)
class QueueState:
    jobs: tuple[JobState, ...]
    paused: bool
    held: bool  # the device was lost: runs wait for a NewSession


@dataclass(eq=False)
class Job:
    id: int
    request: WorkerRequest
    total: int
    done: int = 0
    ok: bool = True
    cancel: threading.Event = field(default_factory=threading.Event)
    steps: Generator[None, None, None] | None = None  # the rest of the work, once it has begun


class JobQueue:
    """First in, first out, except that other requests overtake runs that are paused or held."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[Job] = deque()
        self._ids = count(1)
        self._active: Job | None = None
        self._paused = self._held = self._closed = False

    def put(self, request: WorkerRequest) -> int:
        runs = request.total if isinstance(request, RunRequest) else 0
        with self._changed:
            waiting = sum(job.total - job.done for job in self._jobs if isinstance(job.request, RunRequest))
            if runs and (len(self._jobs) >= MAX_JOBS or waiting + runs > MAX_QUEUED_RUNS):
                raise QueueFullError(
                    f"The queue holds at most {MAX_QUEUED_RUNS:,} runs in {MAX_JOBS:,} requests. It has "
                    f"{waiting:,} in {len(self._jobs):,}, and this adds {runs:,}. Ask for fewer, or wait."
                )
            job = Job(next(self._ids), request, runs)
            self._jobs.append(job)
            self._changed.notify_all()
            return job.id

    def state(self) -> QueueState:
        with self._changed:
            jobs = (
                JobState(job.id, job.request, job.done, job.total, job is self._active) for job in self._jobs
            )
            return QueueState(tuple(jobs), self._paused, self._held)

    def cancel(self, job_id: int | None = None) -> None:
        with self._changed:
            for job in self._jobs:
                if job_id in (None, job.id):
                    job.cancel.set()
            self._changed.notify_all()

    def cancel_runs_after(self, failed: Job) -> None:
        """Drop the runs that were meant for a model or a session that could not be opened."""
        with self._changed:
            for job in self._jobs:
                if job.id > failed.id and isinstance(job.request, OpenModel):
                    break
                if job.id > failed.id and isinstance(job.request, RunRequest):
                    job.cancel.set()

    def cancel_runs_before(self, opened: Job) -> None:
        """Drop the runs that a new model has overtaken."""
        with self._changed:
            for job in self._jobs:
                if job.id < opened.id:
                    job.cancel.set()

    def set_paused(self, paused: bool) -> None:
        with self._changed:
            self._paused = paused
            self._changed.notify_all()

    def set_held(self, held: bool) -> None:
        with self._changed:
            self._held = held
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel()

    def take(self) -> Job | None:
        """Wait for a job that can take a step, and make it the active one. None once the queue is closed."""
        with self._changed:
            self._active = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or self._ready())
            self._active = None if self._closed else self._ready()
            return self._active

    def remove(self, job: Job) -> None:
        with self._changed:
            self._jobs.remove(job)

    def wait(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(
                lambda: self._active is None and (self._closed or not self._ready()), timeout
            )

    def _ready(self) -> Job | None:
        stopped = self._paused or self._held
        for job in self._jobs:
            if not stopped or job.cancel.is_set() or not isinstance(job.request, RunRequest):
                return job
        return None
