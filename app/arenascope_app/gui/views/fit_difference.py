"""Both runtimes at one shape, part by part."""

from dataclasses import replace
from functools import partial
from threading import Event

from arenascope import format_bytes
from arenascope_app.analysis.difference import Difference
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.widgets import column, label, row
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.workspace import Workspace


def _compare(question: Question, answers: tuple[FitAnswer, ...], cancel: Event) -> Difference:
    """At the largest shape that fits on both, or else at the smallest that was tried."""
    first, second = sorted(answers, key=lambda answer: answer.origin.basis != "planned")
    shapes = [each.leading.dimensions if each.leading else each.following for each in answers]
    shape = min(filter(None, shapes), key=lambda dimensions: dimensions[first.dimension])
    spaces = (replace(question, target=each.origin.target).space(cancel) for each in (first, second))
    return Difference(*(space.need(shape) for space in spaces))


def _signed(nbytes: int) -> str:
    return f"{'+' if nbytes > 0 else '−'}{format_bytes(abs(nbytes))}" if nbytes else "0"


class DifferencePage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.answers: tuple[FitAnswer, ...] = ()
        self.result: Difference | None = None
        self.summary = label(wrap=True)
        self.table = Table("The difference between the runtimes", [], sortable=False)
        self.arrange(row(self.summary), column(self.table))

    def work(self, question: Question) -> None:
        if not self.is_new(question, *(answer.leading for answer in self.answers)):
            return
        self.task.cancel()
        self.result = None
        self.show_busy("Comparing")
        if self.answers:
            self.task.start(partial(_compare, question, self.answers), self._show_result, self.show_error)

    def _show_result(self, difference: Difference) -> None:
        self.result, first, second = difference, difference.first.origin, difference.second.origin
        self.summary.setText(f"At {dimensions_text(difference.first.dimensions)}, {difference.text}")
        columns = [
            Column("Part", lambda part: part.name),
            bytes_column(first.target.runtime, lambda part: part.first_bytes, first.text),
            bytes_column(second.target.runtime, lambda part: part.second_bytes, second.text),
            Column("Difference", lambda part: part.change_bytes, _signed, numeric=True),
            Column("What it is", lambda part: part.meaning, stretch=True, tint=lambda _: "muted"),
        ]
        self.table.set_rows([*difference.parts, difference.total], columns)
        self.show_content()
