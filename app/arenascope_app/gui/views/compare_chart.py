"""One figure of several histories, run by run: as groups of bars, or as lines where the runs are many."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter

from arenascope_app.analysis.comparison import letter
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.lineup_text import cell_of
from arenascope_app.analysis.wording import TITLES, figure_text, match_title
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.canvas import Numbers, Painted, Rectangles
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.legend import Hover, LegendEntry
from arenascope_app.gui.timeline.envelope import Envelope, bucket_edges

_MAX_BARS = 80
_MAX_BAR_WIDTH = 64


class CompareChart(Chart):
    def __init__(self, report: Callable[[Exception], object], y: str) -> None:
        super().__init__("Comparison", report, y=y)
        self.selected: int | None = None
        self._shown: tuple[Lineup, str] | None = None
        self._sides: tuple[Numbers, ...] = ()
        self._titles: list[str] = []  # of each group of bars; none where lines are drawn
        self._canvas = Painted(self, self._draw)
        self.plot.getAxis("bottom").rename = self._tick_text
        self.hover = self._describe

    def show_figure(self, lineup: Lineup, figure: str) -> None:
        comparison = lineup.comparison
        few = range(len(comparison) if len(comparison) * len(lineup.sides) <= _MAX_BARS else 0)
        self._titles = [match_title(comparison, match, set(lineup.shared)) for match in few]
        self.plot.getAxis("bottom").picture = None  # the same ticks may have other names now
        self._shown, self._sides = (lineup, figure), comparison.values(figure)
        self.title.setText(TITLES[figure] + (", ms" if figure.endswith("_ms") else ""))
        self.origin = "; ".join(f"{lineup.label(i)}: {side.whose}" for i, side in enumerate(lineup.sides))
        present = [side for side, values in enumerate(self._sides) if not np.isnan(values).all()]
        self.legend.set_entries([LegendEntry(letter(side), theme.series(side), "box") for side in present])
        top = max((np.nanmax(self._sides[side]) for side in present), default=0)
        self.plot.setRange(xRange=(-0.5, len(comparison) - 0.5), yRange=(0, 1.25 * (top or 1)), padding=0)
        self._canvas.redraw()

    def select(self, match: int | None) -> None:
        self.selected = match
        self._canvas.update()

    def match_at(self, x: float) -> int:
        return min(max(0, round(x)), len(self._sides[0]) - 1)

    def _tick_text(self, value: float) -> str:
        """The match's shapes where every match has room for its own, and else its number."""
        widest = max(map(self.fontMetrics().horizontalAdvance, self._titles), default=0)
        roomy = (widest + 8) * len(self._titles) <= self._canvas.area.width()
        return self._titles[round(value)] if roomy and 0 <= value < len(self._titles) else f"{value + 1:,.0f}"

    def _draw(self, painter: QPainter) -> None:
        if self._shown is None:
            return
        if self.selected is not None:
            left, right = self._canvas.to_x([self.selected - 0.5, self.selected + 0.5])
            painter.fillRect(
                QRectF(left, 0, max(2, right - left), self._canvas.area.height()), theme.color("link", 0.13)
            )
        for side, values in enumerate(self._sides):
            if self._titles:
                self._draw_bars(painter, side, self._shown[1])
            else:
                self._draw_line(painter, values, theme.series(side), thickness=2 if side else 4)

    def _draw_bars(self, painter: QPainter, side: int, figure: str) -> None:
        canvas, values, metrics = self._canvas, self._sides[side], painter.fontMetrics()
        width = min(_MAX_BAR_WIDTH, int(canvas.area.width() / len(values) * 0.8 / len(self._sides)))
        for match in np.flatnonzero(~np.isnan(values)).tolist():
            left = float(canvas.to_x(match)) + (side - len(self._sides) / 2) * (width + 1)
            top = min(float(canvas.to_y(values[match])), canvas.area.height() - 1)
            painter.fillRect(
                QRectF(left, top, width, canvas.area.height() - top), theme.color(theme.series(side))
            )
            if metrics.horizontalAdvance("0.00 MiB") <= width + 2:
                painter.setPen(theme.color("text"))
                place = QRectF(left - 20, top - metrics.height() - 1, width + 40, metrics.height())
                painter.drawText(place, Qt.AlignmentFlag.AlignCenter, figure_text(figure, values[match]))

    def _draw_line(self, painter: QPainter, values: Numbers, color: str, thickness: int) -> None:
        """A's line is the thicker, so that it still shows where another lies on it."""
        canvas = self._canvas
        edges = bucket_edges(0, len(values), len(values), int(canvas.area.width()))
        lows, highs = Envelope(lambda start, stop: values[start:stop]).over(edges)
        x, top, bottom, half = canvas.to_x(edges - 0.5), canvas.to_y(highs), canvas.to_y(lows), thickness // 2
        levels = (x[:-1], top, x[1:], bottom)
        risers = (x[1:-1], np.minimum(top[:-1], top[1:]), x[1:-1], np.maximum(top[:-1], top[1:]))
        for left, upper, right, lower in (levels, risers):
            known = ~np.isnan(upper)
            corners = (left - half, upper - half, right + half, lower + half)
            Rectangles(theme.color(color), *(corner[known] for corner in corners)).draw(painter)

    def _describe(self, x: float, _: float) -> Hover | None:
        if self._shown is None:
            return None
        (lineup, figure), match = self._shown, self.match_at(x)
        values = lineup.comparison.at(figure, match)
        rows = [
            (lineup.label(side), str(cell_of(lineup, figure, side, values)), theme.series(side))
            for side in range(len(values))
        ]
        return Hover(match_title(lineup.comparison, match), rows)
