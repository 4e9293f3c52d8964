"""The largest size at each value of a second dimension: a table, a chart and a token budget."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
from PySide6.QtCore import QPointF
from PySide6.QtGui import QPainter, QPolygonF
from PySide6.QtWidgets import QLineEdit

from arenascope import InputError
from arenascope_app.analysis import scaling
from arenascope_app.analysis.fitting import FitAnswer, FitTable, fit_table
from arenascope_app.analysis.other_card import fit_any_card
from arenascope_app.analysis.space import CONTEXT
from arenascope_app.gui.kit.canvas import Painted, points_at
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.legend import Hover, LegendEntry, draw_mark
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.widgets import column, label, plain_tooltip, progress_bar, row
from arenascope_app.gui.views.fit_page import Page
from arenascope_app.gui.views.question import Question
from arenascope_app.gui.views.wording import brief
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.runtime import stages_of
from arenascope_app.monitor.spec import parse_sweep

_ROWS = 6
_DEFAULT_HIGH = 1024
_CONTEXTS = tuple(1 << power for power in range(6, 16))


def _tables(question: Question, across: str, typed: str, cancel: Event) -> Iterator[FitTable]:
    space, budget = question.posed(cancel)
    if typed:
        _, values = parse_sweep(f"{across}={typed}")
    elif across == CONTEXT and stages_of(question.model):
        sizes = (size for size in _CONTEXTS if size > space.size("new") and space.takes(CONTEXT, size))
        values = tuple(sizes)[-_ROWS:] or (space.size(CONTEXT),)
    else:
        usual = replace(space, shapes=question.held)
        high = max(_DEFAULT_HIGH, 4 * space.size(across)) if space.size(across) > 8 else 32
        values = scaling.axis(usual, across, high, count=high.bit_length() + 1, doubling=True).values[-_ROWS:]
    return fit_table(space, budget, question.varied, across, values, fit_any_card)


class TablePage(Page):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.result: FitTable | None = None
        self.across = Choice("Second dimension", 9)
        self.values = QLineEdit(placeholderText="doubling")
        self.values.setAccessibleName("Values of the second dimension")
        self.values.setToolTip(plain_tooltip("Such as 128..512+128, 32..4096x2 or 100,200,500."))
        self.values.setAcceptDrops(False)
        self.values.setMaximumWidth(150)
        self._progress = progress_bar("Searching")
        self._progress.setFixedWidth(100)
        self.summary = label(wrap=True)
        self.table = Table("Largest size at each value", [], sortable=False)
        self.chart = _TableChart(workspace.report)
        both = row(self.table, self.chart, spacing=16)
        both.setStretch(0, 1)
        both.setStretch(1, 1)
        content = column(self.summary, both)
        content.setStretch(1, 1)
        self.arrange(row(label("At each"), self.across, self.values, None, self._progress), content)
        self.across.chosen.connect(self._start_over)
        self.values.editingFinished.connect(self.invalidate)
        self.table.row_activated.connect(
            lambda fit: workspace.next_run.set_shapes(fit.leading.dimensions if fit.leading else {})
        )
        workspace.next_run.model_changed.connect(self._start_over)

    def work(self, question: Question) -> None:
        names = [name for name in question.held if not (name == "prompt" and CONTEXT in question.varied)]
        if stages_of(question.model) and question.varied == ("batch",):
            names.insert(0, CONTEXT)
        self.across.offer({name: name for name in names}, self.across.key)
        asked = question, self.across.key, self.values.text().strip()
        if self.across.key is not None and self.is_new(*asked):
            self.result = None
            self.show_busy("Searching")
            self.task.stream(partial(_tables, *asked), self._show_table, self.show_error)

    def show_error(self, error: Exception) -> None:
        self._progress.hide()
        if isinstance(error, InputError):
            self.show_message("No table", str(error), icon="warning")
        else:
            super().show_error(error)

    def _start_over(self) -> None:
        self.values.clear()
        self.invalidate()

    def _show_table(self, table: FitTable) -> None:
        self.result, first = table, table.rows[0]
        self._progress.setValue(100 * len(table.rows) // len(table.values))
        self._progress.setVisible(not table.complete)
        tokens = table.token_text.replace(" x ", " × ") if table.complete else ""
        self.summary.setText(f"{first.origin.text}. {tokens}".strip())
        self.table.set_rows(table.rows, _columns(table))
        self.chart.show_table(table)
        self.show_content()


def _columns(table: FitTable) -> list[Column]:
    first, count = table.rows[0], "{:,}".format
    columns = [
        Column(table.across, lambda fit: fit.held[table.across], count, numeric=True),
        Column(
            " × ".join(first.varied),
            lambda fit: fit.leading and " × ".join(count(fit.leading.dimensions[n]) for n in fit.varied),
            numeric=True,
            tooltip="Every size up to this one fits.",
            full=lambda fit: f"{fit.caveat} {fit.reason}".strip(),
        ),
    ]
    if table.token_budget is not None:
        columns.append(Column("Tokens", table.tokens, count, numeric=True, tooltip="The two multiplied."))
    return [*columns, bytes_column("Total", lambda fit: fit.leading and fit.leading.total_bytes)]


class _TableChart(Chart):
    """On two logarithmic axes, where a fixed number of tokens is a straight line."""

    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__("Largest", report, y="count")
        self._table: FitTable | None = None
        self._rows: list[FitAnswer] = []
        self._places = np.zeros((0, 2))
        self._canvas = Painted(self, self._draw)
        self.hover = self._describe
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setLogMode(True)
            self.plot.getAxis(side).rename = lambda at: brief(round(10**at))

    def show_table(self, table: FitTable) -> None:
        self._table, self._rows = table, [fit for fit in table.rows if fit.leading]
        sizes = [(fit.held[table.across], fit.value(fit.leading) or 0) for fit in self._rows]
        self._places = np.log10(np.maximum(np.array(sizes, np.float64).reshape(-1, 2), 1))
        left, right = np.log10(np.maximum([float(table.values[0]), float(table.values[-1])], 1))
        heights = self._places[:, 1] if sizes else np.zeros(1)
        y_range = (heights.min() - 0.2, heights.max() + 0.2)
        self.plot.setRange(xRange=(left - 0.08, right + 0.08), yRange=y_range, padding=0)
        self.plot.getAxis("left").setWidth(self.left_axis_need())
        self.set_axis_title("bottom", table.across)
        entries = [LegendEntry(table.rows[0].dimension, "arena", "dot", table.rows[0].origin.text)]
        if table.token_budget is not None:
            entries.append(LegendEntry("Token budget", "limit", "dash"))
        self.legend.set_entries(entries)
        self._canvas.redraw()

    def _draw(self, painter: QPainter) -> None:
        if self._table is None or not self._rows:
            return

        def line(heights: np.ndarray) -> list[QPointF]:
            x, y = self._canvas.to_x(self._places[:, 0], exact=True), self._canvas.to_y(heights, exact=True)
            return points_at(x, y)

        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(pen("arena", 2))
        painter.drawPolyline(QPolygonF(points := line(self._places[:, 1])))
        if (tokens := self._table.token_budget) is not None:
            painter.setPen(pen("limit", 1, dashed=True))
            painter.drawPolyline(QPolygonF(line(np.log10(float(tokens)) - self._places[:, 0])))
        for point in points:
            draw_mark(painter, point, "dot", "arena")

    def _describe(self, x: float, _: float) -> Hover | None:
        if self._table is None or not self._rows:
            return None
        fit = self._rows[int(abs(self._places[:, 0] - x).argmin())]
        rows = [(name, f"{fit.leading.dimensions[name]:,}", "arena") for name in fit.varied if fit.leading]
        return Hover(f"{self._table.across}={fit.held[self._table.across]}", rows, fit.origin.text)
