"""The Scaling tab: planned memory against one dimension or two, and the laws by which tensors grow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from threading import Event

from PySide6.QtCore import QRegularExpression, Qt
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSplitter, QStackedWidget, QWidget

from arenascope import Fit
from arenascope_app.analysis import scaling
from arenascope_app.analysis.laws import Growth, growth_laws
from arenascope_app.analysis.measured import Measured, measured_runs
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import ElidedLabel, column, label, plain_tooltip, progress_bar, row
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.controls import Budget, BudgetField, Choice, Notice
from arenascope_app.gui.views.question import Question, can_vary, law_column, see_peak
from arenascope_app.gui.views.scaling_curve import CurveChart
from arenascope_app.gui.views.scaling_heat import HeatChart
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.wording import counted
from arenascope_app.gui.workspace import Workspace

CURVE_POINTS = 25
HEAT_CELLS = 8  # along each axis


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
            for curve in scaling.curve(space, axes[0]):
                yield (stage := Stage(curve, 0.7 * len(curve.points) / len(axes[0].values), fit))
            points = list(curve.points)
        else:
            for grid in scaling.grid(space, *axes):
                yield (
                    stage := Stage(grid, 0.8 * len(grid.cells) / len(axes[0].values) / len(axes[1].values))
                )
            points = [point for point in grid.cells.values() if point]
        # Which tensors are large shows only at large shapes, so take the largest that fits.
        fitting = [point for point in points if point.total_bytes <= question.budget] or points[:1]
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
        self._second_high = label("to", "muted")
        self.log = QCheckBox("Log", accessibleName="Logarithmic scale")
        self.log.setToolTip(plain_tooltip("Plan doubling values, on a logarithmic scale."))
        self.budget = BudgetField(self._budget)
        controls = row(
            *(self.first, label("to", "muted"), self.highs[0]),
            *(label("×", "muted"), self.second, self._second_high, self.highs[1]),
            *(label("in", "muted"), self.budget, self.log),
        )
        for choice in (self.first, self.second):
            controls.setStretchFactor(choice, 1)

        self.curve, self.heat = CurveChart(workspace.report), HeatChart(workspace.report)
        self._charts = QStackedWidget()
        for chart in (self.curve, self.heat):
            self._charts.addWidget(chart)
            chart.shape_chosen.connect(workspace.set_shapes)
            chart.reset_requested.connect(lambda: see_peak(workspace, {}))
        self.notice = Notice()
        self.laws = _law_table()
        self.laws_caption = ElidedLabel(role="muted", elide_end=True)
        self._progress = progress_bar("Planning")
        self._progress.setFixedWidth(100)
        heading = row(label("Growth laws", "heading"), self.laws_caption, self._progress, spacing=12)
        heading.setStretch(1, 1)
        lower = QWidget()
        lower.setLayout(column(self.notice, heading, self.laws, spacing=4))
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self._charts)
        splitter.addWidget(lower)
        splitter.setSizes([640, 360])
        self.arrange(controls, column(splitter))

        self.first.chosen.connect(lambda _: self._choose_dimension(0))
        self.second.chosen.connect(lambda _: self._choose_dimension(1))
        self.log.clicked.connect(self.invalidate)
        for field in self.highs:
            field.editingFinished.connect(self.invalidate)
        for signal in (workspace.inputs_changed, workspace.appended, self._budget.changed):
            signal.connect(self.invalidate)
        workspace.model_changed.connect(self._clear_highs)

    def refresh(self) -> None:
        if not can_vary(self):
            self.task.cancel()
            self.forget()
            return
        names = list(self.workspace.shapes)
        self.first.offer({name: name for name in names}, self.first.key)
        others = {name: name for name in names if name != self.first.key}
        self.second.offer({None: "no second dimension", **others}, self.second.key)
        self.second.setEnabled(bool(others))
        varied = (self.first.key,) if self.second.key is None else (self.first.key, self.second.key)
        for widget in (self._second_high, self.highs[1]):
            widget.setVisible(len(varied) == 2)
        highs = tuple(int(field.text()) if field.text() else None for field in self.highs[: len(varied)])
        asked = _Chart(Question.of(self.workspace, varied, self._budget.nbytes), highs, self.log.isChecked())
        if asked != self._asked:
            self._asked, self.stage = asked, None
            self._runs_task.cancel()
            self._show_runs(())
            self.show_message("Planning", f"Finding the range of {' and '.join(varied)}.", busy=True)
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
        sources = self.workspace.sources
        histories = [
            s.history for s in sources if s.model is question.model and s.optimize == question.optimize
        ]
        self._runs_task.start(
            lambda _: measured_runs(histories, question.held), self._show_runs, self.workspace.report
        )

    def _show_runs(self, runs: tuple[Measured, ...]) -> None:
        for chart in (self.curve, self.heat):
            chart.show_runs(runs, self.workspace.shapes)

    def _show_stage(self, stage: Stage) -> None:
        assert self._asked is not None
        self.stage, picture, question = stage, stage.picture, self._asked.question
        if isinstance(picture, scaling.Curve):
            self.curve.show_curve(picture, stage.fit, question.budget, log=self._asked.log)
            self._charts.setCurrentWidget(self.curve)
            axes, points = [picture.axis], list(picture.points)
        else:
            self.heat.show_grid(picture, question.budget)
            self._charts.setCurrentWidget(self.heat)
            axes, points = (
                [picture.columns, picture.rows],
                [point for point in picture.cells.values() if point],
            )
        for field, along in zip(self.highs, axes, strict=False):
            field.setPlaceholderText(str(along.values[-1]))
        caption = "   ".join(
            filter(None, [axes[0].dimension, question.conditions and f"({question.conditions})"])
        )
        (self.curve if len(axes) == 1 else self.heat).set_axis_title("bottom", caption)
        if any(point.partial for point in points):
            self.notice.say(
                "These plans are partial: they end where a node needs data. Runs may need more.", "warning"
            )
        else:
            self.notice.say(_changes_text(picture) if isinstance(picture, scaling.Curve) else "")
        self._progress.setValue(round(100 * stage.progress))
        self._progress.setVisible(stage.laws is None)
        self.laws.set_rows(stage.laws or ())
        self.laws_caption.setText(
            f"of the largest tensors at {dimensions_text(stage.laws_at)}" if stage.laws_at else ""
        )
        self.show_content()


def _changes_text(curve: scaling.Curve) -> str:
    if not curve.changes:
        return ""
    last, earlier = curve.changes[-1], len(curve.changes) - 1
    text = (
        f"From {curve.axis.dimension}={last.value} on, the largest tensor at the peak is {last.after.name}."
    )
    return text + (f" The chart marks {counted(earlier, 'earlier change')}." if earlier else "")


def _high_field(name: str) -> QLineEdit:
    field = QLineEdit(placeholderText="auto", accessibleName=name)
    field.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,15}"), field))
    field.setFixedWidth(field.fontMetrics().horizontalAdvance("000000") + 18)
    field.setToolTip(plain_tooltip(f"{name}. Left empty, the chart goes a little past the budget."))
    return field


def _law_table() -> Table:
    columns = [
        Column(
            "Tensor",
            lambda growth: growth.tensor.name,
            stretch=True,
            swatch=lambda growth: growth.tensor.kind,
        ),
        law_column(lambda growth: growth),
        bytes_column("Bytes", lambda growth: growth.tensor.nbytes),
        Column(
            "Alike",
            lambda growth: growth.count,
            numeric=True,
            tooltip="Tensors of the run with this shape and type, such as one in each layer.",
        ),
    ]
    table = Table("Growth laws", columns)
    table.sort_by(2, descending=True)
    return table
