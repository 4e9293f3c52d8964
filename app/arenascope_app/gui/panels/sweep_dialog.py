"""Asks for a sweep of one dimension, and says what it will need before it is enqueued."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QRadioButton, QWidget

from arenascope import InputError, Plan, format_bytes
from arenascope_app.gui import wording
from arenascope_app.gui.kit.choices import Picker
from arenascope_app.gui.kit.fields import SizeField
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import STRETCH, button, column, frame, label, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.requests import Sweep
from arenascope_app.monitor.runtimes import runtime_for
from arenascope_app.monitor.spec import sweep_sizes
from arenascope_app.prediction import Prediction

_DEFAULT_SPAN = 16  # four doublings


class SweepDialog(QDialog):
    def __init__(self, workspace: Workspace, parent: QWidget, dimension: str | None, repeats: int) -> None:
        super().__init__(parent)
        self.setWindowTitle("Sweep")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace = workspace
        self._sizes: tuple[int, ...] = ()
        self._planner = LatestTask(parent)  # outlives the dialog, so that closing never waits for it
        self.dimension = Picker("Dimension", 20)
        self.dimension.addItems(list(workspace.next_run.shapes))
        self.dimension.setCurrentText(dimension or "")
        self.start, self.stop = SizeField("From", 1), SizeField("To", 1)
        self.doubling, self.linear = QRadioButton("Doubling"), QRadioButton("Linear, in steps of")
        self.doubling.setChecked(True)
        self.step = SizeField("Step", 1, least=1)
        self.repeats = SizeField("Repeats of each size", repeats, least=1)
        self.preview = label(role="strong", wrap=True)
        self.need = label(role="muted", wrap=True)
        self.enqueue_button = button("Run sweep", self.accept, "primary")
        self.enqueue_button.setDefault(True)

        form = QFormLayout(horizontalSpacing=14, verticalSpacing=8)
        form.addRow("Dimension", self.dimension)
        form.addRow("From", row(self.start, label("to"), self.stop, spacing=10))
        form.addRow("Sizes", row(self.doubling, self.linear, self.step, spacing=10))
        form.addRow("Repeat each", self.repeats)
        summary = frame(column(self.preview, self.need, STRETCH, spacing=3, margins=10))
        summary.setMinimumHeight(4 * self.fontMetrics().height() + 24)
        buttons = row(STRETCH, button("Cancel", self.reject), self.enqueue_button)
        self.setLayout(column(form, summary, buttons, spacing=14, margins=18))

        self.dimension.currentTextChanged.connect(self._suggest_range)
        self.doubling.toggled.connect(self._update)
        for field in (self.start, self.stop, self.step, self.repeats):
            field.size_changed.connect(self._update)
        workspace.next_run.model_changed.connect(self._leave)
        self._suggest_range()
        self.stop.setFocus()
        self.stop.selectAll()

    def done(self, result: int) -> None:
        self._planner.cancel()
        self._workspace.next_run.model_changed.disconnect(self._leave)
        if result == QDialog.DialogCode.Accepted:
            run, name, repeats = self._workspace.next_run, self.dimension.currentText(), self.repeats.value
            self._workspace.enqueue(Sweep(name, self._sizes, run.shapes, values=run.values, repeats=repeats))
        super().done(result)

    def _leave(self) -> None:
        self.reject()

    def _suggest_range(self) -> None:
        size = self._workspace.next_run.shapes[self.dimension.currentText()]
        self.start.set_value(size)
        self.stop.set_value(max(1, size) * _DEFAULT_SPAN)
        self.step.set_value(max(1, size))
        self._update()

    def _update(self) -> None:
        self.step.setEnabled(self.linear.isChecked())
        factor = 2 if self.doubling.isChecked() else None
        try:
            sizes = sweep_sizes(self.start.value, self.stop.value, step=self.step.value, factor=factor)
        except InputError as error:
            self._planner.cancel()
            self.enqueue_button.setEnabled(False)
            self.preview.setText("Too many sizes")
            self._show_need(str(error), "danger")
            return
        self._sizes = sizes
        self.enqueue_button.setEnabled(True)
        listed = map(str, sizes if len(sizes) <= 8 else (*sizes[:4], "…", *sizes[-2:]))
        self.preview.setText(
            f"{wording.counted(len(sizes) * self.repeats.value, 'run')}: {', '.join(listed)}"
        )
        workspace = self._workspace
        model, values = workspace.next_run.model, workspace.next_run.values
        runtime = runtime_for(workspace.setup.target)
        assert model is not None
        predicts = workspace.next_run.prediction is not None  # so it has been calibrated
        plan = partial(runtime.plan, memory_limit=workspace.setup.memory_limit)
        foresee = runtime.predict if predicts else plan
        largest = {**workspace.next_run.shapes, self.dimension.currentText(): max(sizes)}
        self._planner.start(
            lambda cancel: foresee(model, largest, values, cancel),
            self._show_plan,
            lambda error: self._show_need(f"The largest will fail. {describe(error).message}", "danger"),
        )

    def _show_plan(self, plan: Plan | Prediction | None) -> None:
        if plan is None:
            self._show_need("", "")
            return
        limit = self._workspace.setup.memory_limit
        if isinstance(plan, Prediction):
            bound = "up to " if plan.scope.is_estimate else "about "
        else:
            bound = "at least " if plan.partial else "at most " if plan.upper_bound else ""
        whose = self._workspace.setup.target.whose("planned" if isinstance(plan, Plan) else "predicted")
        text = f"The largest needs {bound}{format_bytes(plan.total_bytes)} ({whose})"
        if limit is not None and plan.total_bytes > limit:
            self._show_need(f"{text}, which is over the {format_bytes(limit)} limit.", "danger")
        else:
            self._show_need(f"{text}.", "")

    def _show_need(self, text: str, tone: str) -> None:
        self.need.setText(text)
        set_tone(self.need, tone)
