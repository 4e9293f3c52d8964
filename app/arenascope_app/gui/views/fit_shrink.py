"""The remedies for a next run that is over the budget: on our runtime, and as a file for ONNX Runtime."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QGuiApplication

from arenascope import Model, format_bytes
from arenascope_app.analysis.fitting import find_fit
from arenascope_app.analysis.made_to_fit import floor_text
from arenascope_app.analysis.remedies import CONVERSIONS, LOSSY, TITLES, Remedy, Shrinking
from arenascope_app.analysis.shrinking import shrink
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import button, column, label, row
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.wording import for_window
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target

_COLUMNS = [
    Column(
        "Remedy",
        lambda each: TITLES[each.name] + " (chosen)" * each.chosen,
        stretch=True,
        full=lambda each: "\n".join((TITLES[each.name], *each.details[:12])),
    ),
    bytes_column("Total", lambda each: each.total_bytes, "With this remedy alone."),
    bytes_column("Saves", lambda each: each.saved_bytes and max(each.saved_bytes, 0)),
    Column(
        "Time", lambda each: each.time_ratio, "{:.2f}×".format, numeric=True, tooltip="Of the original's."
    ),
    Column(
        "Outputs", lambda each: each.effect, stretch=True, tint=lambda each: None if each.exact else "warning"
    ),
]


class ShrinkPage(Page):
    _advanced = Signal(object, str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._search = LatestTask(workspace)  # it goes on while another tab is on show
        self._searched: object = None
        self._lossy: set[str] = set()
        self._selected: Remedy | None = None
        self._written: Path | None = None
        self.result: Shrinking | None = None
        self.ours = Notice()
        self.headline, self.details = label(role="strong", wrap=True), label(role="muted", wrap=True)
        self.table = Table("Remedies", _COLUMNS, sortable=False)
        self.table.setMinimumHeight(110)
        self.write_button = button("Write the file…", self._ask_path, "primary")
        self.copy_button = button("Copy the settings", self._copy_lines)
        self.toggle_button = button("Choose it too", self._toggle)
        actions = row(self.write_button, self.copy_button, self.toggle_button, None)
        content = column(self.headline, self.details, actions, self.table)
        content.setStretchFactor(self.table, 1)
        self.arrange(column(self.ours), content)
        self.table.row_selected.connect(self._select)
        self._advanced.connect(self._show_progress, Qt.ConnectionType.QueuedConnection)

    def work(self, question: Question) -> None:
        setup = self.workspace.setup
        ours = replace(setup.target_on(OUR_RUNTIME), make_fit=True)
        shapes, theirs = self.workspace.next_run.shapes, setup.asked[ONNX_RUNTIME]
        if self.is_new(question, shapes, ours, setup.target):
            self.ours.say(f"{ours.title}: planning…")
            self.task.stream(
                partial(_on_ours, replace(question, target=ours, shapes=shapes), question.target == ours),
                self._show_ours,
                lambda error: self.ours.say(describe(error).message, "warning"),
            )
        if (asked := (question.model, shapes, question.values_id, question.budget, theirs)) != self._searched:
            self._searched, self._lossy = asked, set()
            self._reset()

    def _show_ours(self, text: str) -> None:
        setup = self.workspace.setup
        self.ours.say(text, action=None if setup.target.make_fit else ("Turn it on", self._turn_on))

    def _turn_on(self) -> None:
        assert self._question is not None
        setup, room = self.workspace.setup, self._question.budget.room
        setup.set_make_fit(True, choose=True)
        if setup.adapter is None or room < setup.adapter.memory_bytes:
            setup.set_memory_limit(room)

    def _reset(self) -> None:
        self._search.cancel()
        self.result = None
        if self._question is not None:
            shapes = dimensions_text(self.workspace.next_run.shapes) or "the model"
            self._offer(
                f"A file that fits on {self.workspace.setup.asked[ONNX_RUNTIME].title}",
                f"It runs {shapes} with each remedy, to fit in {self._question.budget.text}.",
            )

    def _offer(self, title: str, detail: str) -> None:
        self.show_message(title, detail, icon="", action=("Find the remedies", self._start))

    def _start(self) -> None:
        assert self._question is not None
        self.result = self._written = None
        asked = replace(self._question, shapes=self.workspace.next_run.shapes)
        work = partial(self._shrink, asked, self.workspace.setup.asked[ONNX_RUNTIME], set(self._lossy))
        self._search.start(work, self._show_result, self._show_failure)
        self._show_progress(Event(), "")

    def _shrink(self, question: Question, target: Target, lossy: set[str], cancel: Event) -> Shrinking:
        assert isinstance(question.model, Model)
        return shrink(
            question.model,
            [question.shapes],
            question.budget.room,
            target,
            question.values,
            lossy=lossy,
            progress=lambda doing, *_: self._advanced.emit(cancel, doing),
            cancel=cancel,
        )

    def _show_progress(self, cancel: Event, text: str) -> None:
        if not cancel.is_set() and self._search.busy:
            self.show_message("Trying the remedies", text, icon="", busy=True, action=("Cancel", self._reset))

    def _show_failure(self, error: Exception) -> None:
        failure, self._lossy = describe(error), set()
        self._offer(failure.title, for_window(f"{failure.message} {failure.advice}".strip()))

    def _show_result(self, result: Shrinking) -> None:
        self.result = result
        self.headline.setText(result.headline)
        self._say()
        self.table.set_rows(result.remedies)
        self.table.setVisible(bool(result.remedies))
        self.write_button.setVisible(result.fits and result.changes_the_file)
        self.copy_button.setVisible(result.fits and bool(result.python_lines("")))
        self._select(None)
        self.show_content()

    def _say(self, *more: str) -> None:
        assert self.result is not None
        sentences = f"{self.result.after.origin.text}.", self.result.comparison, *self.result.notes, *more
        self.details.setText(" ".join(filter(None, sentences)))

    def _select(self, remedy: Remedy | None) -> None:
        self._selected = remedy
        self.toggle_button.setVisible(any(not each.exact for each in self.table.rows))
        self.toggle_button.setEnabled(bool(remedy and remedy.name in LOSSY and remedy.total_bytes))
        self.toggle_button.setText(
            "Leave it out" if remedy and remedy.name in self._lossy else "Choose it too"
        )

    def _toggle(self) -> None:
        assert self._selected is not None
        name = self._selected.name
        rivals = set(CONVERSIONS) - {name} if name in CONVERSIONS else set()
        self._lossy = (self._lossy - rivals) ^ {name}
        self._start()

    def _ask_path(self) -> None:
        assert self._question is not None and self.result is not None
        suggested = f"{Path(self._question.model.name).stem}-small.onnx"
        if path := dialogs.ask_save(self, "Write the model", suggested, "Models (*.onnx)"):
            self._say("Writing…")
            self._search.start(partial(self.result.write, path), self._show_written, self._refuse_path)

    def _show_written(self, files: list[Path]) -> None:
        self._written = files[0]
        self._say(f"Wrote {' and '.join(file.name for file in files)}.")

    def _refuse_path(self, error: Exception) -> None:
        self._say()
        self.workspace.report(error)

    def _copy_lines(self) -> None:
        assert self._question is not None and self.result is not None
        path = self._written or (
            "model-small.onnx" if self.result.changes_the_file else self._question.model.path
        )
        QGuiApplication.clipboard().setText(self.result.python_lines(str(path)))


def _on_ours(question: Question, is_answered: bool, cancel: Event) -> Iterator[str]:
    """First for the next run, then for the largest size, unless the tab's own answer is that."""
    space = replace(question, ratio=()).space(cancel)
    whole, plan = space.whole.plan(), space.plan()
    text = f"{space.origin.text}: the next run needs {format_bytes(plan.total_bytes)}"
    if plan.total_bytes < whole.total_bytes:
        ratio = plan.time_against(whole)
        text += f" in place of {format_bytes(whole.total_bytes)}, in roughly {ratio:.1f} times the time"
    elif plan.total_bytes <= question.budget.room:
        text += ", with no slices"
    yield (text := f"{text}. {floor_text(plan)}".strip())
    if question.varied and not is_answered and not whole.partial:
        answer = find_fit(question.space(cancel), question.budget, question.varied)
        if answer.leading is not None:
            yield f"{text} {answer.sizes(answer.leading.dimensions)} fits. {answer.unsliced_text}"
