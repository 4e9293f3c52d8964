"""The Scaling tab: planned memory against one dimension or two, and the laws by which tensors grow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from threading import Event

from PySide6.QtCore import QRegularExpression, Qt
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSplitter, QStackedWidget

from arenascope import Fit
from arenascope_app.analysis import scaling
from arenascope_app.analysis.laws import Growth, growth_laws
from arenascope_app.analysis.measured import Measured, measured_runs
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.table import Column
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import (
    ElidedLabel,
    column,
    holder,
    label,
    plain_tooltip,
    progress_bar,
    row,
)
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import Budget, BudgetField, Choice, Notice
from arenascope_app.gui.views.law_table import LawRow, LawTable
from arenascope_app.gui.views.question import Question, can_vary, see_peak
from arenascope_app.gui.views.scaling_curve import CurveChart
from arenascope_app.gui.views.scaling_heat import HeatChart
from arenascope_app.gui.views.wording import brief, dimensions_text
from arenascope_app.gui.workspace import Workspace

CURVE_POINTS = 25
HEAT_CELLS = 9  # along each axis

_PARTIAL = "These plans are partial: they end where a node needs data. Runs may need more."
_ALIKE = Column(
    "Alike",
    lambda row: row.growth.count,
    numeric=True,
    tooltip="Tensors of the run with this shape, type and growth, such as one in each layer.",
)


@dataclass(frozen=True)
class Stage:
    """As much of the answer as is known."""

    picture: scaling.Curve | scaling.Grid
    progress: float
    fit: Fit | None = None
    laws: tuple[Growth, ...] | None = None
    laws_at: Mapping[str, int] | None = None


@dataclass(frozen=True)
class _Chart:
    question: Question
    highs: tuple[int | None, ...]  # for each varied dimension; None goes a little past the budget
    log: bool

    def stages(self, cancel: Event) -> Iterator[Stage]:
        question = self.question
        space = question.space(cancel)
        count = CURVE_POINTS if len(question.varied) == 1 else HEAT_CELLS
        axes, fit = [], None
        for name, high in zip(question.varied, self.highs, strict=True):
            reach, fit = scaling.reach(space, name, question.budget)
            axes.append(
                scaling.axis(space, name, reach if high is None else high, count=count, doubling=self.log)
            )
        if len(axes) == 1:
            if fit is not None and fit.largest is not None and fit.largest < axes[0].values[-1]:
                axes[0] = replace(axes[0], values=tuple(sorted({*axes[0].values, fit.largest})))
            for curve in scaling.curve(space, axes[0]):
                yield (stage := Stage(curve, 0.7 * len(curve.points) / len(axes[0].values), fit))
        else:
            for grid in scaling.grid(space, *axes):
                yield (
                    stage := Stage(grid, 0.8 * len(grid.cells) / len(axes[0].values) / len(axes[1].values))
                )
        points = stage.picture.points
        # Which tensors are large shows only at large shapes, so take the largest that fits.
        fitting = [point for point in points if point.total_bytes <= question.budget] or list(points[:1])
        largest = max(fitting, key=lambda point: point.required_bytes).dimensions if fitting else space.base
        yield replace(stage, progress=1, laws=growth_laws(space.around(largest)), laws_at=largest)


class ScalingView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.stage: Stage | None = None
        self._asked: _Chart | None = None
        self._budget = Budget.of(workspace)
        self._runs_task = LatestTask(self)
        self.first = Choice("Dimension to vary", 9)
        self.second = Choice("Second dimension, for a heat map", 9)
        self.highs = [_high_field("Highest value"), _high_field("Highest value of the second dimension")]
        self._times, self._second_high = label("×", "muted"), label("to", "muted")
        self.log = QCheckBox("Log")
        self.log.setAccessibleName("Logarithmic scale")
        self.log.setToolTip(plain_tooltip("Plan doubling values, on a logarithmic scale."))
        self.budget = BudgetField(self._budget)
        controls = row(
            *(self.first, label("to", "muted"), self.highs[0]),
            *(self._times, self.second, self._second_high, self.highs[1]),
            *(label("in", "muted"), self.budget, self.log, None),
        )
        for choice in (self.first, self.second):
            controls.setStretchFactor(choice, 100)
            choice.setMaximumWidth(220)

        self.curve, self.heat = CurveChart(workspace.report), HeatChart(workspace.report)
        self._charts = QStackedWidget()
        for chart in (self.curve, self.heat):
            self._charts.addWidget(chart)
            chart.shape_chosen.connect(workspace.next_run.set_shapes)
            chart.reset_requested.connect(lambda: see_peak(workspace, {}))
        self.notice = Notice()
        self.laws = LawTable("Growth laws", _ALIKE)
        self.laws_caption = ElidedLabel(role="muted", elide_end=True)
        self._progress = progress_bar("Planning")
        self._progress.setFixedWidth(100)
        heading = row(label("Growth laws", "heading"), self.laws_caption, self._progress, spacing=12)
        heading.setStretch(1, 1)
        lower = column(self.notice, heading, self.laws, spacing=4, margins=(0, 4, 0, 0))
        lower.setStretchFactor(self.laws, 1)
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self._charts)
        splitter.addWidget(holder(lower))
        splitter.setSizes([640, 360])
        self.arrange(controls, column(splitter))

        self.first.chosen.connect(lambda _: self._choose_dimension(0))
        self.second.chosen.connect(lambda _: self._choose_dimension(1))
        self.log.clicked.connect(self.invalidate)
        for field in self.highs:
            field.editingFinished.connect(self.invalidate)
        for signal in (workspace.next_run.inputs_changed, workspace.histories.appended, self._budget.changed):
            signal.connect(self.invalidate)
        workspace.next_run.model_changed.connect(self._clear_highs)

    def refresh(self) -> None:
        if not can_vary(self):
            self.task.cancel()
            self.forget()
            return
        names = list(self.workspace.next_run.shapes)
        self.first.offer({name: name for name in names}, self.first.key)
        others = {name: name for name in names if name != self.first.key}
        self.second.offer({None: "no second dimension", **others}, self.second.key)
        for part in (self._times, self.second):
            part.setVisible(bool(others))
        varied = (self.first.key,) if self.second.key is None else (self.first.key, self.second.key)
        for widget in (self._second_high, self.highs[1]):
            widget.setVisible(len(varied) == 2)
        highs = tuple(int(field.text()) if field.text() else None for field in self.highs[: len(varied)])
        asked = _Chart(Question.of(self.workspace, varied, self._budget.nbytes), highs, self.log.isChecked())
        if asked != self._asked:
            self._asked, self.stage = asked, None
            self._runs_task.cancel()
            self._show_runs(())
            self.show_busy("Planning", f"Finding the range of {' and '.join(varied)}.")
            self.task.stream(asked.stages, self._show_stage, self.show_error)
        self._find_runs(asked.question)

    def forget(self) -> None:
        self._asked = None

    def _clear_highs(self) -> None:
        for field in self.highs:
            field.clear()

    def _choose_dimension(self, index: int) -> None:
        self.highs[index].clear()
        if index == 1 or self.first.key == self.second.key:
            self.log.setChecked(self.second.key not in (None, self.first.key))
        self.invalidate()

    def _find_runs(self, question: Question) -> None:
        if self._runs_task.busy:
            self.invalidate()  # let it finish, or a long queue would keep it from ever doing so
            return
        sources = self.workspace.histories.all
        histories = [
            s.history
            for s in sources
            if s.model is question.model and s.target == question.target.on_any_adapter
        ]
        self._runs_task.start(
            lambda _: measured_runs(histories, question.held), self._show_runs, self.workspace.report
        )

    def _show_runs(self, runs: tuple[Measured, ...]) -> None:
        for chart in (self.curve, self.heat):
            chart.show_runs(runs, self.workspace.next_run.shapes)

    def _show_stage(self, stage: Stage) -> None:
        assert self._asked is not None
        self.stage, picture, question = stage, stage.picture, self._asked.question
        chart: Chart = self.curve
        if isinstance(picture, scaling.Curve):
            self.curve.show_curve(picture, stage.fit, question.budget, log=self._asked.log)
            axes = [picture.axis]
        else:
            self.heat.show_grid(picture, question.budget)
            chart, axes = self.heat, [picture.columns, picture.rows]
        self._charts.setCurrentWidget(chart)
        held = f" ({question.conditions})" if question.conditions else ""
        chart.set_axis_title("bottom", axes[0].dimension + held)
        chart.view.setAccessibleDescription(_changes_text(picture))
        for field, along in zip(self.highs, axes, strict=False):
            field.setPlaceholderText(brief(along.values[-1]).replace(",", ""))
        self.notice.say(_PARTIAL if any(point.partial for point in picture.points) else "", "warning")
        self._progress.setValue(round(100 * stage.progress))
        self._progress.setVisible(stage.laws is None)
        self.laws.show_rows([LawRow(growth.tensor, growth) for growth in stage.laws or ()])
        where = f"of the largest tensors at {dimensions_text(stage.laws_at)}" if stage.laws_at else ""
        self.laws_caption.setText(where)
        self.show_content()


def _changes_text(picture: scaling.Curve | scaling.Grid) -> str:
    if isinstance(picture, scaling.Grid):
        return ""
    return " ".join(
        f"From {picture.axis.dimension}={c.value} on, the largest tensor at the peak is {c.after.name}."
        for c in picture.changes
    )


def _high_field(name: str) -> QLineEdit:
    field = QLineEdit(placeholderText="auto")
    field.setAccessibleName(name)
    field.setAcceptDrops(False)
    field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,15}"), field))
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("000000") + 18)
    field.setToolTip(plain_tooltip(f"{name}. Left empty, the chart goes a little past the budget."))
    return field
