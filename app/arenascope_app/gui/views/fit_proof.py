"""Runs a fit on the device, under its budget as the memory limit, and says what came of it."""

from PySide6.QtCore import QObject

from arenascope import Fit, format_bytes
from arenascope_app.gui.kit.widgets import button, plain_tooltip
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.wording import duration
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished, Recorded
from arenascope_app.monitor.snapshot import Snapshot


class Proof(QObject):
    """Its owner places `button` and `notice`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._offered: tuple[Fit, Question] | None = None
        self._job: int | None = None
        self._outcome: Snapshot | None = None
        self.button = button("Prove it on the device", self._start, "primary", icon="run")
        self.notice = Notice()
        workspace.queue.recorded.connect(self._note)
        workspace.queue.finished.connect(self._finish)

    def offer(self, fit: Fit, question: Question, *, differs: bool) -> None:
        """`differs` says that the adapter takes less than the answer on show."""
        if self._offered is None or (self._offered[0].largest, self._offered[1]) != (fit.largest, question):
            self._job = None  # a run still under way is of another answer
            self.notice.say("")
        self._offered = fit, question
        self.button.setText(
            f"Prove {fit.largest:,} on this device" if differs and fit.plan else "Prove it on the device"
        )
        self.button.setVisible(fit.plan is not None)
        self.button.setEnabled(self._job is None and self._workspace.setup.adapter is not None)
        does = f"Runs this shape with a memory limit of {format_bytes(question.budget)}."
        self.button.setToolTip(
            plain_tooltip(does if self._workspace.setup.adapter else "There is no usable adapter.")
        )

    def _start(self) -> None:
        assert self._offered is not None
        fit, question = self._offered
        adapter = self._workspace.setup.adapter
        if fit.plan is None or adapter is None:
            return
        self._outcome = None
        self._job = job = self._workspace.run(fit.plan.dimensions, memory_limit=question.budget)
        if job is not None:
            slow = " On a software adapter a large run takes minutes." if adapter.kind == "software" else ""
            limit = format_bytes(question.budget)
            text = f"Running {fit.dimension}={fit.largest} under a limit of {limit}.{slow}"
            self.notice.say(text, action=("Cancel", lambda: self._workspace.queue.cancel(job)))
            self.button.setEnabled(False)

    def _note(self, recorded: Recorded) -> None:
        if recorded.job == self._job:
            self._outcome = recorded.snapshot

    def _finish(self, finished: Finished) -> None:
        if finished.job != self._job or self._offered is None:
            return
        self._job, outcome, fit = None, self._outcome, self._offered[0]
        self.button.setEnabled(True)
        if outcome is not None and outcome.event == "run":
            held = format_bytes((outcome.constant_bytes or 0) + (outcome.arena_bytes or 0))
            self.notice.say(
                f"Proved: {fit.dimension}={fit.largest} ran in {duration(outcome.wall_ms or 0)} and held "
                f"{held} under a limit of {format_bytes(outcome.memory_limit or 0)}, on {outcome.adapter}.",
                "good",
            )
        elif outcome is not None and outcome.event == "failed":
            self.notice.say(f"Not proved. {outcome.message}", "danger")
        else:
            self.notice.say("The run was cancelled, so nothing is proved.")
