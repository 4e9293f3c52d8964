"""The Peak tab: what is responsible for the memory of one run."""

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.table import Table
from arenascope_app.gui.kit.widgets import column, row
from arenascope_app.gui.timeline.rows import NODE_COLUMNS
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import Choice, Notice
from arenascope_app.gui.views.peak_details import PeakDetails
from arenascope_app.gui.views.peak_subject import Explained, ModelNotOpenError, Subject, of_snapshot, run_row
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.wording import event_title, spaced_spec
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.snapshot import OUR_RUNTIME

NEXT_RUN, SNAPSHOT = "next run", "snapshot"


class PeakView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._wanted = NEXT_RUN
        self._subject: Subject | None = None
        self._job: int | None = None
        self.subject = Choice("Run to explain")
        self.search = QLineEdit(placeholderText="Find a tensor or node", clearButtonEnabled=True)
        self.search.setAccessibleName("Find a tensor or node")
        self.search.setAcceptDrops(False)
        self.search.addAction(theme.icon("search"), QLineEdit.ActionPosition.LeadingPosition)
        self.notice = Notice()
        self.details = PeakDetails(workspace.report, self._measure)
        self.nodes = Table("Largest nodes of the profile", NODE_COLUMNS)
        controls = row(self.subject, self.search, spacing=8)
        controls.setStretch(0, 5)
        controls.setStretch(1, 3)
        content = column(self.notice, self.details, self.nodes)
        content.setStretch(1, 1)
        content.setStretch(2, 1)
        self.arrange(controls, content)

        self.subject.chosen.connect(self._want)
        self.search.textChanged.connect(self.details.search)
        self.search.returnPressed.connect(self.details.next_match)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)
        workspace.next_run.inputs_changed.connect(lambda: self._want(NEXT_RUN))
        workspace.histories.selection_changed.connect(self._follow_selection)
        workspace.view_requested.connect(self._follow_selection)
        workspace.next_run.model_changed.connect(self.search.clear, check_nargs=False)
        workspace.next_run.plan_changed.connect(self.invalidate)
        workspace.histories.appended.connect(self.invalidate)
        workspace.setup.changed.connect(self._offer_measuring)
        workspace.queue.finished.connect(self._job_finished)
        self._follow_selection()

    def refresh(self) -> None:
        workspace, source, row_number = (
            self.workspace,
            self.workspace.histories.shown,
            run_row(self.workspace),
        )
        offered = {}
        if workspace.next_run.model is not None:
            offered[NEXT_RUN] = f"Next run: {dimensions_text(workspace.next_run.shapes) or 'fixed shapes'}"
        if source is not None and row_number is not None:
            snapshot = source.history[row_number]
            offered[SNAPSHOT] = f"{event_title(snapshot)}: {spaced_spec(snapshot.shapes) or 'fixed shapes'}"
        self.subject.offer(offered, self._wanted)
        self.controls.setVisible(bool(offered))
        if self.subject.key == NEXT_RUN:
            self._show_next_run()
        elif source is not None and row_number is not None:
            if source.runtime != OUR_RUNTIME:
                self._show_nodes()
            else:
                self._explain(of_snapshot(workspace, source, row_number))
        else:
            self._stand_back("No model yet", "Drop one to see which tensors are responsible for its peak.")

    def forget(self) -> None:
        self._subject = None

    def _want(self, key: str) -> None:
        self._wanted = key
        self.invalidate()

    def _follow_selection(self) -> None:
        workspace = self.workspace
        following = (
            workspace.histories.selected_row is None and workspace.histories.shown is workspace.histories.live
        )
        self._want(NEXT_RUN if following else SNAPSHOT)

    def _stand_back(self, title: str, detail: str, **options: object) -> None:
        self._drop_subject()
        self.show_message(title, detail, **options)

    def _drop_subject(self) -> None:
        self.task.cancel()
        self._subject = None
        self.search.setEnabled(False)

    def _show_next_run(self) -> None:
        plan, failure = self.workspace.next_run.plan, self.workspace.next_run.plan_failure
        if self.workspace.next_run.planning:
            if plan is None or self._subject is None:
                self._stand_back("Planning", "", busy=True)
        elif plan is not None:
            self._explain(Subject(plan))
        elif failure is not None:
            self._stand_back("This shape cannot be planned", failure.message, icon="warning")

    def _show_nodes(self) -> None:
        source = self.workspace.histories.shown
        assert source is not None
        if not source.nodes:
            self._stand_back(
                f"These are {source.runtime}'s figures", "Open its profile to see its largest nodes."
            )
            return
        self._drop_subject()
        self.notice.say(
            f"{source.runtime}'s largest nodes, over all runs. Its profile does not place tensors."
        )
        self.nodes.set_rows(source.nodes)
        self.details.hide()
        self.nodes.show()
        self.show_content()

    def _explain(self, subject: Subject) -> None:
        if subject == self._subject or (
            self.task.busy and self.workspace.queue.state.jobs and subject.snapshot
        ):
            if subject != self._subject:
                self.invalidate()  # runs come faster than they can be drawn: finish one, then take the newest
            return
        if self._subject is None:
            self.show_message("Planning", busy=True)
        self._subject = subject
        self.task.start(subject.explain, self._show_explained, self._fail)

    def _fail(self, error: Exception) -> None:
        self.search.setEnabled(False)
        if isinstance(error, ModelNotOpenError):
            detail = f"Open {str(error) or 'it'} to see what was in the arena."
            self.show_message("This run's model is not open", detail)
        else:
            self.show_error(error)

    def _show_explained(self, explained: Explained) -> None:
        runnable = explained.arena.plan.partial and self.workspace.setup.adapter is not None
        action = ("Run it to see the rest", self._measure) if runnable else None
        self.notice.say(explained.warning, "warning", action=action)
        self.nodes.hide()
        self.details.show()
        self.details.show_plan(explained)
        self.search.setEnabled(True)
        self._offer_measuring()
        self.show_content()

    def _offer_measuring(self) -> None:
        possible = self.workspace.setup.adapter is not None
        self.details.measure.setEnabled(possible and self._job is None)
        idle_text = "Measure GPU time" if possible else "No adapter to measure on"
        self.details.measure.setText(idle_text if self._job is None else "Measuring…")

    def _measure(self) -> None:
        if self.details.shown is not None and self._job is None:
            plan = self.details.shown.arena.plan
            self.workspace.setup.set_optimize(plan.optimized)
            # The first run's times may include building the pipelines.
            self._job = self.workspace.run(plan.dimensions, profile=True, repeats=2)
            self._offer_measuring()

    def _job_finished(self, finished: Finished) -> None:
        if finished.job == self._job:
            self._job = None
            self._offer_measuring()
            if finished.ok:
                self.workspace.histories.select(None)
                self._want(SNAPSHOT)
