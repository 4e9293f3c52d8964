"""The Peak tab: what is responsible for the memory of one run."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.widgets import ElidedLabel, column, row
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import Notice
from arenascope_app.gui.views.peak_details import PeakDetails
from arenascope_app.gui.views.peak_nodes import PeakNodes
from arenascope_app.gui.views.peak_subject import Explained, ModelNotOpenError, Subject, of_snapshot, run_row
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.wording import event_title, for_window, spaced_spec
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.events import Finished
from arenascope_app.monitor.requests import Run
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.spec import Shapes, parse_spec
from arenascope_app.state.named_history import NamedHistory

NEXT_RUN, SNAPSHOT = "next run", "snapshot"
_ONE_BLOCK = (
    "This run took its tensors as one block at the start. A shape's first run shows them node by node."
)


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
        self.nodes = PeakNodes(workspace.report)
        self.nodes.hide()
        self.whose = ElidedLabel(role="origin")
        self.whose.setMaximumWidth(300)
        controls = row(self.subject, self.whose, self.search, spacing=10)
        controls.setStretch(0, 5)
        controls.setStretch(2, 3)
        content = column(self.notice, self.details, self.nodes)
        content.setStretch(1, 1)
        content.setStretch(2, 1)
        self.arrange(controls, content)

        self.subject.chosen.connect(self._want)
        self.search.textChanged.connect(self.details.search)
        self.search.textChanged.connect(self.nodes.search)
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
        workspace = self.workspace
        source, row_number = workspace.histories.shown, run_row(workspace)
        offered = {}
        if workspace.next_run.model is not None and workspace.next_run.has_plans:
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
                self._show_nodes(source, row_number)
            else:
                self._explain(of_snapshot(workspace, source, row_number))
        elif workspace.next_run.model is not None:
            detail = f"{workspace.setup.runtime} has no plan to show. A run gives its memory node by node."
            self._stand_back("Run it to see its peak", detail, action=self._run_action("Run", {}))
        else:
            self._stand_back("No model yet", "Drop one to see which tensors are responsible for its peak.")

    def forget(self) -> None:
        self._subject = None

    def _want(self, key: str) -> None:
        self._wanted = key
        self.invalidate()

    def _follow_selection(self) -> None:
        histories = self.workspace.histories
        following = histories.selected_row is None and histories.shown is histories.live
        self._want(NEXT_RUN if following else SNAPSHOT)

    def _stand_back(self, title: str, detail: str, **options: object) -> None:
        self._drop_subject()
        self.show_message(title, detail, **options)

    def _drop_subject(self) -> None:
        self.task.cancel()
        self._subject = None
        self.search.setEnabled(False)
        self.whose.clear()

    def _name_origin(self, words: str) -> None:
        self.whose.setText(words)
        for chart in self.findChildren(Chart):
            chart.origin = words

    def _run_action(self, title: str, shapes: Shapes) -> tuple[str, Callable[[], object]] | None:
        workspace = self.workspace
        request = Run(shapes or workspace.next_run.shapes, values=workspace.next_run.values, profile=True)
        return (title, lambda: workspace.enqueue(request)) if workspace.setup.can_run else None

    def _show_next_run(self) -> None:
        plan, failure = self.workspace.next_run.plan, self.workspace.next_run.plan_failure
        if self.workspace.next_run.planning:
            if plan is None or self._subject is None:
                self._stand_back("Planning", "", busy=True)
        elif plan is not None:
            self._explain(Subject(plan))
        elif failure is not None:
            self._stand_back("This shape cannot be planned", failure.message, icon="warning")

    def _show_nodes(self, source: NamedHistory, row: int) -> None:
        snapshot, recorded = source.history[row], source.recorded(row)
        if nodes := (recorded.nodes if recorded else source.nodes):
            self._drop_subject()
            self.search.setEnabled(True)
            self._name_origin(source.whose(row))
            retained = source.history.column("retained_bytes")[: row + 1]
            has_block = recorded is not None and (retained < retained[-1]).any()
            self.notice.say(_ONE_BLOCK if has_block else "")
            self.nodes.show_nodes(nodes, "of this run" if recorded else "over all runs")
            self.details.hide()
            self.nodes.show()
            self.show_content()
        elif snapshot.event != "run":
            self._stand_back("This run did not finish", for_window(snapshot.message), icon="warning")
        elif source is not self.workspace.histories.live:
            self._stand_back(
                "No figures by node", "They are kept of a session's latest runs, and in a profile."
            )
        elif snapshot.required_bytes is None:
            detail = (
                "ONNX Runtime gives them from version 1.28 on, for the arenas of its CPU and CUDA providers."
            )
            self._stand_back("No figures by node", detail)
        else:
            again = self._run_action("Run this shape again", parse_spec(snapshot.shapes))
            self._stand_back("No figures by node", "They are kept of the latest runs only.", action=again)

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
        plan = explained.arena.plan
        runnable = (plan.partial or plan.upper_bound) and self.workspace.setup.adapter is not None
        title = "Run it to see the rest" if plan.partial else "Show a real run"
        action = (title, self._measure) if runnable else None
        self.notice.say(explained.warning, "warning", action=action)
        self._name_origin(explained.origin)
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
            ours, is_fitted = self.workspace.setup.asked[OUR_RUNTIME], plan.budget_bytes is not None
            self.workspace.setup.set_target(
                replace(ours, optimize=plan.optimized, make_fit=ours.make_fit or is_fitted)
            )
            # The first run's times may include building the pipelines.
            self._job = self.workspace.run(
                plan.dimensions, profile=True, repeats=2, memory_limit=plan.budget_bytes
            )
            self._offer_measuring()

    def _job_finished(self, finished: Finished) -> None:
        if finished.job == self._job:
            self._job = None
            self._offer_measuring()
            if finished.ok:
                self.workspace.histories.select(None)
                self._want(SNAPSHOT)
