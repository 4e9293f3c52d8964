"""Carries out requests on a session and reports what happened. Only the worker thread uses it."""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import cycle, islice, repeat
from typing import Any

import psutil

import arenascope
from arenascope_app.monitor.events import Event, Failed, ModelOpened, Recorded, SessionOpened
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.jobs import Job, JobQueue
from arenascope_app.monitor.pulse import Pulse, Yielding
from arenascope_app.monitor.requests import (
    NewSession,
    OpenModel,
    RunRequest,
    Runs,
    SessionOptions,
    SetLimit,
    Soak,
    Trim,
    Values,
)
from arenascope_app.monitor.snapshot import COLUMNS, EventName, Snapshot, now
from arenascope_app.monitor.spec import Shapes, format_spec

SOAK_SHAPES = 8
_MAX_MESSAGE_LENGTH = 4000  # spreadsheets and CSV readers cap the length of a cell
_COUNTERS = tuple(name for name in arenascope.SessionInfo.__dataclass_fields__ if name in COLUMNS)
_OF_A_RUN = ("gpu_ms", "plan_ms", "host_steps", "data_dependent")

_Case = tuple[Shapes, Values]


class Runner:
    def __init__(
        self, queue: JobQueue, emit: Callable[[Event], None], first_session: int, pulse: Pulse
    ) -> None:
        self._pulse = pulse
        self._queue = queue
        self._emit = emit
        self._process = psutil.Process()
        self._model: arenascope.Model | None = None
        self._session: arenascope.Session | None = None
        self._options = SessionOptions()
        self._session_number = first_session - 1
        self._run_number = 0
        self._recent: dict[str, _Case] = {}  # the last distinct runs that worked, for a soak
        self._inputs: tuple[_Case, dict[str, Any]] | None = None

    def steps(self, job: Job) -> Generator[None, None, None]:
        """Do the job, yielding between runs so that the worker can pause or cancel it."""
        match job.request:
            case OpenModel() as opening:
                self._open_model(job, opening)
            case NewSession(options):
                self._options = options or self._options
                self._open_session(job)
            case SetLimit(memory_limit):
                self._options = replace(self._options, memory_limit=memory_limit)
                self._apply_limit(job, memory_limit)
            case Trim():
                self._trim(job)
            case request:
                yield from self._run_all(job, request)

    def fail(self, job: Job, error: Exception) -> None:
        job.ok = False
        if isinstance(error, arenascope.DeviceLostError):
            self.close()
            self._queue.set_held(True)
        if not isinstance(error, arenascope.CancelledError):
            self._emit(Failed(describe(error), job.id, job.request))

    def close(self) -> None:
        session, self._session, self._inputs = self._session, None, None
        if session is not None:
            session.close()

    def _open_model(self, job: Job, request: OpenModel) -> None:
        try:
            model = request.model or arenascope.load(request.path)
            # Both are slow the first time, and the window wants them at once.
            model.weights(optimize=request.options.optimize)
            _ = model.dimensions
            if job.cancel.is_set():
                raise arenascope.CancelledError("Loading was cancelled.")
        except Exception:
            self._queue.cancel_runs_after(job)
            raise
        self._queue.cancel_runs_before(job)
        self._model, self._options = model, request.options
        self._recent.clear()
        self._emit(ModelOpened(model, request.options))
        self._open_session(job)

    def _open_session(self, job: Job) -> arenascope.Session:
        def progress(done: int, total: int) -> None:
            if not isinstance(job.request, RunRequest):
                job.done, job.total = done, total

        if self._model is None:
            raise arenascope.InputError("No model is open. Open one first.")
        self.close()  # first, so that two copies of the weights never have to fit
        self._session_number += 1
        self._run_number = 0
        options, started = self._options, time.perf_counter()
        try:
            self._session = arenascope.Session(
                self._model,
                options.adapter,
                options.memory_limit,
                options.optimize,
                progress=progress,
                cancel=Yielding(job.cancel, self._pulse),
            )
        except Exception as error:
            self._queue.cancel_runs_after(job)
            self._record_error(job, error)
            raise
        self._queue.set_held(False)
        self._emit(SessionOpened(self._session_number, self._session.adapter, options))
        self._emit(Recorded(self._snapshot("load", wall_ms=_ms_since(started)), job.id))
        return self._session

    def _trim(self, job: Job) -> None:
        if self._session is not None:
            self._session.trim()
            self._emit(Recorded(self._snapshot("trim"), job.id))

    def _apply_limit(self, job: Job, limit: int | None) -> None:
        if self._session is None or self._session.memory_limit == limit:
            return
        self._session.memory_limit = limit
        info = self._session.info()
        if limit is not None and info.arena_bytes and info.constant_bytes + info.arena_bytes > limit:
            self._trim(job)

    def _cases(self, request: RunRequest) -> Iterator[_Case]:
        if isinstance(request, Runs):
            for shapes in request.shape_list():
                yield from repeat((shapes, request.values), request.repeats)
        else:
            given = [(shapes, request.values) for shapes in request.rows]
            yield from islice(
                cycle(given or list(self._recent.values()) or [({}, request.values)]), request.total
            )

    def _run_all(self, job: Job, request: RunRequest) -> Iterator[None]:
        own_limit = None if isinstance(request, Soak) else request.memory_limit
        refused: _Case | None = None
        try:
            for case in self._cases(request):
                if case is not refused:  # a repeat would only fail in the same way
                    if job.done:
                        yield
                    session = self._session or self._open_session(job)
                    self._apply_limit(job, self._options.memory_limit if own_limit is None else own_limit)
                    worked = self._run(
                        job, session, case, profile=isinstance(request, Runs) and request.profile
                    )
                    if not worked and self._session is not None:
                        refused = case
                        if isinstance(request, Soak):
                            return
                job.done += 1
        finally:
            self._inputs = None
            if self._session is not None:
                self._session.memory_limit = self._options.memory_limit

    def _run(self, job: Job, session: arenascope.Session, case: _Case, *, profile: bool) -> bool:
        shapes, values = case
        self._run_number += 1
        spec = format_spec(shapes)
        try:
            spec = format_spec(session.model.resolve(shapes, values=values))
            feeds = self._feeds(job, session, case)
            started = time.perf_counter()
            session.run(feeds, cancel=job.cancel, profile=profile)
            wall_ms = _ms_since(started)
        except Exception as error:
            self._record_error(job, error, spec)
            self.fail(job, error)
            return False
        self._recent.pop(spec, None)
        self._recent[spec] = case
        if len(self._recent) > SOAK_SHAPES:
            del self._recent[next(iter(self._recent))]
        snapshot = self._snapshot("run", shapes=spec, wall_ms=wall_ms)
        self._emit(Recorded(snapshot, job.id, session.last_plan, session.last_step_ms if profile else None))
        return True

    def _feeds(self, job: Job, session: arenascope.Session, case: _Case) -> dict[str, Any]:
        if self._inputs is None or self._inputs[0] is not case:
            shapes, values = case
            self._inputs = None
            # A run that cannot fit must not fill the host with inputs.
            session.check(shapes, values=values, cancel=Yielding(job.cancel, self._pulse))
            self._inputs = case, session.model.make_inputs(shapes, values=values)
        return self._inputs[1]

    def _record_error(self, job: Job, error: Exception, spec: str = "") -> None:
        event: EventName = "cancelled" if isinstance(error, arenascope.CancelledError) else "failed"
        message = describe(error).text[:_MAX_MESSAGE_LENGTH]
        self._emit(Recorded(self._snapshot(event, shapes=spec, message=message), job.id))

    def _snapshot(self, event: EventName, **cells: Any) -> Snapshot:
        cells["memory_limit"] = self._options.memory_limit
        if self._session is not None:
            info = self._session.info()
            cells |= {
                name: getattr(info, name) for name in _COUNTERS if event == "run" or name not in _OF_A_RUN
            }
            cells |= {name: round(cells[name], 3) for name in ("gpu_ms", "plan_ms") if cells.get(name)}
            cells["memory_limit"] = self._session.memory_limit
        return Snapshot(
            event=event,
            run=self._run_number,
            time=now(),
            host_bytes=self._process.memory_info().rss,
            session=self._session_number,
            optimize=self._options.optimize,
            model=self._model.name if self._model else "",
            **cells,
        )


def _ms_since(started: float) -> float:
    return round((time.perf_counter() - started) * 1000, 3)
