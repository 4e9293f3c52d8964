"""One figure of two histories, run by run: as pairs of bars, or as two lines where the runs are many."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter

from arenascope_app.analysis.comparison import Comparison
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.legend import Hover, LegendEntry
from arenascope_app.gui.timeline.envelope import Envelope, bucket_edges
from arenascope_app.gui.views.canvas import Numbers, Painted, Rectangles
from arenascope_app.gui.views.compare_figures import Digest, Figure, change_text, pair_title

A_COLOR = "gaps"
MAX_BAR_PAIRS = 40
_MAX_BAR_WIDTH = 64


class CompareChart(Chart):
    def __init__(self, report: Callable[[Exception], object], y: str) -> None:
        super().__init__("Comparison", report, y=y)
        self.selected: int | None = None
        self._shown: tuple[Comparison, Figure] | None = None
        self._sides: tuple[Numbers, ...] = ()
        self._titles: list[str] = []
        self._canvas = Painted(self, self._draw)
        self.plot.setMouseEnabled(x=False, y=False)
        self.plot.disableAutoRange()
        self.plot.getAxis("bottom").rename = self._tick_text
        self.hover = self._describe

    def show_figure(self, digest: Digest, figure: Figure) -> None:
        comparison, names = digest.comparison, digest.names
        few = range(len(comparison) if len(comparison) <= MAX_BAR_PAIRS else 0)
        self._titles = [pair_title(comparison, pair, set(digest.shared)) for pair in few]
        self.plot.getAxis("bottom").picture = None  # the same ticks may have other names now
        self._shown, self._sides = (comparison, figure), comparison.values(figure.key)
        self.title.setText(figure.title + (", ms" if figure.key.endswith("_ms") else ""))
        present = [not np.isnan(side).all() for side in self._sides]
        self.legend.set_entries(
            [
                LegendEntry(f"{side}: {name}{'' if has else ' (no such figure)'}", color, "box")
                for side, name, color, has in zip("AB", names, (A_COLOR, figure.color), present, strict=True)
            ]
        )
        top = max((np.nanmax(side) for side, has in zip(self._sides, present, strict=True) if has), default=0)
        self.plot.setRange(xRange=(-0.5, len(comparison) - 0.5), yRange=(0, 1.18 * (top or 1)), padding=0)
        self._canvas.redraw()

    def select(self, pair: int | None) -> None:
        self.selected = pair
        self._canvas.update()

    def pair_at(self, x: float) -> int:
        return min(max(0, round(x)), len(self._sides[0]) - 1)

    def _tick_text(self, value: float) -> str:
        """The pair's shapes where every pair has room for its own, and else its number."""
        widest = max(map(self.fontMetrics().horizontalAdvance, self._titles), default=0)
        roomy = (widest + 8) * len(self._titles) <= self._canvas.area.width()
        return self._titles[round(value)] if roomy and 0 <= value < len(self._titles) else f"{value + 1:,.0f}"

    def _draw(self, painter: QPainter) -> None:
        if self._shown is None:
            return
        comparison, figure = self._shown
        if self.selected is not None:
            left, right = self._canvas.to_x([self.selected - 0.5, self.selected + 0.5])
            painter.fillRect(
                QRectF(left, 0, max(2, right - left), self._canvas.area.height()), theme.color("link", 0.13)
            )
        for index, color in enumerate((A_COLOR, figure.color)):
            if len(comparison) <= MAX_BAR_PAIRS:
                self._draw_bars(painter, index, color, figure)
            else:
                self._draw_line(painter, self._sides[index], color, thickness=4 - 2 * index)

    def _draw_bars(self, painter: QPainter, side: int, color: str, figure: Figure) -> None:
        canvas, values, metrics = self._canvas, self._sides[side], painter.fontMetrics()
        width = min(_MAX_BAR_WIDTH, int(canvas.area.width() / len(values) * 0.4))
        for pair in np.flatnonzero(~np.isnan(values)).tolist():
            left = float(canvas.to_x(pair)) + (1 if side else -width - 1)
            top = min(float(canvas.to_y(values[pair])), canvas.area.height() - 1)
            painter.fillRect(QRectF(left, top, width, canvas.area.height() - top), theme.color(color))
            if metrics.horizontalAdvance("0.00 MiB") <= width + 2:
                painter.setPen(theme.color("text" if side else "muted"))
                place = QRectF(left - 20, top - metrics.height() - 1, width + 40, metrics.height())
                painter.drawText(place, Qt.AlignmentFlag.AlignCenter, figure.text(values[pair]))

    def _draw_line(self, painter: QPainter, values: Numbers, color: str, thickness: int) -> None:
        """A's line is the thicker, so that it still shows where B's lies on it."""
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
        (comparison, figure), pair = self._shown, self.pair_at(x)
        difference = comparison.difference(figure.key, pair)
        rows = [
            ("A", figure.text(difference.a), A_COLOR),
            ("B", figure.text(difference.b), figure.color),
            ("Change", change_text(difference, figure), None),
        ]
        return Hover(pair_title(comparison, pair), rows)
