"""Has the worker carry out requests while the terminal shows progress."""

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from arenascope_app.analysis.trials import CarryOut
from arenascope_app.cli import console
from arenascope_app.monitor.events import Event, Failed, Finished
from arenascope_app.monitor.requests import NewSession, OpenModel, RunRequest, WorkerRequest
from arenascope_app.monitor.worker import Sink, Worker

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 10


def drive(
    opening: OpenModel | Sequence[OpenModel],
    runs: Sequence[RunRequest],
    handle: Callable[[list[Event]], None],
    sinks: Iterable[Sink] = (),
) -> None:
    """Pass every event to `handle`, a batch at a time. After a lost device the rest runs in a new session."""
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    worker = Worker(events.put, sinks)

    def follow(description: str, total: int | None, unit: str) -> bool:
        """Wait for the queue to come to rest, and say whether its last job went well."""
        went_well = False
        with console.progress_bar(
            description, total, unit=unit, unit_scale=unit == "B", unit_divisor=1024
        ) as bar:
            while True:
                is_idle = worker.wait(_POLL_SECONDS)
                batch = list(_drained(events))
                handle(batch)
                went_well = next((e.ok for e in reversed(batch) if isinstance(e, Finished)), went_well)
                if is_idle:
                    return went_well
                jobs = [
                    job
                    for job in worker.state().jobs
                    if (unit == "B") == (not isinstance(job.request, RunRequest))
                ]
                bar.total = total or sum(job.total for job in jobs) or None
                if jobs and bar.total:
                    bar.update(bar.total - sum(job.total - job.done for job in jobs) - bar.n)

    try:
        for each in [opening] if isinstance(opening, OpenModel) else opening:
            worker.submit(each)
            if not follow("Loading", None, "B"):
                return
        worker.pause()  # a request that is too long is refused before any run starts
        for request in runs:
            worker.submit(request)
        worker.pause(False)
        total = sum(request.total for request in runs)
        follow("Running", total, "run")
        while worker.state().jobs:
            worker.pause()
            worker.submit(NewSession())
            if not follow("Loading", None, "B"):
                return
            worker.pause(False)
            follow("Running", total, "run")
    finally:
        worker.close(_CLOSING_SECONDS)


@contextmanager
def serving(opening: OpenModel) -> Iterator[CarryOut]:
    """For requests that depend on one another's outcome. The first of them opens the session."""
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    worker = Worker(events.put)
    is_open = False

    def finish(request: WorkerRequest) -> list[Event]:
        worker.submit(request)
        while not worker.wait(_POLL_SECONDS):  # in short waits, which Ctrl-C can interrupt on Windows too
            pass
        return list(_drained(events))

    def carry_out(request: WorkerRequest) -> list[Event]:
        nonlocal is_open
        if not is_open or worker.state().held:
            opened = finish(opening)
            is_open = not any(isinstance(event, Failed) for event in opened)
            if not is_open:
                return opened
        return finish(request)

    try:
        yield carry_out
    finally:
        worker.close(_CLOSING_SECONDS)


def _drained(events: queue.SimpleQueue[Event]) -> Iterator[Event]:
    with suppress(queue.Empty):
        for _ in range(events.qsize()):
            yield events.get_nowait()
