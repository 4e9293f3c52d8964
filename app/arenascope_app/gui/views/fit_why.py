"""The tensors alive at the answer's peak, and their laws."""

from threading import Event

from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.folding import as_one, folded_tensors
from arenascope_app.analysis.laws import Growth, peak_laws
from arenascope_app.gui.kit.table import Column
from arenascope_app.gui.kit.widgets import ElidedLabel, column, row
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.law_table import LawRow, LawTable
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.wording import shape_text
from arenascope_app.gui.workspace import Workspace

TENSORS_LISTED = 12


class WhyPage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.answer: FitAnswer | None = None
        self._caption = ElidedLabel(role="muted", elide_end=True)
        self.causes = LawTable(
            "Tensors alive at the peak", Column("Shape", lambda row: row.tensor.shape, shape_text)
        )
        self.arrange(row(self._caption), column(self.causes))

    def work(self, question: Question) -> None:
        if not self.is_new(question, self.answer):
            return
        self.task.cancel()
        need = self.answer and self.answer.leading
        self.controls.setVisible(bool(need and need.plan))
        if not need or (plan := need.plan) is None:
            self.show_message("No tensors to show", "They are listed once a shape fits.")
            return
        tensors = list(map(as_one, folded_tensors(plan.alive_at(plan.peak_step))[:TENSORS_LISTED]))
        self._caption.setText(f"The tensors alive at the peak, at {plan.steps[plan.peak_step].name}")
        self.show_content()
        if need.origin.basis == "measured" or need.origin.target.make_fit:
            self.causes.show_rows([LawRow(each, Growth(each, None, 1, True, 0, ())) for each in tensors])
            return

        def find(cancel: Event) -> tuple[Growth, ...]:
            space = question.space(cancel).on(need.origin.target).around(plan.dimensions)
            return peak_laws(space, count=TENSORS_LISTED)

        def show(laws: tuple[Growth, ...]) -> None:
            self.causes.show_rows([LawRow(*pair) for pair in zip(tensors, laws, strict=False)])

        self.causes.show_rows([LawRow(tensor, None) for tensor in tensors])
        self.task.start(find, show, self.show_error)
