"""Joins the window's models to each other and to Qt's event loop. It holds no widget."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from arenascope_app.gui.kit.tasks import LatestTask, close_tasks
from arenascope_app.monitor.events import ModelOpened, Recorded
from arenascope_app.monitor.failures import FileError, describe
from arenascope_app.monitor.requests import (
    CloseModel,
    NewSession,
    OpenModel,
    Run,
    SessionOptions,
    SetLimit,
    Soak,
    Trim,
    WorkerRequest,
)
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.worker import Sink
from arenascope_app.state.histories import Histories
from arenascope_app.state.next_run import NextRun
from arenascope_app.state.open_models import Entry, OpenModels
from arenascope_app.state.setup import Setup
from arenascope_app.state.watches import Watches
from arenascope_app.state.work_queue import WorkQueue

_TICK_MS = 25
_REDRAW_SECONDS = 0.12  # while the queue runs: drawing takes the interpreter from the worker
_WATCH_SECONDS = 0.25  # and it takes a core from a watched program


class Workspace(QObject):
    """Its methods are the commands that concern more than one of the models."""

    view_requested = Signal(str)
    batch_requested = Signal()  # the user wants the open model's fixed batch as a dimension
    conversation_requested = Signal(bool)  # the user wants it to generate or keep its state, or no longer

    def __init__(
        self, options: SessionOptions | None = None, sinks: Iterable[Sink] = (), parent: QObject | None = None
    ) -> None:
        super().__init__(parent)
        self.setup = Setup(options or SessionOptions(), lambda: LatestTask(self))
        self.next_run = NextRun(self.setup.target, LatestTask(self))
        self.models = OpenModels(self.next_run, LatestTask(self))
        self.histories = Histories()
        self.watches = Watches(self.histories)
        self.queue = WorkQueue(sinks)

        self.setup.chosen.connect(self.new_session)
        self.setup.limit_chosen.connect(lambda: self.queue.submit(SetLimit(self.setup.memory_limit)))
        self.setup.changed.connect(self._take_target)
        self.queue.model_opened.connect(self._take_model)
        self.queue.recorded.connect(self._record)
        self.models.changed.connect(self._aim_requests)
        self.watches.troubled.connect(lambda problem: self.report(FileError(problem)))
        self._next_redraw = self._next_poll = 0.0
        self._timer = QTimer(self, interval=_TICK_MS)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        for runtime in {OUR_RUNTIME, self.setup.runtime}:
            self.setup.find_devices(runtime)

    @property
    def idle(self) -> bool:
        """Whether everything that was asked for has been done and announced."""
        return self.queue.idle and not (
            self.histories.has_news or self.next_run.planning or self.models.planning or self.setup.searching
        )

    def show_view(self, title: str) -> None:
        """Switches to the tab with this title."""
        self.view_requested.emit(title)

    def see_peak(self, dimensions: Mapping[str, int] | None = None) -> None:
        """Shows the next run in Peak, with `dimensions` changed."""
        if self.histories.shown is not self.histories.live:
            self.histories.show(self.histories.live)
        self.histories.select(None)
        self.next_run.set_shapes(dimensions or {})
        self.show_view("Peak")

    def report(self, error: BaseException, request: WorkerRequest | None = None) -> None:
        """Shows any error as a card, which takes its title and remedies from `request`."""
        self.queue.failed.emit(describe(error), request)

    def open_model(self, path: Path, loaded: AnyModel | None = None, **place: Any) -> int | None:
        """`place` is what `OpenModel` takes for one of several."""
        return self.queue.submit(OpenModel(path, self.setup.options, loaded, **place))

    def choose_model(self, model: AnyModel | None) -> None:
        if entry := self.models.entry_of(model):
            kept = [each.model for each in self.models.entries]
            self.histories.take_model(entry.model, self.setup.target, entry.name, kept)
            self.models.choose(entry)

    def close_model(self, entry: Entry | None = None) -> None:
        """One of several, by default the chosen one."""
        if (entry := entry or self.models.chosen) and self.models.are_several:
            was_chosen = entry is self.models.chosen
            self.queue.submit(CloseModel(entry.model))
            self.models.remove(entry)
            self.choose_model(self.models.entries[-1].model if was_chosen else self.next_run.model)

    def run(self, shapes: Mapping[str, int] | None = None, **options: Any) -> int | None:
        """Enqueues the next run, with `shapes` in place of its own. `options` are those of Run."""
        run = self.next_run
        return self.queue.submit(Run({**run.shapes, **(shapes or {})}, values=run.values, **options))

    def soak(self) -> None:
        """Repeats the session's latest shapes, or the next run's where nothing has run."""
        live = self.histories.live
        ran = live is not None and len(live.history.rows("run"))
        self.enqueue(Soak(() if ran else (self.next_run.shapes,), values=self.next_run.values))

    def enqueue(self, request: WorkerRequest) -> None:
        """Submits, and goes back to following the newest row so that the result is seen."""
        self.histories.select(None)
        self.queue.submit(request)

    def trim(self) -> None:
        self.enqueue(Trim())

    def new_session(self) -> None:
        awaited = any(isinstance(job.request, OpenModel) for job in self.queue.state.jobs)
        if self.next_run.model is not None or awaited:
            self.enqueue(NewSession(self.setup.options))

    def close(self, timeout: float | None = None) -> bool:
        """Ends the worker and the tasks. False if a driver still holds the worker."""
        self._timer.stop()
        self.queue.cancel()
        close_tasks(self)
        self.watches.close()
        return self.queue.close(timeout)

    def _take_target(self) -> None:
        self.next_run.set_target(self.setup.target, self.setup.memory_limit)
        if self.setup.estimates and self.next_run.awaits_consent:
            self.next_run.consent_to_predict()  # there is no GPU to disturb

    def _take_model(self, event: ModelOpened) -> None:
        self.histories.take_model(event.model, event.options.target, event.name, event.kept)
        self.models.take_model(event)
        self._take_target()

    def _record(self, event: Recorded) -> None:
        if event.model is None or self.models.entry_of(event.model):  # else it has just been closed
            self.models.record(event)
            self.histories.record(event)

    def _aim_requests(self) -> None:
        self.queue.model = self.next_run.model if self.models.are_several else None

    def _tick(self) -> None:
        self.queue.drain(next_within=1.2 * _TICK_MS / 1000)
        if time.perf_counter() >= self._next_poll:
            self.watches.poll()
            self._next_poll = time.perf_counter() + _WATCH_SECONDS
        if not self.queue.has_work or time.perf_counter() >= self._next_redraw:
            self.histories.announce()
            self.queue.poll()
            self._next_redraw = time.perf_counter() + _REDRAW_SECONDS
