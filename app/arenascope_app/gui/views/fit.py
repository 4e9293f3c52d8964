"""The Fit tab: the largest shape inside a budget, what stops it there, and a proof."""

from functools import partial
from threading import Event

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QTabWidget

from arenascope import CancelledError, InputError, format_bytes
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.measuring import measure_fit
from arenascope_app.analysis.needs import MustMeasureError
from arenascope_app.analysis.trials import Bench, CarryOut
from arenascope_app.gui.kit.cards import Scroller
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.widgets import button, column, label, row
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import BUDGETS, BudgetField, Notice, SharedBudget
from arenascope_app.gui.views.fit_card import AnswerCard
from arenascope_app.gui.views.fit_choices import HEADROOMS, Picture, growth_choices
from arenascope_app.gui.views.fit_difference import DifferencePage
from arenascope_app.gui.views.fit_other import OtherRuntime
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.fit_proof import ProofControls
from arenascope_app.gui.views.fit_shrink import ShrinkPage
from arenascope_app.gui.views.fit_table import TablePage
from arenascope_app.gui.views.fit_traffic import TrafficPage
from arenascope_app.gui.views.fit_trials import Trials
from arenascope_app.gui.views.fit_tune import TunePage
from arenascope_app.gui.views.fit_why import WhyPage
from arenascope_app.gui.views.question import Question, can_vary
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.requests import Run, WorkerRequest
from arenascope_app.monitor.snapshot import OUR_RUNTIME

_LABELS_WIDTH = 125  # of the words and spaces between the controls
_SIDE_BY_SIDE_WIDTH = 640
_SHORTCUTS = BUDGETS[:4]
_PAGES = ("Why", "Difference", "Table", "Traffic", "Tune", "Make it fit")


def _measure(question: Question, carry_out: CarryOut, cancel: Event) -> FitAnswer:
    bench = Bench(carry_out, question.target, question.values)
    return measure_fit(question.space(cancel), question.budget, question.varied, bench=bench)


class FitView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.answer: FitAnswer | None = None
        self._asked: Question | None = None
        self._budget = SharedBudget.of(workspace)
        self._search = Trials(workspace)
        self.dimension = Choice("What to make as large as fits", 8)
        self.budget = BudgetField(self._budget)
        self.headroom = Choice("Headroom", 11)
        self.headroom.offer(HEADROOMS, 0)
        self.shortcuts = {
            size: button(format_bytes(size), partial(self._choose_budget, size)) for size in _SHORTCUTS
        }
        for size, shortcut in self.shortcuts.items():
            shortcut.setCheckable(True)
            shortcut.setMinimumWidth(1)  # it hides before it is squeezed
            shortcut.setProperty("role", "chip")
            shortcut.setAccessibleName(f"Budget of {format_bytes(size)}")
        budget = (label("in"), self.budget, *self.shortcuts.values())
        self._largest = label("Largest")
        controls = row(self._largest, self.dimension, *budget, None, self.headroom)
        controls.setStretchFactor(self.dimension, 100)
        self.dimension.setMaximumWidth(200)

        self.card = AnswerCard()
        self.aside = Notice()
        self.proof = ProofControls(workspace)
        self.peak_button = button("See its peak", self._see_peak, icon="chart")
        self.card.actions_row.addLayout(row(self.proof.button, self.peak_button, None))
        self.why, self.table, self.traffic = WhyPage(workspace), TablePage(workspace), TrafficPage(workspace)
        self.difference, self.tune = DifferencePage(workspace), TunePage(workspace, self.traffic)
        self.shrink = ShrinkPage(workspace)
        self._remedies_link = button("Make it fit", self._show_remedies_alone, "link")
        self.message.extras.addWidget(self._remedies_link, 0, Qt.AlignmentFlag.AlignHCenter)
        self._remedies_of: object = None  # a model with nothing to vary, whose remedies were asked for
        self.other = OtherRuntime(self, workspace)
        self._cards = row(self.card, self.other.card, spacing=8)
        for index in range(2):
            self._cards.setStretch(index, 1)
        self.pages = QTabWidget()
        self.pages.setProperty("role", "bare")
        self.pages.tabBar().setAccessibleName("More about the answer")
        self.pages.setMinimumHeight(230)
        pages = (self.why, self.difference, self.table, self.traffic, self.tune, self.shrink)
        for page, title in zip(pages, _PAGES, strict=True):
            self.pages.addTab(page, title)
        notices = (self.proof.notice, self.other.proof.notice, self.aside, self.other.notice)
        content = column(self._cards, *notices, self.pages, spacing=8)
        content.setStretchFactor(self.pages, 1)
        self.arrange(controls, column(scroller := Scroller(content)))

        self.pages.tabBarClicked.connect(lambda _: scroller.ensureWidgetVisible(self.pages, 0, 0))
        self.other.changed.connect(self._offer_pages)
        self._search.started.connect(self._show_trial)
        for choice in (self.dimension, self.headroom):
            choice.chosen.connect(self.invalidate)
        for signal in (workspace.next_run.inputs_changed, workspace.setup.changed, self._budget.changed):
            signal.connect(self.invalidate)

    @property
    def busy(self) -> bool:
        return super().busy or any(page.busy for page in self.findChildren(Page))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        used = _LABELS_WIDTH + sum(f.sizeHint().width() for f in (self.dimension, self.budget, self.headroom))
        for shortcut in self.shortcuts.values():
            used += shortcut.sizeHint().width() + 6
            shortcut.setVisible(self.width() > used)
        is_wide = self.width() >= _SIDE_BY_SIDE_WIDTH
        self._cards.setDirection(
            QBoxLayout.Direction.LeftToRight if is_wide else QBoxLayout.Direction.TopToBottom
        )

    def refresh(self) -> None:
        run = self.workspace.next_run
        is_fixed = run.plannable is not None and not run.shapes
        is_alone = is_fixed and self._remedies_of is run.model
        self._remedies_link.setVisible(is_fixed)
        self._largest.setText("Make it fit" if is_alone else "Largest")
        for part in (self.dimension, self.card, self.pages.tabBar()):
            part.setVisible(not is_alone)
        try:
            question = self._fixed_question() if is_alone else self._question()
        except InputError as error:
            question = None
            self.show_message("No room", str(error), icon="warning")
        if is_alone and question is not None:
            self._show_only_remedies(question)
            return
        if question is not None and question == self._asked:
            if self.answer is not None:
                self._show_answer(self.answer)
            return
        self.task.cancel()
        self.other.forget()
        self._search.cancel()
        self._asked, self.answer = question, None
        self._ask_pages(None)
        if question is not None:
            self.show_busy(
                "Searching", f"The largest {' × '.join(question.varied)} in {question.budget.text}."
            )
            self.task.stream(question.answers, self._show_answer, self._show_refusal)

    def forget(self) -> None:
        is_measured = self._search.busy or (self.answer and self.answer.origin.basis == "measured")
        if not is_measured:
            self._asked = None
        self.other.forget()
        for page in self.findChildren(Page):
            page.forget()

    def _question(self) -> Question | None:
        if not can_vary(self):
            return None
        workspace = self.workspace
        assert workspace.next_run.model is not None
        self.dimension.offer(
            growth_choices(workspace.next_run.model, workspace.next_run.shapes), self.dimension.key
        )
        self._check_shortcut()
        budget, grows = Budget(self._budget.nbytes, self.headroom.key), self.dimension.key
        if not isinstance(grows, Picture):
            return Question.of(workspace, (grows,), budget)
        ratio = grows.ratio or tuple(workspace.next_run.shapes[name] for name in grows.names)
        return Question.of(workspace, grows.names, budget, ratio)

    def _fixed_question(self) -> Question:
        self.controls.show()
        self._check_shortcut()
        return Question.of(self.workspace, (), Budget(self._budget.nbytes, self.headroom.key))

    def _show_remedies_alone(self) -> None:
        self._remedies_of = self.workspace.next_run.model
        self.refresh()

    def _show_only_remedies(self, question: Question) -> None:
        self.task.cancel()
        self.other.forget()
        self._asked = self.answer = None
        for part in (
            self.other.card,
            self.other.notice,
            self.other.proof.notice,
            self.proof.notice,
            self.aside,
        ):
            part.hide()
        self.pages.setCurrentWidget(self.shrink)
        self.shrink.ask(question)
        self.show_content()

    def _ask_pages(self, question: Question | None) -> None:
        for page in self.findChildren(Page):
            page.ask(question)

    def _choose_budget(self, size: int) -> None:
        self._budget.choose(size)
        self._check_shortcut()

    def _check_shortcut(self) -> None:
        for size, shortcut in self.shortcuts.items():
            shortcut.setChecked(size == self._budget.nbytes)

    def _show_refusal(self, error: Exception) -> None:
        if isinstance(error, MustMeasureError):
            self._offer_measuring(str(error))
        elif isinstance(error, CancelledError):
            self._offer_measuring("The search was cancelled.")
        else:
            self.show_error(error)

    def _offer_measuring(self, why: str) -> None:
        if self.workspace.models.are_several:
            self.show_message("This takes running it", f"{why} Close the other models to measure it.")
            return
        how = "Measuring runs ever larger sizes under the budget, each with varied inputs."
        self.show_message("This takes running it", f"{why} {how}", action=("Measure it", self._start_search))

    def _start_search(self) -> None:
        assert self._asked is not None
        self._search.start(partial(_measure, self._asked), self._show_answer, self._show_refusal)
        self._show_trial(None)

    def _show_trial(self, request: WorkerRequest | None) -> None:
        detail = f"Running {request.title}." if isinstance(request, Run) else ""
        self.show_message("Measuring", detail, busy=True, action=("Cancel", self._cancel_search))

    def _cancel_search(self) -> None:
        self._search.cancel()
        self._show_refusal(CancelledError())

    def _show_answer(self, answer: FitAnswer) -> None:
        if (question := self._asked) is None:
            return
        self.answer = self.why.answer = answer
        self.card.show_answer(answer)
        self.aside.say(answer.aside)
        self.proof.offer(answer, question)
        self.peak_button.setVisible(bool(answer.leading and answer.leading.plan))
        self.other.follow(question, answer)
        self._offer_pages()
        self.show_content()

    def _offer_pages(self) -> None:
        if (answer := self.answer) is None:
            return
        is_measured = answer.origin.basis == "measured"
        model, is_alone = self.workspace.next_run.plannable, not self.workspace.models.are_several
        is_plain = model is None or model.base is model
        self.difference.answers = (answer, self.other.answer) if self.other.answer else ()
        offered: dict[Page, bool] = {
            self.why: answer.origin.target.runtime == OUR_RUNTIME,
            self.difference: not (is_measured or self.other.card.isHidden()),
            self.table: not is_measured and bool(answer.held),
            self.traffic: not is_measured and is_alone,
            self.tune: is_alone and is_plain,
            self.shrink: is_alone and is_plain and model is not None,
        }
        for page, is_offered in offered.items():
            self.pages.setTabVisible(self.pages.indexOf(page), is_offered)
        self._ask_pages(self._asked)

    def _see_peak(self) -> None:
        if self.answer is not None and self.answer.leading is not None:
            self.workspace.see_peak(self.answer.leading.dimensions)
