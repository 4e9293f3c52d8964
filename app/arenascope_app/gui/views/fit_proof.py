"""The button that proves a fit, and what came of it."""

from dataclasses import replace

from PySide6.QtCore import QObject

from arenascope import CancelledError, format_bytes
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.proof import Proof, prove
from arenascope_app.analysis.trials import Bench
from arenascope_app.gui.kit.widgets import button, plain_tooltip
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.fit_trials import Trials
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe


class ProofControls(QObject):
    """Its owner places `button` and `notice`."""

    def __init__(self, workspace: Workspace, *, is_guest: bool = False) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._is_guest = is_guest
        self._offered: tuple[FitAnswer, Question] | None = None
        self.trials = Trials(workspace)
        self.button = button("Prove it", self._start, "" if is_guest else "primary", icon="run")
        self.notice = Notice()

    def withdraw(self) -> None:
        self.button.hide()
        self.notice.hide()

    def offer(self, shown: FitAnswer, question: Question) -> None:
        answer = replace(shown.on_adapter or shown, mixed_bytes=None)
        if self._offered != (answer, question):
            self.trials.cancel()  # a run still under way is of another answer
            self.notice.say("")
        self.notice.setVisible(bool(self.notice.text.text()))
        self._offered = answer, question
        # A prediction comes of small runs, so its runtime is at hand; an estimate's card is not.
        can_run = (
            not answer.origin.is_estimate
            if answer.origin.scope
            else self._workspace.setup.adapter is not None
        )
        value = answer.value(answer.leading)
        differs = value is not None and value != shown.value(shown.leading)
        self.button.setText(f"Prove {value:,} on this device" if differs else "Prove it")
        self.button.setVisible(
            value is not None and answer.origin.basis != "measured" and not question.others
        )
        self.button.setEnabled(can_run and not self.trials.busy)
        does = f"Runs this shape, and the next, with a memory limit of {format_bytes(answer.budget.room)}."
        self.button.setToolTip(plain_tooltip(does if can_run else "There is no device for it here."))

    def _start(self) -> None:
        assert self._offered is not None
        answer, question = self._offered
        assert answer.leading is not None
        self.trials.start(
            lambda carry_out, _: prove(
                answer, Bench(carry_out, question.target, question.values, self._is_guest)
            ),
            self._show_proof,
            self._show_error,
        )
        adapter = question.target.found_adapter
        is_slow = adapter is not None and adapter.kind == "software"
        slow = " On a software adapter a large run takes minutes." * is_slow
        sizes, limit = answer.sizes(answer.leading.dimensions), format_bytes(answer.budget.room)
        self.notice.say(f"Running {sizes} under a limit of {limit}.{slow}", action=("Cancel", self._cancel))
        self.button.setEnabled(False)

    def _cancel(self) -> None:
        self.trials.cancel()
        self._show_error(CancelledError())

    def _show_proof(self, proof: Proof) -> None:
        self.button.setEnabled(True)
        self.notice.say(f"{proof.text} {proof.warning}".strip(), "good" if proof.holds else "danger")

    def _show_error(self, error: Exception) -> None:
        self.button.setEnabled(True)
        if isinstance(error, CancelledError):
            self.notice.say("The run was cancelled, so nothing is proved.")
        else:
            self.notice.say(f"Not proved. {describe(error).text}", "danger")
