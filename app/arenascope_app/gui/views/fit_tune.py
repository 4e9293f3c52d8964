"""ONNX Runtime's best settings for a traffic file, with the lines to paste."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QPlainTextEdit

from arenascope import format_bytes
from arenascope_app.analysis.tuning import Tuning, tune
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import button, column, label, row
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.fit_traffic import TrafficPage
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.shapes_file import read_shapes
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.target import Target

_TITLE = "Find ONNX Runtime's best settings"
_USE = "Use these settings"


class TunePage(Page):
    _advanced = Signal(object, str)

    def __init__(self, workspace: Workspace, traffic: TrafficPage) -> None:
        super().__init__(workspace)
        self._traffic = traffic
        self._search = LatestTask(workspace)  # it goes on while another tab is on show
        self.result: Tuning | None = None
        self._started_from: Target | None = None
        self.headline = label(role="strong", wrap=True)
        self.details = label(role="muted", wrap=True)
        self.language = Choice("Language", 6)
        self.language.offer({"python": "Python", "cpp": "C++"}, "python")
        self.lines = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.lines.setAccessibleName("Lines to paste")
        self.lines.setAcceptDrops(False)
        self.lines.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.lines.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.copy_button = button(
            "Copy", lambda: QGuiApplication.clipboard().setText(self.lines.toPlainText())
        )
        self.use_button = button(_USE, self._use)
        again = button("Tune again", self._start, "link")
        another = button("Another file…", traffic.choose_file, "link")
        actions = row(self.language, self.copy_button, self.use_button, None, again, another)
        content = column(self.headline, self.details, actions, self.lines, None)
        content.setStretchFactor(self.lines, 1000)
        self.arrange(row(), content)
        self.controls.hide()
        self.language.chosen.connect(self._show_lines)
        self._advanced.connect(self._show_progress, Qt.ConnectionType.QueuedConnection)
        traffic.file_changed.connect(self._reset)
        workspace.setup.changed.connect(self._follow_settings)

    def work(self, question: Question) -> None:
        if self.result is None and not self._search.busy:
            self._offer(_TITLE, "It runs your traffic under several settings, and proves the best.")

    def _offer(self, title: str, detail: str) -> None:
        path = self._traffic.path
        action = f"Tune for {path.name}" if path else "Open a traffic file…"
        self.show_message(title, detail, action=(action, self._start))

    def _reset(self) -> None:
        self._search.cancel()
        self.result = self._started_from = None
        self.invalidate()

    def _follow_settings(self) -> None:
        """An answer holds for the provider, environment and settings that it started from."""
        present = self.workspace.setup.asked[ONNX_RUNTIME]
        in_use = self.result is not None and present == self.result.target
        self.use_button.setEnabled(not in_use)
        self.use_button.setText("In use" if in_use else _USE)
        if not in_use and self._started_from not in (None, present):
            self._reset()

    def _start(self) -> None:
        if self._traffic.path is None:
            self._traffic.choose_file()
        if self._traffic.path is not None and self._question is not None:
            setup = self.workspace.setup
            self.result, self._started_from = None, setup.asked[ONNX_RUNTIME]
            work = partial(
                self._tune, self._question, self._traffic.path, self._started_from, setup.memory_limit
            )
            self._search.start(work, self._show_result, self._show_failure)
            self._show_progress(Event(), "")

    def _tune(
        self, question: Question, path: Path, target: Target, limit: int | None, cancel: Event
    ) -> Tuning:
        def progress(doing: str, done: int, total: int) -> None:
            self._advanced.emit(cancel, f"{doing}: run {done:,} of {total:,}")

        replay = read_shapes(path, question.model)
        tuning = tune(
            question.model,
            replay.rows,
            target,
            question.values,
            memory_limit=limit,
            progress=progress,
            cancel=cancel,
        )
        return replace(tuning, notes=(*tuning.notes, *replay.notes))

    def _show_progress(self, cancel: Event, text: str) -> None:
        if not cancel.is_set():
            self.show_message("Tuning", text, busy=True, action=("Cancel", self._reset))

    def _show_failure(self, error: Exception) -> None:
        failure = describe(error)
        self._offer(failure.title, f"{failure.message} {failure.advice}".strip())

    def _show_result(self, tuning: Tuning) -> None:
        self.result, before, after = tuning, tuning.before, tuning.after
        self.headline.setText(tuning.headline)
        sentences = [f"{tuning.whose}."]
        if tuning.improved and before is not None:
            sentences.append(
                f"With {tuning.title}, the arena holds {format_bytes(after.held_bytes)} for runs in place of "
                f"{format_bytes(before.held_bytes)}, and a request takes {after.ms:.3g} ms in place of "
                f"{before.ms:.3g}."
            )
        self.details.setText(" ".join([*sentences, *tuning.notes]))
        for widget in (self.language, self.copy_button, self.use_button, self.lines):
            widget.setVisible(tuning.improved)
        self._show_lines()
        self.show_content()
        self._follow_settings()

    def _show_lines(self) -> None:
        self.lines.setPlainText(getattr(self.result, self.language.key, ""))

    def _use(self) -> None:
        if self.result is not None:
            self.workspace.setup.set_target(self.result.target, choose=False)
