"""The answer of the runtime that is not chosen, beside that of the one that is."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from arenascope import Model
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.needs import MustMeasureError
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.tasks import StagedTask
from arenascope_app.gui.kit.widgets import row
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.fit_card import AnswerCard
from arenascope_app.gui.views.fit_proof import ProofControls
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.ort.settings import CPU, CUDA, short_name

UNASKED_WEIGHT_BYTES = 512 << 20  # a prediction loads the weights, which a plan never does
_WARNING = "On ONNX Runtime the limit is usually several times lower."


class OtherRuntime(QObject):
    """Its owner places `card`, `notice` and `proof.notice`."""

    changed = Signal()  # `answer`

    def __init__(self, owner: QObject, workspace: Workspace) -> None:
        super().__init__(owner)
        self._workspace = workspace
        self._task = StagedTask(self)
        self._shown: tuple[Question, FitAnswer] | None = None
        self._asked: Question | None = None
        self._wanted_for: object = None  # a large model, whose prediction the user has asked for
        self._provider: str | None = None
        self.answer: FitAnswer | None = None
        self.card, self.notice = AnswerCard(), Notice()
        self.proof = ProofControls(workspace, is_guest=True)
        self.provider = Choice("ONNX Runtime's provider", 4)
        self.provider.chosen.connect(self._choose_provider)
        self.card.actions_row.addLayout(row(self.proof.button, None, self.provider))
        self.card.hide()

    def target(self) -> Target:
        setup = self._workspace.setup
        if setup.runtime != OUR_RUNTIME:
            return setup.target_on(OUR_RUNTIME)
        target = setup.asked[ONNX_RUNTIME]
        if self._provider in (None, target.provider):
            return target
        return replace(
            target, provider=self._provider, options=setup.provider_options.get(self._provider, ())
        )

    def follow(self, question: Question, shown: FitAnswer) -> None:
        self._shown = question, shown
        asked = replace(question, target=self.target())
        if asked == self._asked:
            return
        self.forget()
        self._asked, self.answer, provider = asked, None, asked.target.provider
        self.notice.say("")
        self.proof.withdraw()
        self.provider.setVisible(provider is not None)
        self.provider.offer({name: short_name(name) for name in (CPU, CUDA, provider or CPU)}, provider)
        weights = shown.leading.constant_bytes if shown.leading else UNASKED_WEIGHT_BYTES + 1
        if not isinstance(question.model, Model):
            self.card.hide()
        elif provider and weights > UNASKED_WEIGHT_BYTES and self._wanted_for is not question.model:
            self.card.hide()
            self.notice.say(
                f"{_WARNING} Predicting it loads the weights.", action=("Predict it", self._insist)
            )
        else:
            self.card.show_waiting(asked.target.title)
            self.card.show()
            self._task.stream(asked.answers, self._show_answer, self._show_error)
        self.changed.emit()

    def forget(self) -> None:
        self._task.cancel()
        self._asked = None

    def _again(self) -> None:
        if self._shown is not None:
            self.forget()
            self.follow(*self._shown)

    def _insist(self) -> None:
        self._wanted_for = self._workspace.next_run.model
        self._again()

    def _choose_provider(self, provider: str) -> None:
        self._provider = provider
        self._again()

    def _show_answer(self, answer: FitAnswer) -> None:
        assert self._asked is not None
        self.answer = answer
        self.card.show_answer(answer)
        self.proof.offer(answer, self._asked)
        self.changed.emit()

    def _show_error(self, error: Exception) -> None:
        assert self._asked is not None
        runtime = self._asked.target.runtime
        self.card.hide()
        self._provider = None
        self.changed.emit()
        if isinstance(error, MustMeasureError):
            switch = f"Switch to {runtime}", lambda: self._workspace.setup.set_runtime(runtime)
            self.notice.say(f"{error} Its limit can be measured.", action=switch)
        else:
            self.notice.say(f"{_WARNING if runtime == ONNX_RUNTIME else ''} {describe(error).text}".strip())
