"""The state that panels and views share, and their way to the worker. It holds no widget."""

import queue
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

import arenascope
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.named_history import NamedHistory
from arenascope_app.monitor.events import Event, Failed, Finished, ModelOpened, Recorded
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.jobs import QueueState
from arenascope_app.monitor.requests import (
    NewSession,
    OpenModel,
    Run,
    SessionOptions,
    SetLimit,
    Soak,
    Trim,
    WorkerRequest,
)
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.worker import Sink, Worker

_TICK_MS = 25
_REDRAW_SECONDS = 0.12  # while the queue runs: drawing takes the interpreter from the worker
_DRAIN_SECONDS = 0.015  # of each tick, so that a flood of events cannot freeze the window


class Workspace(QObject):
    """Read its attributes, change them through its methods, and use it on the GUI thread only."""

    model_changed = Signal()  # `model`; `inputs_changed` follows
    inputs_changed = Signal()  # `shapes`, `values` or `target`
    plan_changed = Signal()  # `plan` or `plan_failure`, some time after `inputs_changed`
    device_changed = Signal()  # `adapters`, `adapter` or `memory_limit`
    sources_changed = Signal()  # `sources` has a new or a removed entry, or `source` is another one
    appended = Signal()  # `live` has new rows; a few times a second at most
    selection_changed = Signal()  # `selected_row`
    queue_changed = Signal()  # `queue`
    recorded = Signal(object)  # each Recorded, once its row is in `live`
    finished = Signal(object)  # each Finished
    failed = Signal(object, object)  # a Failure, and the WorkerRequest that met it or None
    view_requested = Signal(str)

    def __init__(
        self, options: SessionOptions | None = None, sinks: Iterable[Sink] = (), parent: QObject | None = None
    ) -> None:
        super().__init__(parent)
        self.options = options or SessionOptions()
        self.model: arenascope.Model | None = None
        self.shapes: dict[str, int] = {}
        """The run editor's dimensions. Those that an array in `values` fixes are left out."""
        self.values: dict[str, Any] = {}
        self.plan: arenascope.Plan | None = None
        """Of the editor's inputs. While `planning`, it is still that of the ones before."""
        self.plan_failure: Failure | None = None
        self.adapters: list[arenascope.Adapter] = []
        self.adapter: arenascope.Adapter | None = None
        self.adapter_failure: Failure | None = None
        self.sources: list[NamedHistory] = []
        """Every history of this launch, oldest first."""
        self.live: NamedHistory | None = None
        """The one that new snapshots go to."""
        self.source: NamedHistory | None = None
        """The one on show."""
        self.selected_row: int | None = None
        """In `source`. None means that the window follows the newest row."""
        self.queue = QueueState((), paused=False, held=False)

        self.last_job = 0
        """The id of the newest job."""

        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._worker = Worker(self._events.put, sinks)
        self._job_on_show = 0
        self._grew = False
        self._next_redraw = 0.0
        self._planner = LatestTask(self)
        self._adapter_search = LatestTask(self)
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self.inputs_changed.connect(self._replan)
        self.find_adapters()

    # What is on show

    @property
    def target(self) -> Target:
        return self.options.target

    @property
    def memory_limit(self) -> int | None:
        return self.options.memory_limit

    @property
    def planning(self) -> bool:
        return self._planner.busy

    @property
    def running(self) -> bool:
        return any(job.active for job in self.queue.jobs)

    @property
    def idle(self) -> bool:
        """Whether everything that was asked for has been done and announced."""
        working = self._worker.state().jobs or not self._worker.wait(0) or self.queue.jobs or self._grew
        return not (working or self.planning or self._adapter_search.busy) and self._events.empty()

    @property
    def shown_row(self) -> int | None:
        """The selected row, or else the newest."""
        if self.selected_row is None and self.source is not None and len(self.source.history):
            return len(self.source.history) - 1
        return self.selected_row

    @property
    def snapshot(self) -> Snapshot | None:
        """That of `shown_row`."""
        row = self.shown_row
        return None if self.source is None or row is None else self.source.history[row]

    def select(self, row: int | None) -> None:
        if row != self.selected_row:
            self.selected_row = row
            self.selection_changed.emit()

    def show_source(self, source: NamedHistory | None) -> None:
        """Puts a history on show, and adds it to `sources` if it is new."""
        self.source, self.selected_row = source, None
        self.add_source(source)
        self.selection_changed.emit()

    def add_source(self, source: NamedHistory | None) -> None:
        if source is not None and source not in self.sources:
            source.name = self._unused_name(source.name)
            self.sources.append(source)
        self.sources_changed.emit()

    def show_view(self, title: str) -> None:
        """Switches to the tab with this title."""
        self.view_requested.emit(title)

    def report(self, error: BaseException, request: WorkerRequest | None = None) -> None:
        """Shows any error as a card, which takes its title and remedies from `request`."""
        self.failed.emit(describe(error), request)

    # The next run

    def set_shapes(self, shapes: Mapping[str, int]) -> None:
        """Changes the dimensions that `shapes` names, where the editor has them."""
        merged = {name: shapes.get(name, size) for name, size in self.shapes.items()}
        if merged != self.shapes:
            self.shapes = merged
            self.inputs_changed.emit()

    def set_values(self, values: Mapping[str, Any]) -> None:
        """Replaces the input values. An array's shape takes the place of the dimensions that it has."""
        assert self.model is not None
        self.values = dict(values)
        fixed = {
            dimension
            for tensor in self.model.inputs
            if getattr(values.get(tensor.name), "ndim", 0) or isinstance(values.get(tensor.name), list)
            for dimension in tensor.shape or ()
        }
        self.shapes = {
            dimension.name: self.shapes.get(dimension.name, dimension.default)
            for dimension in self.model.dimensions
            if dimension.name not in fixed
        }
        self.inputs_changed.emit()

    def run(self, shapes: Mapping[str, int] | None = None, **options: Any) -> int | None:
        """Enqueues the editor's run, with `shapes` in place of its own. `options` are those of Run."""
        return self.submit(Run({**self.shapes, **(shapes or {})}, values=self.values, **options))

    def soak(self) -> None:
        """Repeats the session's latest shapes, or the editor's where nothing has run."""
        ran = self.live is not None and len(self.live.history.rows("run"))
        self.enqueue(Soak(() if ran else (self.shapes,), values=self.values))

    # The worker

    def enqueue(self, request: WorkerRequest) -> None:
        """Submits, and goes back to following the newest row so that the result is seen."""
        self.select(None)
        self.submit(request)

    def submit(self, request: WorkerRequest) -> int | None:
        """The job's id, as its events will carry it, or None where a full queue was reported instead."""
        try:
            job = self.last_job = self._worker.submit(request)
        except arenascope.Error as error:
            self.report(error)
            return None
        self._poll_queue()
        return job

    def open_model(self, path: Path, loaded: arenascope.Model | None = None) -> int | None:
        return self.submit(OpenModel(path, self.options, loaded))

    def is_working(self) -> bool:
        self._poll_queue()
        return bool(self.queue.jobs)

    def trim(self) -> None:
        self.enqueue(Trim())

    def new_session(self) -> None:
        if self._has_or_awaits_model():
            self.enqueue(NewSession(self.options))

    def set_optimize(self, optimize: bool) -> None:
        if optimize != self.target.optimize:
            self.options = replace(self.options, target=replace(self.target, optimize=optimize))
            self.new_session()
            self.inputs_changed.emit()

    def set_adapter(self, request: int | str | None) -> None:
        self.options = replace(self.options, target=replace(self.target, adapter=request))
        self._choose_adapter(self.adapters)
        self.new_session()

    def set_memory_limit(self, limit: int | None) -> None:
        if limit != self.memory_limit:
            self.options = replace(self.options, memory_limit=limit)
            self.submit(SetLimit(limit))
            self.device_changed.emit()

    def pause(self, paused: bool) -> None:
        self._worker.pause(paused)
        self._poll_queue()

    def cancel(self, job: int | None = None) -> None:
        """Cancels one job, or all."""
        self._worker.cancel(job)

    def find_adapters(self) -> None:
        self._adapter_search.start(lambda _: arenascope.adapters(), self._choose_adapter, self._no_adapter)

    def close(self, timeout: float | None = None) -> bool:
        """Ends the worker and takes in its last snapshots. False if a driver still holds it."""
        self._timer.stop()
        self._planner.close()
        ended = self._worker.close(timeout)
        self._adapter_search.close()
        while not self._events.empty():
            event = self._events.get()
            if isinstance(event, Recorded) and self.live is not None:
                self.live.append(event)
        return ended

    def _has_or_awaits_model(self) -> bool:
        return self.model is not None or any(isinstance(job.request, OpenModel) for job in self.queue.jobs)

    def _choose_adapter(self, adapters: list[arenascope.Adapter]) -> None:
        self.adapters = adapters
        try:
            asked = self.target.adapter
            self.adapter = (
                asked if isinstance(asked, arenascope.Adapter) else arenascope.choose_adapter(adapters, asked)
            )
        except arenascope.Error as error:
            self._no_adapter(error)
        else:
            self.adapter_failure = None
            self.device_changed.emit()

    def _no_adapter(self, error: Exception) -> None:
        self.adapter, self.adapter_failure = None, describe(error)
        self.device_changed.emit()

    def _replan(self) -> None:
        model, shapes, values, runtime = self.model, self.shapes, self.values, runtime_for(self.target)
        if model is not None:
            self._planner.start(
                lambda cancel: runtime.plan(model, shapes, values, cancel),
                lambda plan: self._set_plan(plan, None),
                lambda error: self._set_plan(None, describe(error)),
            )

    def _set_plan(self, plan: arenascope.Plan | None, failure: Failure | None) -> None:
        self.plan, self.plan_failure = plan, failure
        self.plan_changed.emit()

    def _tick(self) -> None:
        self._worker.priority.beat(next_within=1.2 * _TICK_MS / 1000)
        deadline = time.perf_counter() + _DRAIN_SECONDS
        while not self._events.empty() and time.perf_counter() < deadline:
            self._handle(self._events.get())
        if self._worker.state().jobs and time.perf_counter() < self._next_redraw:
            return
        if self._grew:
            self._grew = False
            self.appended.emit()
        self._poll_queue()
        self._next_redraw = time.perf_counter() + _REDRAW_SECONDS

    def _poll_queue(self) -> None:
        state = self._worker.state()
        if state != self.queue:
            self.queue = state
            self.queue_changed.emit()

    def _handle(self, event: Event) -> None:
        match event:
            case ModelOpened(model, options):
                assert isinstance(model, arenascope.Model)
                self._take_model(model, options.target)
            case Recorded():
                self._take_snapshot(event)
            case Failed(failure, _, request):
                self.failed.emit(failure, request)
            case Finished():
                self.finished.emit(event)

    def _take_model(self, model: "arenascope.Model", target: Target) -> None:
        for source in self.sources:
            source.forget_model()
        self.model, self.values = model, {}
        self.shapes = {dimension.name: dimension.default for dimension in model.dimensions}
        self.plan = self.plan_failure = None
        self._start_history(target)
        self.model_changed.emit()
        self.inputs_changed.emit()

    def _take_snapshot(self, event: Recorded) -> None:
        assert self.live is not None
        if event.target != self.live.target:
            self._start_history(event.target)  # so that the two can be compared
        elif self.source is not self.live and event.snapshot.run != 0 and event.job != self._job_on_show:
            self.show_source(self.live)  # once a job, so that the user can look elsewhere during a long one
        self._job_on_show = event.job
        self.live.append(event)
        self._grew = True
        self.recorded.emit(event)

    def _start_history(self, target: Target) -> None:
        """Each model has one for each mode, and a switch back goes on where that mode left off."""
        assert self.model is not None
        if self.live is not None and not self.live.has_runs:
            self.sources.remove(self.live)  # nothing was run, so nothing is lost
        name = target.name_of(self.model.name)
        earlier = (one for one in self.sources if one.model is self.model and one.target == target)
        self.live = next(earlier, None) or NamedHistory(name, model=self.model, target=target)
        self.show_source(self.live)

    def _unused_name(self, name: str) -> str:
        taken = {source.name for source in self.sources}
        candidates = (name if number == 1 else f"{name} ({number})" for number in range(1, len(taken) + 2))
        return next(candidate for candidate in candidates if candidate not in taken)
