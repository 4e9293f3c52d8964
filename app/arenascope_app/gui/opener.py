"""Opens whatever the user drops, picks or names: a model, a history, a profile, shapes or values."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

import arenascope_resources
from arenascope import InputError, Model
from arenascope_app.analysis.together import MAX_MODELS, distinct_names, model_files
from arenascope_app.gui import wording
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.failures import Failure, FileError, describe
from arenascope_app.monitor.files import FileKind, HistoryFile, open_history, sniff
from arenascope_app.monitor.requests import REFERENCE_CASE, OpenModel, Replay, RunRequest, Sweep
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.values import holds_values, read_values
from arenascope_app.state.named_history import NamedHistory

_MODEL_FILTERS = "ONNX models (*.onnx *.ONNX *.ort);;All files (*)"
_SUFFIXES = "*.onnx *.ONNX *.ort *.csv *.json *.npz *.npy *.pb"
_FILTERS = f"Models, histories, profiles and shapes ({_SUFFIXES});;{_MODEL_FILTERS}"
_EXAMPLE_RUNS = (Sweep("length", (16, 32, 64, 128, 32), {"batch": 16}, repeats=2),)


class Opener(QObject):
    """Takes one step at a time, since shapes can be read only once their model is open."""

    opened = Signal(object)  # the Path of a model or a history of the user's
    said = Signal(str)  # for the status bar
    remarked = Signal(str, object)  # a file's name, and notes on it that the user should read

    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__(window)
        self._window, self._workspace = window, workspace
        self._steps: deque[Callable[[], None]] = deque()
        self._reader = LatestTask(self)
        self._opening: tuple[int | None, Path, AnyModel | None] | None = None  # job, file, model before
        self._trying_model = False  # whether the last file that `_reader` began is a model
        self._notes: list[str] | None = None  # while several models open: each would take down the last's
        self._folder: Path | None = None
        workspace.queue.finished.connect(self._take_finished)
        workspace.queue.failed.connect(self._take_failure)
        workspace.batch_requested.connect(self.free_batch)
        workspace.conversation_requested.connect(self.set_conversation)

    @property
    def busy(self) -> bool:
        return self._reader.busy or self._opening is not None

    def ask(self) -> None:
        if path := dialogs.ask_open(self._window, "Open", _FILTERS, self._folder):
            self.open([path])

    def ask_beside(self) -> None:
        if path := dialogs.ask_open(self._window, "Add a model", _MODEL_FILTERS, self._folder):
            self.open([path], beside=True)

    def open(
        self,
        paths: Iterable[Path],
        runs: Iterable[RunRequest] = (),
        then: Callable[[], None] | None = None,
        *,
        beside: bool = False,
    ) -> None:
        """Opens the files, models first, enqueues `runs`, and calls `then`.

        The models replace those that are open, unless they are to go `beside` them.
        """
        try:
            paths = [
                found for path in paths for found in ([path] if holds_values(path) else model_files([path]))
            ]
        except InputError as error:
            self._workspace.report(error)
            return
        order: tuple[FileKind, ...] = ("model", "values", "shapes", "history", "profile")
        files = sorted(((sniff(path), path) for path in paths), key=lambda file: order.index(file[0]))
        if any(kind == "model" for kind, _ in files):
            self._steps.clear()  # they were meant for the model that this one replaces
            if self._opening is not None and self._opening[0] is not None:
                self._workspace.queue.cancel(self._opening[0])
            self._opening = self._notes = None
            if self._trying_model:
                self._reader.cancel()
        models = [path for kind, path in files if kind == "model"]
        entries = self._workspace.models.entries if beside else []
        held = [each.model.path or Path(each.name) for each in entries]
        names = distinct_names([*held, *models])[len(held) :]
        if len(entries) + len(models) > MAX_MODELS:
            self._workspace.report(InputError(f"At most {MAX_MODELS} models can be open. Open fewer."))
            return
        first = None if beside else self._workspace.next_run.model
        self._steps.extend(partial(self._open_one, *pair, first) for pair in zip(models, names, strict=True))
        if len(models) > 1:
            self._notes = []
            self._steps.append(partial(self._remark_on_several, len(models)))
        self._steps.extend(partial(self._open_file, kind, path) for kind, path in files if kind != "model")
        self._steps.extend(partial(self._workspace.enqueue, request) for request in runs)
        self._steps.extend([then] if then else [])
        self._advance()

    def open_loaded(self, openings: Iterable[OpenModel], runs: Iterable[RunRequest] = ()) -> None:
        self._steps.extend(
            partial(self._open_model, x.path, x.model, name=x.name, beside=x.beside) for x in openings
        )
        self.open([], runs)

    def free_batch(self) -> None:
        """Opens the model again, with its fixed batch as a dimension."""
        self._reopen(
            "Following the batch through the model…",
            "Cannot change the batch",
            lambda model, cancel: model.with_batch(model.fixed_batch, cancel=cancel),
        )

    def set_conversation(self, wanted: bool) -> None:
        """Opens the model again, to generate or to keep its state, or as it was."""

        def change(model: Model, cancel: Event) -> Model:
            if not wanted:
                return model.base
            return (
                model.generating(cancel=cancel) if model.can_generate else model.keeping_state(cancel=cancel)
            )

        self._reopen("Pairing the model's states…", "Cannot run it that way", change)

    def _reopen(self, doing: str, refusal: str, change: Callable[[Model, Event], Model]) -> None:
        model, models = self._workspace.next_run.plannable, self._workspace.models
        if model is None or model.path is None or models.chosen is None or self.busy:
            return

        def refuse(error: Exception) -> None:
            self._workspace.queue.failed.emit(replace(describe(error), title=refusal), None)

        def reopen(changed: Model) -> None:
            assert model.path is not None
            parts = {stage.path for stage in changed.stages} - {model.path}
            for entry in [each for each in models.others if each.model.path in parts]:
                self._workspace.close_model(entry)  # the generation runs it, and has its weights
            self._open_model(model.path, changed, name=name, beside=models.are_several, replaces=model)

        name = models.chosen.name
        self.said.emit(doing)
        self._read(partial(change, model), reopen, refuse)
        self._trying_model = True

    def open_journal(self, read: Callable[[], HistoryFile]) -> None:
        self._steps.append(lambda: self._read(lambda _: NamedHistory.of_journal(read()), self._show_sources))
        self._advance()

    def play_reference(self) -> None:
        self.open([arenascope_resources.LINEAR], [REFERENCE_CASE])

    def play_example(self) -> None:
        self.open([arenascope_resources.ATTENTION], _EXAMPLE_RUNS)

    def _advance(self) -> None:
        while self._steps and not self.busy:
            self._steps.popleft()()

    def _open_one(self, path: Path, name: str, replaced: AnyModel | None) -> None:
        """It goes beside any but the model that the first of its kind is to replace."""
        model, self._folder = self._workspace.next_run.model, path.parent
        open_model = partial(self._open_model, path, name=name, beside=model is not replaced)
        if self._workspace.queue.has_work:
            # Its runs give way only to a file that turns out to be a model.
            self._read(
                partial(runtime_for(self._workspace.setup.target).load, path, None),
                open_model,
                partial(self._give_up, path),
            )
            self._trying_model = True
        else:
            open_model()

    def _open_file(self, kind: FileKind, path: Path) -> None:
        model = self._workspace.next_run.model
        self._folder = path.parent
        if kind in ("history", "profile"):
            self.said.emit(f"Reading {path.name}…")
            self._read(
                lambda _: [NamedHistory.of_file(open_history(path))], partial(self._show_sources, path=path)
            )
        elif model is None:
            self._workspace.report(FileError(f"{path.name} holds {kind} for a model. Open the model first."))
        elif kind == "shapes":
            self._read(lambda _: read_shapes(path, model), partial(self._replay, path))
        else:
            self._read(lambda _: read_values(path, model), partial(self._set_values, path))

    def _open_model(self, path: Path, loaded: AnyModel | None = None, **place: Any) -> None:
        if not place.get("beside"):
            self._workspace.queue.cancel()
        before = self._workspace.next_run.model
        self._opening = self._workspace.open_model(path, loaded, **place), path, before

    def _give_up(self, path: Path, error: Exception) -> None:
        if self._notes is None:
            self._steps.clear()
        self._workspace.report(error, OpenModel(path))

    def _take_failure(self, failure: Failure, request: object) -> None:
        if self._notes is not None and isinstance(request, OpenModel):
            self._notes.append(f"{request.path.name} was left out. {failure.message}")

    def _remark_on_several(self, count: int) -> None:
        notes, self._notes = self._notes, None
        self.remarked.emit(f"the {count} models", notes)

    def _take_finished(self, finished: Finished) -> None:
        if self._opening is None or finished.job != self._opening[0]:
            return
        (_, path, before), self._opening = self._opening, None
        model = self._workspace.next_run.model
        if model is not None and model is not before:
            if path not in (arenascope_resources.LINEAR, arenascope_resources.ATTENTION):
                self.opened.emit(path)
            if self._notes is None:
                self.remarked.emit(path.name, model.warnings)
            else:
                self._notes += [f"{path.name}: {warning}" for warning in model.warnings]
        if not finished.ok and self._notes is None:
            self._steps.clear()
        self._advance()

    def _read(
        self,
        read: Callable[[Event], Any],
        use: Callable[[Any], None],
        fail: Callable[[Exception], None] | None = None,
    ) -> None:
        def then(handle: Callable[[Any], None], outcome: Any) -> None:
            self.said.emit("")
            handle(outcome)
            self._advance()

        self._trying_model = False
        self._reader.start(read, partial(then, use), partial(then, fail or self._workspace.report))

    def _show_sources(self, sources: list[NamedHistory], path: Path | None = None) -> None:
        for source in sources:
            self._workspace.histories.show(source)
        self._workspace.show_view("Timeline")
        self.remarked.emit(sources[-1].name, sources[-1].notes)
        if path is not None:
            self.opened.emit(path)

    def _replay(self, path: Path, replay: Replay) -> None:
        self._workspace.enqueue(replace(replay, values=self._workspace.next_run.values))
        self.said.emit(f"Enqueued {wording.counted(replay.total, 'run')} from {path.name}.")
        self.remarked.emit(path.name, replay.notes)

    def _set_values(self, path: Path, values: dict[str, Any]) -> None:
        self._workspace.next_run.set_values(self._workspace.next_run.values | values)
        self.said.emit(f"Took {wording.counted(len(values), 'input value')} from {path.name}.")
