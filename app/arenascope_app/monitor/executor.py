"""Carries out requests on sessions and reports what happened. Only the worker thread uses it."""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice, repeat
from typing import Any

import arenascope
from arenascope_app.monitor.events import Event, Failed, ModelOpened, Recorded
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.jobs import Job, JobQueue
from arenascope_app.monitor.requests import (
    NewSession,
    OpenModel,
    RunRequest,
    Runs,
    SessionOptions,
    SetLimit,
    Soak,
    Trim,
)
from arenascope_app.monitor.runtime import AnyModel, RunResult, Runtime, Values
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.snapshot import TIMING_COLUMNS, EventName, Snapshot, now
from arenascope_app.monitor.spec import Shapes, format_spec
from arenascope_app.monitor.target import Target
from arenascope_app.ort.errors import ChildLostError

SOAK_SHAPES = 8
_MAX_MESSAGE_LENGTH = 4000  # spreadsheets and CSV readers cap the length of a cell

_Case = tuple[Shapes, Values]


@dataclass(eq=False)
class _Session:
    model: AnyModel
    target: Target
    runtime: Runtime
    number: int
    memory_limit: int | None
    runs: int = 0
    inputs: tuple[_Case, Any] | None = None  # kept while a job repeats them


class JobExecutor:
    """Runs go to the chosen target's session. Those that name another target get one of their own."""

    def __init__(self, queue: JobQueue, emit: Callable[[Event], None], first_session: int) -> None:
        self._queue = queue
        self._emit = emit
        self._model: AnyModel | None = None
        self._options = SessionOptions()
        self._sessions: dict[tuple[AnyModel, Target], _Session] = {}
        self._next_session = first_session
        self._recent: dict[str, _Case] = {}  # the last distinct runs that worked, for a soak

    def steps(self, job: Job) -> Generator[None, None, None]:
        """Do the job, yielding between runs so that the worker can pause or cancel it."""
        match job.request:
            case OpenModel() as opening:
                self._open_model(job, opening)
            case NewSession(options):
                self._options = options or self._options
                self.close()
                self._open_session(job, self._options.target)
            case SetLimit(memory_limit):
                self._options = replace(self._options, memory_limit=memory_limit)
                if session := self._session_of(self._options.target):
                    self._apply_limit(job, session, memory_limit)
            case Trim():
                if session := self._session_of(self._options.target):
                    self._trim(job, session)
            case request:
                yield from self._run_all(job, request)

    def fail(self, job: Job, error: Exception) -> None:
        job.ok = False
        if isinstance(error, arenascope.DeviceLostError):
            self.close()
            self._queue.set_held(True)
        self._close_where(lambda session: not session.runtime.is_open)
        if not isinstance(error, arenascope.CancelledError):
            self._emit(Failed(describe(error), job.id, job.request))

    def close(self) -> None:
        self._close_where(lambda _: True)

    def _close_where(self, condition: Callable[[_Session], bool]) -> None:
        for key, session in list(self._sessions.items()):
            if condition(session):
                del self._sessions[key]
                session.runtime.close()

    def _session_of(self, target: Target) -> _Session | None:
        return None if self._model is None else self._sessions.get((self._model, target))

    def _open_model(self, job: Job, request: OpenModel) -> None:
        target = request.options.target
        try:
            model = runtime_for(target).load(request.path, request.model, job.cancel)
            if job.cancel.is_set():
                raise arenascope.CancelledError("Loading was cancelled.")
        except Exception:
            self._queue.cancel_runs_after(job)
            raise
        self._queue.cancel_runs_before(job)
        self._model, self._options = model, request.options
        self._recent.clear()
        self._emit(ModelOpened(model, request.options))
        self.close()
        self._open_session(job, target)

    def _open_session(self, job: Job, target: Target) -> _Session:
        def progress(done: int, total: int) -> None:
            if not isinstance(job.request, RunRequest):
                job.done, job.total = done, total

        if self._model is None:
            raise arenascope.InputError("No model is open. Open one first.")
        runtime = runtime_for(target)
        # Two in one process would count each other's memory, and both their weights would have to fit.
        self._close_where(lambda other: runtime.in_process and other.runtime.in_process)
        session = _Session(self._model, target, runtime, self._next_session, self._options.memory_limit)
        self._next_session += 1
        started = time.perf_counter()
        try:
            runtime.open(session.model, session.memory_limit, progress, job.cancel)
        except Exception as error:
            if target == self._options.target:
                self._queue.cancel_runs_after(job)
            self._record_error(job, session, error)
            raise
        self._sessions[session.model, target] = session
        self._queue.set_held(False)
        self._record(job, session, "load", wall_ms=(time.perf_counter() - started) * 1000)
        return session

    def _trim(self, job: Job, session: _Session) -> None:
        session.runtime.trim()
        self._record(job, session, "trim")

    def _set_limit(self, session: _Session, limit: int | None) -> bool:
        """Says whether that is a change."""
        changed, session.memory_limit = session.memory_limit != limit, limit
        if changed:
            session.runtime.set_limit(limit)
        return changed

    def _apply_limit(self, job: Job, session: _Session, limit: int | None) -> None:
        if self._set_limit(session, limit) and limit is not None:
            info = session.runtime.info()
            if (arena := info.get("arena_bytes")) and (info.get("constant_bytes") or 0) + arena > limit:
                self._trim(job, session)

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
        own = request if isinstance(request, Runs) else Runs()
        refused: _Case | None = None
        is_lost = False
        if own.fresh_session:
            stale = self._session_of(own.target or self._options.target)
            self._close_where(lambda session: session is stale and session.runs > 0)
        try:
            for case in self._cases(request):
                if case is not refused:  # a repeat would only fail in the same way
                    if job.done:
                        yield
                    target = own.target or self._options.target
                    session = self._session_of(target) or self._open_session(job, target)
                    limit = self._options.memory_limit if own.memory_limit is None else own.memory_limit
                    self._apply_limit(job, session, limit)
                    error = self._run(job, session, case, own)
                    # A child that was lost gets a second chance, since the cause may lie outside it.
                    was_lost, is_lost = is_lost, isinstance(error, ChildLostError)
                    if error and (was_lost or not is_lost) and not self._queue.state().held:
                        refused = case
                        if isinstance(request, Soak):
                            return
                job.done += 1
        finally:
            self._close_where(lambda session: session.target == own.target != self._options.target)
            for session in self._sessions.values():
                session.inputs = None
                self._set_limit(session, self._options.memory_limit)

    def _run(self, job: Job, session: _Session, case: _Case, own: Runs) -> Exception | None:
        shapes, values = case
        session.runs += 1
        spec = format_spec(shapes)
        try:
            spec = format_spec(session.model.resolve(shapes, values=values, cancel=job.cancel))
            if session.inputs is None or session.inputs[0] is not case:
                session.inputs = None  # first, so that the host never holds two sets
                session.inputs = case, session.runtime.prepare(shapes, values, job.cancel, own.seed)
            result = session.runtime.run(session.inputs[1], job.cancel, profile=own.profile)
        except Exception as error:
            self._record_error(job, session, error, spec)
            self.fail(job, error)
            return error
        if session.target == self._options.target:
            self._recent.pop(spec, None)
            self._recent[spec] = case
            if len(self._recent) > SOAK_SHAPES:
                del self._recent[next(iter(self._recent))]
        self._record(
            job, session, "run", result, **{"shapes": spec, "wall_ms": result.wall_ms, **result.cells}
        )
        return None

    def _record_error(self, job: Job, session: _Session, error: Exception, spec: str = "") -> None:
        event: EventName = "cancelled" if isinstance(error, arenascope.CancelledError) else "failed"
        self._record(job, session, event, shapes=spec, message=describe(error).text[:_MAX_MESSAGE_LENGTH])

    def _record(
        self, job: Job, session: _Session, event: EventName, result: RunResult | None = None, **cells: Any
    ) -> None:
        cells = {**session.runtime.info(), **cells}
        cells |= {name: round(cells[name], 3) for name in TIMING_COLUMNS if cells.get(name)}
        snapshot = Snapshot(
            event=event,
            run=session.runs,
            time=now(),
            session=session.number,
            memory_limit=session.memory_limit,
            runtime=session.target.runtime,
            optimize=session.target.optimize,
            model=session.model.name,
            **cells,
        )
        aside = session.target != self._options.target
        details = (result.plan, result.step_ms, result.nodes) if result else ()
        self._emit(Recorded(snapshot, job.id, session.target, aside, *details))
