"""The share of a traffic file that fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from PySide6.QtCore import Qt, Signal

from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.traffic_fit import TrafficFit, fit_traffic
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.widgets import ElidedLabel, button, column, label, row, set_tone
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.shapes_file import read_shapes

_QUICK_SHAPES = 20  # these take too little time to be counted
_FILTERS = "Tables (*.csv *.tsv *.txt);;All files (*)"
_COLUMNS = (
    Column("Does not fit", lambda kind: kind.shapes, stretch=True, full=lambda k: k.refusal or k.shapes),
    Column("Requests", lambda kind: kind.count, "{:,}".format, numeric=True),
    bytes_column("Total", lambda kind: kind.total_bytes, "A dash: it cannot run in any budget."),
)


class TrafficPage(Page):
    file_changed = Signal()
    _advanced = Signal(object, int, int)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.path: Path | None = None
        self.result: TrafficFit | None = None
        self.share = label(role="figure")
        self._whose = ElidedLabel(role="muted", elide_end=True)
        self.summary = label(wrap=True)
        self.misfits = Table("Shapes that do not fit", _COLUMNS, sortable=False)
        self._name = ElidedLabel(role="muted")
        self._another = button("Another file…", self.choose_file, "link")
        heading = row(self.share, self._whose, None, spacing=10)
        content = column(heading, self.summary, self.misfits, None)
        content.setStretchFactor(self.misfits, 1000)
        self.arrange(row(self._name, self._another, None), content)
        workspace.next_run.model_changed.connect(lambda: self.open(None))
        self._advanced.connect(self._show_progress, Qt.ConnectionType.QueuedConnection)

    def open(self, path: Path | None) -> None:
        self.path = path
        self.file_changed.emit()
        self.forget()
        self.invalidate()

    def work(self, question: Question) -> None:
        self.controls.setVisible(self.path is not None)
        if self.path is None:
            self.task.cancel()
            detail = "A CSV file with a row for each request and a column for each dimension."
            self.show_message(
                "How much of your traffic fits?", detail, action=("Open a file…", self.choose_file)
            )
        elif self.is_new(replace(question, varied=(), held={}, ratio=()), self.path):
            self.result = None
            self._name.setText(self.path.name)
            self.show_busy("Planning each shape")
            self.task.start(partial(self._find, question, self.path), self._show_result, self.show_error)

    def choose_file(self) -> None:
        if path := dialogs.ask_open(self, "Open traffic", _FILTERS, self.path and self.path.parent):
            self.open(path)

    def _find(self, question: Question, path: Path, cancel: Event) -> tuple[TrafficFit, Sequence[str]]:
        replay = read_shapes(path, question.model)
        space = ShapeSpace(
            question.model, None, question.target, question.values, cancel, room=question.budget.room
        )
        progress = partial(self._advanced.emit, cancel)
        return fit_traffic(space, question.budget, replay.rows, progress), replay.notes

    def _show_progress(self, cancel: Event, done: int, total: int) -> None:
        if total > _QUICK_SHAPES and not cancel.is_set():
            self.show_message("Planning", f"{done:,} of {total:,}", busy=True)

    def _show_result(self, found: tuple[TrafficFit, Sequence[str]]) -> None:
        traffic, file_notes = found
        self.result = traffic
        self.share.setText(f"{traffic.share_text} fits")
        set_tone(self.share, "warning" if traffic.misfits else "good")
        self._whose.setText(f"{traffic.fitting:,} of {traffic.requests:,} requests · {traffic.origin.text}")
        self.summary.setText(" ".join([*traffic.notes, *file_notes]))
        self.misfits.set_rows(traffic.misfits)
        self.misfits.setVisible(bool(traffic.misfits))
        self.show_content()
