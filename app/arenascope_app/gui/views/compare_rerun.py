"""Makes the other side of a comparison: the same runs again, in the other mode or on another model."""

from collections.abc import Generator
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from arenascope_app.analysis.measured import shapes_run
from arenascope_app.gui.named_history import NamedHistory
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.requests import Replay

MAX_RUNS = 200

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
        workspace.finished.connect(self._finished)

    @property
    def active(self) -> bool:
        return self._script is not None

    def in_other_mode(self) -> None:
        """Fused where the window runs the graph as written, and the reverse. The mode is put back after."""
        self._start(self._other_mode())

    def on_model(self, path: Path) -> None:
        self._start(self._other_model(path))

    def cancel(self) -> None:
        if self._job is not None:
            self._workspace.cancel(self._job)

    def _other_mode(self) -> Script:
        workspace = self._workspace
        if (first := (yield from self._first_side())) is not None:
            replay, optimize = self._replay(first), workspace.target.optimize
            workspace.set_optimize(not optimize)
            yield workspace.submit(replay)
            second = workspace.live
            workspace.set_optimize(optimize)
            self.done.emit(*((second, first) if optimize else (first, second)))

    def _other_model(self, path: Path) -> Script:
        workspace = self._workspace
        if (first := (yield from self._first_side())) is not None:
            replay, shapes = self._replay(first), workspace.shapes
            if (yield workspace.open_model(path)):
                workspace.set_shapes(shapes)
                yield workspace.submit(replay)
                self.done.emit(first, workspace.live)

    def _first_side(self) -> Generator[int | None, bool, NamedHistory | None]:
        """The open model's latest history in the present mode. If it has none, the editor's shape is run."""
        workspace = self._workspace

        def usable(source: NamedHistory) -> bool:
            same = source.model is workspace.model and source.target == workspace.target
            return same and has_runs(source)

        if not any(map(usable, workspace.sources)):
            yield workspace.run()
        return next(filter(usable, reversed(workspace.sources)), None)

    def _replay(self, source: NamedHistory) -> Replay:
        return Replay(shapes_run(source.history, MAX_RUNS), "Runs to compare", values=self._workspace.values)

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
