"""The Scaling tab: planned memory against one dimension or two, and the laws by which tensors grow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

from PySide6.QtCore import QRegularExpression, Qt
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSplitter, QStackedWidget, QWidget

from arenascope_app.analysis import scaling
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.estimators import ESTIMATORS
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.laws import Growth, growth_laws
from arenascope_app.analysis.measured import Measured, measured_runs
from arenascope_app.analysis.needs import UPPER_BOUND, MustMeasureError, Origin
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.choices import Choice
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
from arenascope_app.gui.views.controls import BudgetField, Notice, SharedBudget
from arenascope_app.gui.views.law_table import LawRow, LawTable
from arenascope_app.gui.views.question import Question, can_vary
from arenascope_app.gui.views.scaling_curve import CurveChart
from arenascope_app.gui.views.scaling_heat import HeatChart
from arenascope_app.gui.views.scaling_time import TimePage
from arenascope_app.gui.views.wording import brief, dimensions_text
from arenascope_app.gui.workspace import Workspace

CURVE_POINTS = 25
HEAT_CELLS = 9  # along each axis
AGAINST_TIME = ("memory against time",)  # in the place of a dimension, whose key is its name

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

    origin: Origin
    held: Mapping[str, int]
    note: str
    picture: scaling.Curve | scaling.Grid
    progress: float
    fit: FitAnswer | None = None
    laws: tuple[Growth, ...] | None = None
    laws_of: str = ""


@dataclass(frozen=True)
class _Chart:
    question: Question
    highs: tuple[int | None, ...]  # for each varied dimension; None goes a little past the budget
    log: bool

    def stages(self, cancel: Event) -> Iterator[Stage]:
        question = self.question
        space = question.space(cancel).linking(question.varied)
        count = CURVE_POINTS if len(question.varied) == 1 else HEAT_CELLS
        axes, fit = [], None
        for name, high in zip(question.varied, self.highs, strict=True):
            reach, fit = scaling.reach(space, name, question.budget)
            space = space.on(fit.origin.target) if fit else space  # the same card as Fit's answer
            axes.append(
                scaling.axis(space, name, reach if high is None else high, count=count, doubling=self.log)
            )
        staged = partial(Stage, space.origin, space.held(question.varied), space.links_text)
        if len(axes) == 1:
            axes[0] = scaling.through(axes[0], fit) if fit else axes[0]
            for curve in scaling.curve(space, axes[0]):
                yield (stage := staged(curve, 0.7 * len(curve.points) / len(axes[0].values), fit))
        else:
            for grid in scaling.grid(space, *axes):
                stage = staged(grid, 0.8 * len(grid.cells) / len(axes[0].values) / len(axes[1].values))
                yield stage
        points = stage.picture.points
        # Which tensors are large shows only at large shapes, so take the largest that fits.
        fitting = [point for point in points if point.total_bytes <= question.budget.room] or list(points[:1])
        largest = max(fitting, key=lambda point: point.required_bytes).dimensions if fitting else space.base
        laws_of = f"of the largest tensors{space.tensors_text} at {dimensions_text(largest)}"
        yield replace(stage, progress=1, laws=growth_laws(space.around(largest)), laws_of=laws_of)


class ScalingView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.stage: Stage | None = None
        self._asked: _Chart | None = None
        self._budget = SharedBudget.of(workspace)
        self._runs_task = LatestTask(self)
        self.first = Choice("Dimension to vary", 9)
        self.second = Choice("Second dimension, for a heat map", 9)
        self.highs = [_high_field("Highest value"), _high_field("Highest value of the second dimension")]
        self._times, self._second_high = label("×", "muted"), label("to", "muted")
        self.log = QCheckBox("Log")
        self.log.setAccessibleName("Logarithmic scale")
        self.log.setToolTip(plain_tooltip("Plan doubling values, on a logarithmic scale."))
        self.budget = BudgetField(self._budget)
        self._first_high = label("to", "muted")
        controls = row(
            *(self.first, self._first_high, self.highs[0]),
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
            chart.reset_requested.connect(lambda: workspace.see_peak())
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
        self._by_size, self.against_time = splitter, TimePage(workspace)
        self.arrange(controls, column(splitter, self.against_time))

        self.first.chosen.connect(lambda _: self._choose_dimension(0))
        self.second.chosen.connect(lambda _: self._choose_dimension(1))
        self.log.clicked.connect(self.invalidate)
        for field in self.highs:
            field.editingFinished.connect(self.invalidate)
        for signal in (workspace.next_run.inputs_changed, workspace.histories.appended, self._budget.changed):
            signal.connect(self.invalidate)
        workspace.next_run.model_changed.connect(self._clear_highs)

    def refresh(self) -> None:
        names, is_plannable = list(self.workspace.next_run.shapes), bool(self.workspace.next_run.plannable)
        offered: dict[object, str] = {name: name for name in names} or {None: "fixed shapes"}
        self.first.offer(offered | ({AGAINST_TIME: AGAINST_TIME[0]} if is_plannable else {}), self.first.key)
        is_timed = self.first.key == AGAINST_TIME
        by_size = not is_timed and can_vary(self)
        self.controls.setVisible(by_size or is_plannable)
        part: QWidget
        for part in (self._by_size, self._first_high, self.highs[0], self.log):
            part.setVisible(by_size)
        self.against_time.setVisible(is_timed)
        if not by_size:
            for part in (self._times, self.second, self._second_high, self.highs[1]):
                part.hide()
            self.task.cancel()
            self.forget()
            if is_timed:
                self.against_time.ask(Question.of(self.workspace, (), Budget(self._budget.nbytes)))
                self.show_content()
            return
        others = {name: name for name in names if name != self.first.key}
        self.second.offer({None: "no second dimension", **others}, self.second.key)
        for part in (self._times, self.second):
            part.setVisible(bool(others))
        varied = (self.first.key,) if self.second.key is None else (self.first.key, self.second.key)
        for widget in (self._second_high, self.highs[1]):
            widget.setVisible(len(varied) == 2)
        highs = tuple(int(field.text()) if field.text() else None for field in self.highs[: len(varied)])
        question = Question.of(self.workspace, varied, Budget(self._budget.nbytes))
        # Made to fit, every size would lie just under the budget, and the chart would say nothing.
        question = replace(question, target=replace(question.target, make_fit=False))
        asked = _Chart(question, highs, self.log.isChecked())
        if asked != self._asked:
            self._asked, self.stage = asked, None
            self._runs_task.cancel()
            self._show_runs(())
            self.show_busy("Planning", f"Finding the range of {' and '.join(varied)}.")
            self.task.stream(asked.stages, self._show_stage, self.show_error)
        self._find_runs(asked.question)

    @property
    def busy(self) -> bool:
        return super().busy or self.against_time.busy

    def forget(self) -> None:
        self._asked = None

    def show_error(self, error: Exception) -> None:
        if isinstance(error, MustMeasureError):
            self.show_message("This takes running it", f"{error} Sweep… measures it, and so can Fit.")
        else:
            super().show_error(error)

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
        whole_arena = ESTIMATORS[question.target.runtime].remembers
        self._runs_task.start(
            lambda _: measured_runs(histories, question.held, whole_arena=whole_arena),
            self._show_runs,
            self.workspace.report,
        )

    def _show_runs(self, runs: tuple[Measured, ...]) -> None:
        for chart in (self.curve, self.heat):
            chart.show_runs(runs, self.workspace.next_run.shapes)

    def _show_stage(self, stage: Stage) -> None:
        assert self._asked is not None
        self.stage, picture, question = stage, stage.picture, self._asked.question
        chart: Chart = self.curve
        if isinstance(picture, scaling.Curve):
            self.curve.show_curve(picture, stage.fit, question.budget.room, log=self._asked.log)
            axes = [picture.axis]
        else:
            self.heat.show_grid(picture, question.budget.room)
            chart, axes = self.heat, [picture.columns, picture.rows]
        self._charts.setCurrentWidget(chart)
        held = f" (at {dimensions_text(stage.held)})" if stage.held else ""
        chart.title.setText(stage.origin.text)
        chart.set_axis_title("bottom", axes[0].dimension + held)
        chart.view.setAccessibleDescription(_changes_text(picture))
        for field, along in zip(self.highs, axes, strict=False):
            field.setPlaceholderText(brief(along.values[-1]).replace(",", ""))
        if any(point.partial for point in picture.points):
            self.notice.say(_PARTIAL, "warning")
        else:
            is_bound = any(point.upper_bound for point in picture.points)
            self.notice.say(f"{stage.note} {UPPER_BOUND * is_bound}".strip())
        self._progress.setValue(round(100 * stage.progress))
        self._progress.setVisible(stage.laws is None)
        self.laws.show_rows([LawRow(growth.tensor, growth) for growth in stage.laws or ()])
        self.laws_caption.setText(stage.laws_of)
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
