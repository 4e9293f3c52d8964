"""Paints series as steps. Every stroke is an upright rectangle, which is far cheaper than a wide pen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter

from arenascope import format_bytes
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.chart import pen
from arenascope_app.gui.kit.legend import draw_mark
from arenascope_app.gui.timeline.envelope import Floats, Rows
from arenascope_app.gui.timeline.series import SESSION_STARTS, Series

BAND_PIXELS = 16
_MARK_SPACING = 9  # pixels


@dataclass(frozen=True, eq=False)
class Trace:
    series: Series
    lows: Floats
    highs: Floats

    @cached_property
    def least(self) -> float:
        return float(np.fmin.reduce(self.lows))

    @cached_property
    def peak(self) -> float:
        """NaN where the series has no figure in sight."""
        return float(np.fmax.reduce(self.highs))


class Steps(pg.GraphicsObject):
    """Lies over a view box in its pixels. Row `n` spans `n - 0.5` to `n + 0.5`."""

    def __init__(self, box: Any) -> None:
        super().__init__()
        self._box = box
        self.edges: Rows = np.empty(0, np.intp)
        self.traces: list[Trace] = []
        self.above: Sequence[Trace] = ()
        """Off the scale: each is a line with its figure, in a band at the top."""
        self.selected_row: int | None = None
        self.setParentItem(box)
        box.sigResized.connect(self.prepareGeometryChange)

    def show_traces(self, edges: Rows, traces: list[Trace], above: Sequence[Trace] = ()) -> None:
        self.edges, self.traces, self.above = edges, traces, above
        self.update()

    def boundingRect(self) -> QRectF:
        return QRectF(self._box.rect())

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        x = self._x(self.edges)
        for trace in self.traces:
            if trace.series.fill:
                self._paint_area(painter, x, trace)
        if self.selected_row is not None:
            left, right = self._x(np.array([self.selected_row, self.selected_row + 1]))
            painter.fillRect(
                QRectF(left, 0, max(2, right - left), self._box.height()), theme.color("link", 0.13)
            )
        for trace in reversed(self.traces):  # the first series ends up on top
            if trace.series.look == "line":
                self._paint_line(painter, x, trace)
        for trace in self.traces:
            if trace.series.look == "dash":
                self._paint_dashes(painter, x, trace)
            elif trace.series.look == "mark":
                self._paint_marks(painter, x, trace)
        for index, trace in enumerate(sorted(self.above, key=lambda trace: -trace.peak)):
            self._paint_band(painter, QRectF(x[0], index * BAND_PIXELS, x[-1] - x[0], BAND_PIXELS), trace)

    def _paint_band(self, painter: QPainter, band: QRectF, trace: Trace) -> None:
        low, high = format_bytes(trace.least), format_bytes(trace.peak)
        text = f"{trace.series.title} {high if low == high else f'{low} to {high}'}, above the scale"
        painter.setFont(self.getViewWidget().font())
        place = QRectF(
            max(0, band.left()) + 14,
            band.top(),
            painter.fontMetrics().horizontalAdvance(text) + 12,
            band.height(),
        )
        painter.fillRect(
            QRectF(band.left(), band.center().y() - 1, band.width(), 2), theme.color(trace.series.color)
        )
        painter.fillRect(place, theme.color("surface"))
        painter.setPen(theme.color("muted"))
        painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)

    def _x(self, rows: Rows) -> Floats:
        low, high = self._box.viewRange()[0]
        return np.round((rows - 0.5 - low) * (self._box.width() / (high - low)))  # type: ignore[no-any-return]

    def _y(self, values: Floats) -> Floats:
        low, high = self._box.viewRange()[1]
        height = self._box.height()
        return np.clip(np.round((high - values) * (height / (high - low))), -8, height + 8)  # type: ignore[no-any-return]

    def _paint_area(self, painter: QPainter, x: Floats, trace: Trace) -> None:
        left, right, top, _ = _merge_level(x, self._y(trace.highs), self._y(trace.highs))
        floor = np.broadcast_to(self._y(np.zeros(1)), top.shape)
        painter.setBrush(theme.tint(trace.series.color, trace.series.fill))
        _draw_boxes(painter, left, top, right, floor)

    def _paint_line(self, painter: QPainter, x: Floats, trace: Trace) -> None:
        left, right, top, bottom = _merge_level(x, self._y(trace.highs), self._y(trace.lows))
        # A riser joins two neighbours only across the heights that neither of them covers.
        riser_top, riser_bottom = np.minimum(bottom[:-1], bottom[1:]), np.maximum(top[:-1], top[1:])
        rises, half = riser_top < riser_bottom, trace.series.width / 2
        boxes = [
            np.append(left, left[1:][rises]) - half,
            np.append(top, riser_top[rises]) - half,
            np.append(right, left[1:][rises]) + half,
            np.append(bottom, riser_bottom[rises]) + half,
        ]
        painter.setBrush(theme.color(trace.series.color))
        _draw_boxes(painter, *boxes)

    def _paint_dashes(self, painter: QPainter, x: Floats, trace: Trace) -> None:
        painter.setPen(pen(trace.series.color, 1, dashed=True))
        for left, right, y, _ in zip(*_merge_level(x, self._y(trace.lows), self._y(trace.lows)), strict=True):
            if not np.isnan(y):
                painter.drawLine(QPointF(left, y), QPointF(right, y))
        painter.setPen(Qt.PenStyle.NoPen)

    def _paint_marks(self, painter: QPainter, x: Floats, trace: Trace) -> None:
        marked = np.flatnonzero(~np.isnan(trace.highs))[::-1]  # of marks that would overlap, the last stays
        marked = marked[np.unique(x[marked] // _MARK_SPACING, return_index=True)[1]]
        for index, y in zip(marked.tolist(), self._y(trace.highs[marked]).tolist(), strict=True):
            if trace.series is not SESSION_STARTS:
                centre = QPointF((x[index] + x[index + 1]) / 2, y - 9)
                draw_mark(painter, centre, trace.series.mark, trace.series.color)
            elif self.edges[index]:
                painter.fillRect(QRectF(x[index], 0, 1, self._box.height()), theme.color(trace.series.color))


def _merge_level(x: Floats, top: Floats, bottom: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Joins neighbouring buckets of the same height, and gives left, right, top and bottom."""
    starts = np.flatnonzero(np.append(True, (top[1:] != top[:-1]) | (bottom[1:] != bottom[:-1])))
    return x[starts], x[np.append(starts[1:], len(top))], top[starts], bottom[starts]


def _draw_boxes(painter: QPainter, left: Floats, top: Floats, right: Floats, bottom: Floats) -> None:
    boxes = np.stack([left, top, right - left, bottom - top], axis=1)[~np.isnan(top)]
    if len(boxes):
        painter.drawRects([QRectF(*box) for box in boxes.tolist()])
