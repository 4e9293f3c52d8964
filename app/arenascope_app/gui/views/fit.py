"""The Fit tab: the largest value of a dimension inside a budget, what stops it there, and a proof."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

from PySide6.QtGui import QResizeEvent

from arenascope import Adapter, Fit, Plan, PlanTensor, format_bytes
from arenascope_app.analysis.laws import Growth, peak_laws
from arenascope_app.gui.kit.cards import Scroller
from arenascope_app.gui.kit.table import Column
from arenascope_app.gui.kit.widgets import ElidedLabel, button, column, frame, label, row, set_tone
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import BUDGETS, Budget, BudgetField, Choice, Notice
from arenascope_app.gui.views.fit_proof import Proof
from arenascope_app.gui.views.law_table import LawRow, LawTable
from arenascope_app.gui.views.question import Question, can_vary, see_peak
from arenascope_app.gui.views.share_bar import Share, ShareBar
from arenascope_app.gui.wording import shape_text
from arenascope_app.gui.workspace import Workspace

TENSORS_LISTED = 12
_LABELS_WIDTH = 130  # of the words and spaces between the controls
_SHORTCUTS = BUDGETS[:4]


@dataclass(frozen=True)
class Answer:
    fit: Fit
    on_adapter: Fit  # the same, unless the adapter binds before the budget does
    aside: str
    tensors: tuple[PlanTensor, ...]  # alive at the peak, largest first
    laws: tuple[Growth, ...] | None = None


def _stages(question: Question, adapter: Adapter | None, cancel: Event) -> Iterator[Answer]:
    space, (name,) = question.space(cancel), question.varied
    fit = on_adapter = space.fit(question.budget, name, adapter)
    aside = ""
    if adapter is not None and on_adapter.limited_by == "device":
        free = space.fit(question.budget, name)
        # A budget beyond this adapter, or any budget on a software one, is a question about another card.
        if adapter.kind == "software" or question.budget > adapter.memory_bytes:
            fit = free
            most = "Nothing fits" if on_adapter.largest is None else f"Only {on_adapter.largest:,} fits"
            aside = f"{most} on the adapter in use: {on_adapter.reason}"
        elif free.largest is not None:
            aside = f"The budget alone would allow {name}={free.largest}."
    tensors = fit.plan.alive_at(fit.plan.peak_step) if fit.plan else ()
    yield (answer := Answer(fit, on_adapter, aside, tensors))
    laws = peak_laws(space.around(fit.plan.dimensions), count=TENSORS_LISTED) if fit.plan else ()
    yield replace(answer, laws=laws)


class FitView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.answer: Answer | None = None
        self._asked: tuple[Question, Adapter | None] | None = None
        self._budget = Budget.of(workspace)
        self.dimension = Choice("Dimension to make as large as fits", 8)
        self.budget = BudgetField(self._budget)
        self.shortcuts = {
            size: button(format_bytes(size), partial(self._choose_budget, size)) for size in _SHORTCUTS
        }
        for size, shortcut in self.shortcuts.items():
            shortcut.setCheckable(True)
            shortcut.setProperty("role", "chip")
            shortcut.setAccessibleName(f"Budget of {format_bytes(size)}")
        controls = row(
            label("Largest"), self.dimension, label("in"), self.budget, *self.shortcuts.values(), None
        )
        controls.setStretchFactor(self.dimension, 100)
        self.dimension.setMaximumWidth(220)

        self.headline = ElidedLabel(role="hero")
        self.binds = label(role="badge")
        self.conditions = ElidedLabel(role="muted", elide_end=True)
        self.reason = label(wrap=True)
        self.usage = ShareBar("How the budget is used", thickness=12)
        self.aside = Notice()
        self.proof = Proof(workspace)
        self.peak_button = button("See its peak", self._see_peak, icon="chart")
        self.causes = LawTable(
            "Tensors alive at the peak", Column("Shape", lambda row: row.tensor.shape, shape_text)
        )
        self._why = ElidedLabel(role="muted", elide_end=True)
        self._why_heading = label("Why", "heading")
        why = row(self._why_heading, self._why, spacing=12)
        why.setStretch(1, 1)
        title = column(
            row(self.headline, column(None, self.binds, None), None, spacing=12), self.conditions, spacing=0
        )
        card = column(
            *(title, self.usage, self.reason, row(self.proof.button, self.peak_button, None)),
            spacing=10,
            margins=(14, 10, 14, 12),
        )
        content = column(frame(card), self.proof.notice, self.aside, why, self.causes, None, spacing=8)
        content.setStretchFactor(self.causes, 1000)
        self.causes.setMinimumHeight(130)
        self.arrange(controls, column(Scroller(content)))

        self.dimension.chosen.connect(self.invalidate)
        for signal in (workspace.next_run.inputs_changed, workspace.setup.changed, self._budget.changed):
            signal.connect(self.invalidate)

    def resizeEvent(self, event: QResizeEvent) -> None:
        fields = self.dimension.sizeHint().width() + self.budget.sizeHint().width()
        chips = sum(shortcut.sizeHint().width() for shortcut in self.shortcuts.values())
        for shortcut in self.shortcuts.values():
            shortcut.setVisible(self.width() > fields + chips + _LABELS_WIDTH)

    def refresh(self) -> None:
        if not can_vary(self):
            self.task.cancel()
            self.forget()
            return
        self.dimension.offer({name: name for name in self.workspace.next_run.shapes}, self.dimension.key)
        self._check_shortcut()
        question = Question.of(self.workspace, (self.dimension.key,), self._budget.nbytes)
        asked = (question, self.workspace.setup.adapter)
        if asked != self._asked:
            self._asked, self.answer = asked, None
            detail = f"The largest {self.dimension.key} in {format_bytes(question.budget)}."
            self.show_busy("Searching", detail)
            self.task.stream(partial(_stages, *asked), self._show_answer, self.show_error)

    def forget(self) -> None:
        self._asked = None

    def _choose_budget(self, size: int) -> None:
        self._budget.choose(size)
        self._check_shortcut()

    def _check_shortcut(self) -> None:
        for size, shortcut in self.shortcuts.items():
            shortcut.setChecked(size == self._budget.nbytes)

    def _show_answer(self, answer: Answer) -> None:
        assert self._asked is not None
        self.answer, fit, question = answer, answer.fit, self._asked[0]
        found = fit.largest is not None
        self.headline.setText(f"{fit.dimension} = {fit.largest:,}" if found else "Nothing fits")
        self.binds.setText(f"Limited by the {fit.limited_by}")
        set_tone(self.headline, "" if found else "danger")
        self.conditions.setText(f"in {format_bytes(question.budget)} {question.conditions}".strip())
        self.reason.setText(fit.reason)
        self.aside.say(answer.aside)
        self.proof.offer(answer.on_adapter, question, differs=answer.on_adapter.largest != fit.largest)
        for widget in (self.usage, self.peak_button, self._why_heading, self._why, self.causes):
            widget.setVisible(found)
        if fit.plan is not None:
            self._show_causes(fit.plan, answer, question.budget)
        self.show_content()

    def _show_causes(self, plan: Plan, answer: Answer, budget: int) -> None:
        largest = answer.tensors[0].nbytes if answer.tensors else 0
        self.usage.set_shares(
            [
                Share("Weights", plan.constant_bytes, "weights", "No shape changes them."),
                Share("Largest tensor", largest, "required", "The largest that is alive at the peak."),
                Share("Rest of the arena", plan.arena_bytes - largest, "arena", "Other tensors, and gaps."),
                Share("Free", budget - plan.total_bytes, "border", "What is left of the budget."),
            ]
        )
        self._why.setText(f"the tensors alive at the peak, at {plan.steps[plan.peak_step].name}")
        listed = answer.tensors[:TENSORS_LISTED]
        laws = answer.laws or [None] * len(listed)
        self.causes.show_rows([LawRow(*cause) for cause in zip(listed, laws, strict=True)])

    def _see_peak(self) -> None:
        if self.answer is not None and self.answer.fit.plan is not None:
            see_peak(self.workspace, self.answer.fit.plan.dimensions)
