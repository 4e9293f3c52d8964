"""Planned memory against two dimensions."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
from PySide6.QtCore import QLineF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter

from arenascope import format_bytes
from arenascope_app.analysis.measured import Measured
from arenascope_app.analysis.scaling import Axis, Grid, Point
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Painted, blend, ink_on
from arenascope_app.gui.kit.chart import Chart, pen
from arenascope_app.gui.kit.legend import Hover, LegendEntry
from arenascope_app.gui.views.scaling_curve import MEASURED, describe_point, draw_runs
from arenascope_app.gui.views.wording import brief


class HeatChart(Chart):
    """Cell `i` of an axis spans `i - 0.5` to `i + 0.5`, whatever value it stands for."""

    shape_chosen = Signal(object)

    def __init__(self, report: Callable[[Exception], object]) -> None:
        super().__init__("Planned memory", report, y="count")
        self.view.setAccessibleName("Planned memory heat map")
        self.grid: Grid | None = None
        self.runs: Sequence[Measured] = ()
        self._budget = 0
        self._canvas = Painted(self, self._draw)
        self.plot.showGrid(x=False, y=False)
        self.hover = self._describe
        self.clicked.connect(self._choose)

    def show_grid(self, grid: Grid, budget: int) -> None:
        if self.grid is None or (grid.columns, grid.rows) != (self.grid.columns, self.grid.rows):
            for side, along in (("bottom", grid.columns), ("left", grid.rows)):
                self.set_axis_title(side, along.dimension)
                self.plot.getAxis(side).setTicks(
                    [[(at, brief(size)) for at, size in enumerate(along.values)]]
                )
            metrics = self.fontMetrics()
            self.plot.getAxis("left").setWidth(
                max(metrics.horizontalAdvance(brief(size)) for size in grid.rows.values)
                + metrics.height()
                + 20
            )
            x_range, y_range = ((-0.5, len(along.values) - 0.5) for along in (grid.columns, grid.rows))
            self.plot.setRange(xRange=x_range, yRange=y_range, padding=0)
        self.grid, self._budget = grid, budget
        self._update_legend()

    def show_runs(self, runs: Sequence[Measured], _: Mapping[str, int]) -> None:
        self.runs = runs
        self._update_legend()

    def _update_legend(self) -> None:
        entries = [
            LegendEntry("Fits", "arena", "box", "Weights plus arena. A deeper colour is more."),
            LegendEntry("Does not fit", "gaps", "box"),
            LegendEntry(f"Budget {format_bytes(self._budget)}", "limit"),
        ]
        self.legend.set_entries(entries + [MEASURED] * bool(self.runs))
        self._canvas.redraw()

    def _cell(self, column: int, row: int) -> Point | None:
        grid = self.grid
        if grid is None or not (0 <= column < len(grid.columns.values) and 0 <= row < len(grid.rows.values)):
            return None
        return grid.cells.get((grid.columns.values[column], grid.rows.values[row]))

    def _color(self, point: Point, least: int, most: int) -> QColor:
        over = point.total_bytes > self._budget
        low, high = (self._budget, most) if over else (least, min(most, self._budget))
        depth = math.log(max(1, point.total_bytes) / low) / math.log(high / low) if high > low else 0.0
        share = 0.18 + 0.4 * depth if over else 0.1 + 0.9 * max(0.0, depth)
        return blend(theme.color("surface"), theme.color("gaps" if over else "arena"), share)

    def _draw(self, painter: QPainter) -> None:
        if (grid := self.grid) is None:
            return
        columns, rows = len(grid.columns.values), len(grid.rows.values)
        x, y = self._canvas.to_x(np.arange(columns + 1) - 0.5), self._canvas.to_y(np.arange(rows + 1) - 0.5)
        totals = [max(1, point.total_bytes) for point in grid.points] or [1]
        border = []
        for column, row in product(range(columns), range(rows)):
            place = QRectF(
                x[column] + 1, y[row + 1] + 1, x[column + 1] - x[column] - 1, y[row] - y[row + 1] - 1
            )
            point = self._cell(column, row)
            if point is None:
                refused = (grid.columns.values[column], grid.rows.values[row]) in grid.cells
                painter.setPen(theme.color("disabled"))
                painter.drawText(place, Qt.AlignmentFlag.AlignCenter, "–" if refused else "")
                continue
            self._draw_cell(painter, place, point, self._color(point, min(totals), max(totals)))
            neighbours = (
                (self._cell(column + 1, row), QLineF(x[column + 1], y[row], x[column + 1], y[row + 1])),
                (self._cell(column, row + 1), QLineF(x[column], y[row + 1], x[column + 1], y[row + 1])),
            )
            fits = point.total_bytes <= self._budget
            border += [
                edge for other, edge in neighbours if other and (other.total_bytes <= self._budget) != fits
            ]
        painter.setPen(pen("limit", 3))
        for edge in border:
            painter.drawLine(edge)
        across, up = np.array(list(self._runs_by_cell()), np.intp).reshape(-1, 2).T
        draw_runs(painter, x[across + 1] - 5, y[up + 1] + 5, 3.5)

    def _runs_by_cell(self) -> dict[tuple[int, int], list[Measured]]:
        """A run marks the largest cell that it reaches, so one that fitted stays inside the budget."""
        assert self.grid is not None
        cells = defaultdict(list)
        for run in self.runs:
            column, row = _place(self.grid.columns, run), _place(self.grid.rows, run)
            if column is not None and row is not None:
                cells[column, row].append(run)
        return cells

    def _draw_cell(self, painter: QPainter, place: QRectF, point: Point, color: QColor) -> None:
        painter.fillRect(place, color)
        text = ("≥ " if point.partial else "") + format_bytes(point.total_bytes)
        metrics = painter.fontMetrics()
        if metrics.horizontalAdvance(text) + 2 <= place.width() and metrics.ascent() <= place.height():
            painter.setPen(ink_on(color) if point.total_bytes <= self._budget else theme.color("muted"))
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)

    def _describe(self, x: float, y: float) -> Hover | None:
        point = self._cell(round(x), round(y))
        if point is None or self.grid is None:
            return None
        varied = [self.grid.columns.dimension, self.grid.rows.dimension]
        return describe_point(point, varied, self._budget, self._runs_by_cell().get((round(x), round(y)), []))

    def _choose(self, x: float, y: float) -> None:
        if (point := self._cell(round(x), round(y))) is not None:
            self.shape_chosen.emit(point.dimensions)


def _place(along: Axis, run: Measured) -> int | None:
    size = run.dimensions.get(along.dimension, -1)
    return bisect_right(along.values, size) - 1 if along.values[0] <= size <= along.values[-1] else None
