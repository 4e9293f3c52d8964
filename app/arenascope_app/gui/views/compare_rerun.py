"""Makes the other side of a comparison: the same runs again, on another target or model."""

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from arenascope_app.analysis.measured import shapes_run
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.requests import Replay
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.state.named_history import NamedHistory

MAX_RUNS = 200
_RUNS_TO_SETTLE = 3  # ONNX Runtime's arena often doubles at a shape's second run

Script = Generator[int | None, bool, None]
"""Yields each job that it waits for, and is told whether all of that job went well."""


class Rerun(QObject):
    changed = Signal()  # `active`
    done = Signal(object, object)  # the source from before, and the new one

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._script: Script | None = None
        self._job: int | None = None
        workspace.queue.finished.connect(self._finished)

    @property
    def active(self) -> bool:
        return self._script is not None

    def in_other_mode(self) -> None:
        """Fused where the window runs the graph as written, and the reverse."""
        target = self._workspace.setup.target
        self._start(
            self._other_target(replace(target, optimize=not target.optimize), is_b=not target.optimize)
        )

    def on_other_runtime(self) -> None:
        setup = self._workspace.setup
        other = next(runtime for runtime in setup.asked if runtime != setup.runtime)
        self._start(self._other_target(setup.target_on(other), is_b=other != OUR_RUNTIME))

    def on_model(self, path: Path) -> None:
        self._start(self._other_model(path))

    def cancel(self) -> None:
        if self._job is not None:
            self._workspace.queue.cancel(self._job)

    def _other_target(self, target: Target, *, is_b: bool) -> Script:
        workspace = self._workspace
        repeats = 1 if target.runtime == workspace.setup.runtime else _RUNS_TO_SETTLE
        if (first := (yield from self._first_side(repeats))) is not None:
            yield workspace.queue.submit(replace(self._replay(first), target=target))
            second = workspace.histories.of(workspace.next_run.model, target)
            if second is not None:
                workspace.histories.drop_if_unused(second)
            self.done.emit(*((first, second) if is_b else (second, first)))

    def _other_model(self, path: Path) -> Script:
        workspace = self._workspace
        if (first := (yield from self._first_side())) is not None:
            replay, shapes = self._replay(first), workspace.next_run.shapes
            if (yield workspace.open_model(path)):
                workspace.next_run.set_shapes(shapes)
                yield workspace.queue.submit(replay)
                self.done.emit(first, workspace.histories.live)

    def _first_side(self, repeats: int = 1) -> Generator[int | None, bool, NamedHistory | None]:
        """The open model's history on the chosen target. If it has no runs, the editor's shape is run."""
        workspace = self._workspace

        def usable() -> NamedHistory | None:
            found = workspace.histories.of(workspace.next_run.model, workspace.setup.target)
            return found if found is not None and has_runs(found) else None

        if usable() is None:
            yield workspace.run(repeats=repeats)
        return usable()

    def _replay(self, source: NamedHistory) -> Replay:
        return Replay(
            shapes_run(source.history, MAX_RUNS), "Runs to compare", values=self._workspace.next_run.values
        )

    def _start(self, script: Script) -> None:
        if not self.active:
            self._script = script
            self._advance(None)

    def _finished(self, finished: Finished) -> None:
        if self.active and finished.job == self._job:
            self._advance(finished.ok)

    def _advance(self, ok: bool | None) -> None:
        assert self._script is not None
        try:
            self._job = next(self._script) if ok is None else self._script.send(ok)
            while self._job is None:  # the queue was full
                self._job = self._script.send(False)
        except StopIteration:
            self._script = self._job = None
        self.changed.emit()


def has_runs(source: NamedHistory) -> bool:
    return bool(len(source.history.rows("run")))
