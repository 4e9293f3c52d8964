"""Writes what is on show as CSV, as a report or as a Chrome trace, away from the GUI thread."""

import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from threading import Event

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from arenascope_app.analysis.trace import chrome_trace
from arenascope_app.gui import wording
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.views.compare import CompareView
from arenascope_app.gui.views.compare_asked import Asked
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.requests import Run
from arenascope_app.monitor.snapshot_csv import export_csv
from arenascope_app.monitor.spec import parse_spec
from arenascope_app.report.page import write_report


class Exporter(QObject):
    said = Signal(str)  # for the status bar
    written = Signal()

    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__(window)
        self._window, self._workspace = window, workspace
        self._traces: dict[int | None, Path] = {}  # by the job that is timing the run
        workspace.queue.recorded.connect(self._take_recorded)

    def ask_csv(self) -> None:
        if path := dialogs.ask_save(self._window, "Export CSV", self._file_name(".csv"), "CSV (*.csv)"):
            self.export_csv(path)

    def ask_report(self) -> None:
        """Of the comparison where one is on show, and else of the history."""
        compare, shown = self._window.findChild(CompareView), self._workspace.histories.shown
        if compare is not None and compare.isVisible() and compare.export_button.isVisible():
            asked, name = compare.asked(), "comparison.html"
        else:
            assert shown is not None
            asked, name = Asked.of(self._workspace, [shown]), self._file_name(".html")
        if path := dialogs.ask_save(self._window, "Export report", name, "HTML page (*.html)"):
            self._write(path, lambda cancel: write_report(asked.answer(cancel), path), "the report")

    def ask_trace(self) -> None:
        name = self._file_name("-trace.json")
        if path := dialogs.ask_save(self._window, "Export Chrome trace", name, "Chrome trace (*.json)"):
            self.export_trace(path)

    def export_csv(self, path: Path) -> None:
        assert self._workspace.histories.shown is not None
        history = self._workspace.histories.shown.history
        count = len(history)
        self._write(path, lambda _: export_csv(islice(history, count), path), wording.counted(count, "row"))

    def export_trace(self, path: Path) -> None:
        """Of the run on show, or else the editor's. One whose steps were not timed is run again."""
        workspace = self._workspace
        histories = workspace.histories
        source, row, snapshot = histories.shown, histories.shown_row, histories.snapshot
        recorded = source.recorded(row) if source is not None and row is not None else None
        if recorded is not None and recorded.step_ms is not None:
            self._write_trace(path, recorded)
            return
        ran = source is histories.live and snapshot is not None and snapshot.event == "run"
        shapes = parse_spec(snapshot.shapes) if snapshot and ran else workspace.next_run.shapes
        job = workspace.queue.submit(Run(shapes, values=workspace.next_run.values, profile=True))
        self._traces[job] = path
        self.said.emit("Timing each step for the trace…")

    def _take_recorded(self, recorded: Recorded) -> None:
        if recorded.snapshot.event not in ("load", "trim") and (path := self._traces.pop(recorded.job, None)):
            self._write_trace(path, recorded)

    def _write_trace(self, path: Path, recorded: Recorded) -> None:
        plan, step_ms, snapshot = recorded.plan, recorded.step_ms, recorded.snapshot
        if plan is None or step_ms is None:
            reason = "the run did not finish" if plan is None else "this adapter cannot time its steps"
            self._take_error(FileError(f"{path.name} was not written: {reason}."))
            return

        def write(_: Event) -> None:
            with atomic_write(path) as file:
                file.write(chrome_trace(plan, step_ms, title=f"{snapshot.model} {snapshot.shapes}").encode())

        self._write(path, write, f"the trace of run {snapshot.run:,}")

    def _write(self, path: Path, write: Callable[[Event], None], what: str) -> None:
        def done(_: None) -> None:
            self.said.emit(f"Exported {what} to {path}")
            self.written.emit()

        self.said.emit(f"Writing {path.name}…")
        # A task of its own, so that a second export does not silence the first.
        LatestTask(self).start(write, done, self._take_error)

    def _take_error(self, error: Exception) -> None:
        self.said.emit("")
        self._workspace.report(error)

    def _file_name(self, ending: str) -> str:
        name = self._workspace.histories.shown.name if self._workspace.histories.shown else ""
        stem = re.sub(r"\.(onnx|csv|json)\b", "", name, flags=re.IGNORECASE)
        return (re.sub(r"[^\w.]+", "-", stem).strip("-.") or "history") + ending
