"""Carries out requests on sessions and reports what happened. Only the worker thread uses it."""

import time
from collections.abc import Callable, Collection, Generator, Iterator
from dataclasses import replace
from itertools import cycle, islice, repeat
from typing import Any

import arenascope
from arenascope_app.monitor.card import Card, Case, OpenSession
from arenascope_app.monitor.events import Event, Failed, ModelOpened, Recorded
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.jobs import Job, JobQueue
from arenascope_app.monitor.requests import (
    CloseModel,
    NewSession,
    OpenModel,
    RunRequest,
    Runs,
    SessionOptions,
    SetLimit,
    Soak,
    Trim,
)
from arenascope_app.monitor.runtime import AnyModel, Cells, RunResult
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.snapshot import TIMING_COLUMNS, EventName, Snapshot, now
from arenascope_app.monitor.spec import format_spec
from arenascope_app.monitor.target import Target
from arenascope_app.ort.errors import ChildLostError

SOAK_SHAPES = 8
_MAX_MESSAGE_LENGTH = 4000  # spreadsheets and CSV readers cap the length of a cell


class JobExecutor:
    """Runs go to the chosen target's session. Those that name another target get one of their own."""

    def __init__(self, queue: JobQueue, emit: Callable[[Event], None], first_session: int) -> None:
        self._queue = queue
        self._emit = emit
        self._names: dict[AnyModel, str] = {}  # of the open models, the latest last
        self._options = SessionOptions()
        self._card = Card()
        self._next_session = first_session
        self._recent: dict[AnyModel, dict[str, Case]] = {}  # the last distinct runs that worked, for a soak

    def steps(self, job: Job) -> Generator[None, None, None]:
        """Do the job, yielding between runs so that the worker can pause or cancel it."""
        target = self._options.target
        match job.request:
            case OpenModel() as opening:
                self._open_model(job, opening)
            case CloseModel(model):
                self._forget([model])
            case NewSession(options):
                self._options = options or self._options
                self.close()
                for each in list(self._names) or [self._model(None)]:
                    self._open_session(job, each, self._options.target)
            case SetLimit(memory_limit):
                self._options = replace(self._options, memory_limit=memory_limit)
                for each_session in (each for each in self._card if each.target == target):
                    self._apply_limit(job, each_session, memory_limit)
            case Trim(trimmed):
                if self._names and (session := self._card.find(self._model(trimmed), target)):
                    self._trim(job, session)
            case request:
                yield from self._run_all(job, request)

    def fail(self, job: Job, error: Exception) -> None:
        job.ok = False
        if isinstance(error, arenascope.DeviceLostError):
            self.close()
            self._queue.set_held(True)
        self._card.close_where(lambda session: not session.runtime.is_open)
        if not isinstance(error, arenascope.CancelledError):
            self._emit(Failed(describe(error), job.id, job.request))

    def close(self) -> None:
        self._card.close_where(lambda _: True)

    def _model(self, named: AnyModel | None) -> AnyModel:
        if not self._names:
            raise arenascope.InputError("No model is open. Open one first.")
        if named is not None and named not in self._names:
            raise arenascope.CancelledError("Its model has been closed.")
        return named or next(reversed(self._names))

    def _forget(self, models: Collection[AnyModel | None]) -> None:
        self._card.close_where(lambda session: session.model in models)
        self._names = {model: name for model, name in self._names.items() if model not in models}
        self._recent = {model: cases for model, cases in self._recent.items() if model in self._names}

    def _open_model(self, job: Job, request: OpenModel) -> None:
        target = request.options.target
        try:
            model = runtime_for(target).load(request.path, request.model, job.cancel)
            if job.cancel.is_set():
                raise arenascope.CancelledError("Loading was cancelled.")
        except Exception:
            self._queue.cancel_runs_after(job)
            raise
        if not request.beside:
            self._queue.cancel_runs_before(job)
        leaving = [model, request.replaces] if request.beside else list(self._names)
        kept = tuple(each for each in self._names if each not in leaving)
        self._options = request.options
        self._emit(ModelOpened(model, request.options, request.name or model.name, kept, request.replaces))
        self._forget(leaving)
        self._names[model] = request.name or model.name
        self._open_session(job, model, target)

    def _open_session(self, job: Job, model: AnyModel, target: Target) -> OpenSession:
        def progress(done: int, total: int) -> None:
            if not isinstance(job.request, RunRequest):
                job.done, job.total = done, total

        runtime, shares = runtime_for(target), self._options.share_arena
        # Two targets in one process would count each other's memory, and hold the weights twice.
        self._card.close_where(lambda x: runtime.in_process and x.runtime.in_process and x.target != target)
        session = OpenSession(model, self._names[model], target, runtime, self._next_session, shares)
        session.memory_limit = self._share_of(session, self._options.memory_limit)
        sharing = [each.runtime for each in self._card.beside(session)] if shares else None
        self._next_session += 1
        started = time.perf_counter()
        try:
            runtime.open(model, session.memory_limit, progress, job.cancel, sharing)
        except Exception as error:
            if target == self._options.target:
                self._queue.cancel_runs_after(job)
            self._record_error(job, session, error)
            raise
        self._card.add(session)
        self._queue.set_held(False)
        self._record(job, session, "load", wall_ms=(time.perf_counter() - started) * 1000)
        return session

    def _trim(self, job: Job, session: OpenSession) -> None:
        session.runtime.trim()
        self._record(job, session, "trim")

    def _share_of(self, session: OpenSession, limit: int | None) -> int | None:
        return None if limit is None else max(limit - self._card.others_bytes(session), 0)

    def _set_limit(self, session: OpenSession, limit: int | None) -> bool:
        """Says whether that is a change."""
        limit = self._share_of(session, limit)
        changed, session.memory_limit = session.memory_limit != limit, limit
        if changed:
            session.runtime.set_limit(limit)
        return changed

    def _apply_limit(self, job: Job, session: OpenSession, limit: int | None) -> None:
        if self._set_limit(session, limit) and (limit := session.memory_limit) is not None:
            info = session.runtime.info()
            if (arena := info.get("arena_bytes")) and (info.get("constant_bytes") or 0) + arena > limit:
                self._trim(job, session)

    def _cases(self, request: RunRequest, model: AnyModel) -> Iterator[Case]:
        if isinstance(request, Runs):
            for shapes in request.shape_list():
                yield from repeat((shapes, request.values), request.repeats)
        else:
            given = [(shapes, request.values) for shapes in request.rows]
            recent = list(self._recent.get(model, {}).values())
            yield from islice(cycle(given or recent or [({}, request.values)]), request.total)

    def _run_all(self, job: Job, request: RunRequest) -> Iterator[None]:
        own, model = request if isinstance(request, Runs) else Runs(), self._model(request.model)
        refused: Case | None = None
        is_lost = False
        if own.fresh_session:
            stale = self._card.find(model, own.target or self._options.target)
            self._card.close_where(lambda session: session is stale and session.runs > 0)
        try:
            for case in self._cases(request, model):
                if case is not refused:  # a repeat would only fail in the same way
                    if job.done:
                        yield
                    target = own.target or self._options.target
                    session = self._card.find(model, target) or self._open_session(
                        job, self._model(model), target
                    )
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
            self._card.close_where(lambda session: session.target == own.target != self._options.target)
            for session in self._card:
                session.inputs = None
                self._set_limit(session, self._options.memory_limit)

    def _run(self, job: Job, session: OpenSession, case: Case, own: Runs) -> Exception | None:
        shapes, values = case
        session.runs += 1
        spec = format_spec(shapes)

        def report(cells: Cells) -> None:
            self._record(job, session, "decoding", shapes=spec, **cells)

        try:
            spec = format_spec(session.model.resolve(shapes, values=values, cancel=job.cancel))
            if session.inputs is None or session.inputs[0] is not case:
                session.inputs = None  # first, so that the host never holds two sets
                session.inputs = case, session.runtime.prepare(shapes, values, job.cancel, own.seed)
            result = session.runtime.run(session.inputs[1], job.cancel, profile=own.profile, report=report)
        except Exception as error:
            self._record_error(job, session, error, spec)
            self.fail(job, error)
            return error
        if session.target == self._options.target:
            recent = self._recent.setdefault(session.model, {})
            recent.pop(spec, None)
            recent[spec] = case
            if len(recent) > SOAK_SHAPES:
                del recent[next(iter(recent))]
        self._record(
            job, session, "run", result, **{"shapes": spec, "wall_ms": result.wall_ms, **result.cells}
        )
        return None

    def _record_error(self, job: Job, session: OpenSession, error: Exception, spec: str = "") -> None:
        others = self._card.others_bytes(session)
        if others and session.memory_limit is not None and isinstance(error, arenascope.OutOfMemoryError):
            error.args = (f"{error} The other open models hold {arenascope.format_bytes(others)} besides.",)
        event: EventName = "cancelled" if isinstance(error, arenascope.CancelledError) else "failed"
        self._record(job, session, event, shapes=spec, message=describe(error).text[:_MAX_MESSAGE_LENGTH])

    def _record(
        self, job: Job, session: OpenSession, event: EventName, result: RunResult | None = None, **cells: Any
    ) -> None:
        cells = {**session.runtime.info(), **cells}
        cells |= {name: round(cells[name], 3) for name in TIMING_COLUMNS if cells.get(name)}
        card = self._card.take(session, cells)
        snapshot = Snapshot(
            event=event,
            run=session.runs,
            time=now(),
            session=session.number,
            memory_limit=session.memory_limit,
            runtime=session.target.runtime,
            optimize=session.target.optimize,
            model=session.name,
            other_changes=session.other_changes,
            **cells,
        )
        aside = session.target != self._options.target
        made = result or RunResult(0)
        details = made.plan, made.step_ms, made.nodes, made.tokens
        self._emit(Recorded(snapshot, job.id, session.target, aside, *details, session.model, card))
