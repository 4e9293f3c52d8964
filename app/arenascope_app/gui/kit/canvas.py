"""Drawing many rectangles on a chart. As items of their own, 50,000 of them take seconds to paint."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.chart import Chart

Numbers = NDArray[np.float64]


class Canvas(pg.GraphicsObject):
    """Covers a chart's plot area and draws in pixels, so that edges stay sharp at any zoom."""

    def __init__(self, chart: Chart, *, layer: int = -50) -> None:
        super().__init__()
        self.box = chart.plot.getViewBox()
        self.area = QRectF(self.box.rect())
        self._font = chart.font
        self._prepared = False
        self.setParentItem(self.box)
        self.setZValue(layer)  # a chart's own items lie at -100
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self.box.sigResized.connect(self._resize)
        self.box.sigRangeChanged.connect(self.redraw)
        chart.theme_changed.connect(self.redraw)

    def prepare(self) -> None:
        """Work out what `draw` needs. It is kept until the range, the size or the data changes."""

    def draw(self, painter: QPainter) -> None:
        raise NotImplementedError

    def redraw(self, *_: object) -> None:
        self._prepared = False
        self.update()

    def to_x(self, values: ArrayLike, *, exact: bool = False) -> Numbers:
        """In whole pixels and at most just outside the area, unless `exact`."""
        low, high = self.box.viewRange()[0]
        return _pixels((np.asarray(values, np.float64) - low) / (high - low), self.area.width(), exact)

    def to_y(self, values: ArrayLike, *, exact: bool = False) -> Numbers:
        low, high = self.box.viewRange()[1]
        return _pixels((high - np.asarray(values, np.float64)) / (high - low), self.area.height(), exact)

    def boundingRect(self) -> QRectF:
        return self.area

    def paint(self, painter: QPainter, *_: Any) -> None:
        if not self._prepared:
            self.prepare()
            self._prepared = True
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setFont(self._font())
        self.draw(painter)

    def _resize(self) -> None:
        self.prepareGeometryChange()
        self.area = QRectF(self.box.rect())
        self.redraw()


def _pixels(fractions: Numbers, length: float, exact: bool) -> Numbers:
    return fractions * length if exact else np.clip(np.round(fractions * length), -2, int(length) + 2)


class Painted(Canvas):
    """A canvas that a function draws on."""

    def __init__(self, chart: Chart, draw: Callable[[QPainter], None]) -> None:
        super().__init__(chart)
        self._draw = draw

    def draw(self, painter: QPainter) -> None:
        self._draw(painter)


class Rectangles:
    """Rectangles of one colour, drawn in one call."""

    def __init__(self, color: QColor, left: Numbers, top: Numbers, right: Numbers, bottom: Numbers) -> None:
        self._color = color
        self._array = pg.Qt.internals.PrimitiveArray(QRectF, 4)
        self._array.resize(len(left))
        self._array.ndarray()[:] = np.column_stack([left, top, right - left, bottom - top])

    def draw(self, painter: QPainter) -> None:
        if len(self._array):
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(self._color)
            painter.drawRects(*self._array.drawargs())


class StepBars(Canvas):
    """A stacked bar for each step. Where steps share a pixel the tallest is drawn, so no spike is lost."""

    def __init__(self, chart: Chart) -> None:
        super().__init__(chart)
        self._colors: Sequence[str] = ()
        self._tops: Numbers = np.zeros((1, 0))
        self._layers: list[Rectangles] = []

    def set_data(self, layers: Numbers, colors: Sequence[str]) -> None:
        """`layers` has a row of values for each colour, the lowest first."""
        self._colors, self._tops = colors, np.vstack([np.zeros(layers.shape[1]), layers.cumsum(axis=0)])
        self.redraw()

    def prepare(self) -> None:
        low, high = self.box.viewRange()[0]
        steps = np.arange(max(0, int(low)), min(self._tops.shape[1], int(high) + 1))
        left = self.to_x(steps)
        order = np.lexsort((-self._tops[-1, steps], left))
        left, first = np.unique(left[order], return_index=True)
        steps = steps[order[first]]
        right = np.maximum(left + 1, self.to_x(steps + 1))
        right -= self.area.width() > 5 * (high - low)
        edges = self.to_y(self._tops[:, steps])
        self._layers = []
        for index, color in enumerate(self._colors):
            shown = edges[index + 1] < edges[index]
            corners = (left, edges[index + 1], right, edges[index])
            self._layers.append(Rectangles(theme.color(color), *(corner[shown] for corner in corners)))

    def draw(self, painter: QPainter) -> None:
        for layer in self._layers:
            layer.draw(painter)


def points_at(x: Numbers, y: Numbers) -> list[QPointF]:
    return [QPointF(*at) for at in zip(x.tolist(), y.tolist(), strict=True)]


def ink_on(color: QColor) -> QColor:
    """Dark or light text, whichever reads better on `color`."""
    luminance = 0.299 * color.redF() + 0.587 * color.greenF() + 0.114 * color.blueF()
    return theme.LIGHT.color("text" if luminance > 0.55 else "surface")


def draw_tag(painter: QPainter, area: QRectF, x: float, y: float, text: str, color: str) -> QRectF:
    """Text on a backing, beside the point and inside `area`. Returns where it went."""
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(area.width()) - 20)
    place = QRectF(x + 6, y - metrics.height() / 2, metrics.horizontalAdvance(text) + 6, metrics.height())
    if place.right() > area.right():
        place.moveLeft(max(area.left(), x - 6 - place.width()))
    place.moveTop(min(max(place.top(), area.top()), area.bottom() - place.height()))
    painter.fillRect(place, theme.color("surface", 0.85))
    painter.setPen(theme.color(color))
    painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)
    return place


def blend(start: QColor, end: QColor, share: float) -> QColor:
    """An opaque colour between two. Translucent rectangles would darken where they overlap."""
    channels = [(c.redF(), c.greenF(), c.blueF()) for c in (start, end)]
    red, green, blue = (low + (high - low) * share for low, high in zip(*channels, strict=True))
    return QColor.fromRgbF(red, green, blue)
