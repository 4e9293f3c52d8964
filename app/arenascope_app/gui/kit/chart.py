"""A themed plot with a title, a legend, a hover card, and saving as PNG or SVG."""

import html
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QEvent, QMargins, QMetaMethod, QObject, QPoint, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QHideEvent, QImage, QImageWriter, QMouseEvent, QPainter, QPen
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QWidget

from arenascope_app.gui.kit import dialogs, theme
from arenascope_app.gui.kit.axes import BytesAxis, CountAxis, NumberAxis
from arenascope_app.gui.kit.legend import Hover, HoverCard, Legend
from arenascope_app.gui.kit.widgets import column, icon_button, label, row
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.failures import FileError

_AXES = {"bytes": BytesAxis, "count": CountAxis, "number": NumberAxis}
_SAVED_MARGIN = 12


def pen(color: str, width: float = 2, *, dashed: bool = False, alpha: float = 1.0) -> QPen:
    """In a theme colour. A pen wider than 1 costs 25 times as much where it is antialiased."""
    result = QPen(theme.color(color, alpha), width, Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
    result.setCosmetic(True)
    result.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
    return result


class Chart(QWidget):
    """Draw on it with a `Canvas`. `plot`, a pyqtgraph PlotItem, keeps the range that it is given.

    `x` and `y` choose the axes: `bytes`, `count` or `number`. `report` is told when saving fails.
    """

    theme_changed = Signal()
    clicked = Signal(float, float)  # in data coordinates
    double_clicked = Signal()  # after `clicked`; where nobody listens, it asks for a reset instead
    reset_requested = Signal()  # a double click or the button: show everything again

    def __init__(
        self, title: str, report: Callable[[Exception], object], *, x: str = "count", y: str = "bytes"
    ) -> None:
        super().__init__()
        self._report = report
        self._theme = theme.current()
        self._card: HoverCard | None = None
        self.hover: Callable[[float, float], Hover | None] = lambda x, y: None
        """Set this to say what the card shows for a point in data coordinates."""
        self.origin = ""
        """Whose figures these are. A saved picture says so, as it leaves the words around it behind."""

        self.view = pg.PlotWidget(axisItems={"bottom": _AXES[x]("bottom"), "left": _AXES[y]("left")})
        self.view.setAccessibleName(f"{title} chart")
        self.view.setAcceptDrops(False)  # or it would swallow files dropped on the window
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.setMinimumHeight(56)
        self.view.viewport().installEventFilter(self)
        self.view.scene().sigMouseClicked.connect(self._click)
        self.plot = self.view.getPlotItem()
        self.plot.setMenuEnabled(False)
        self.plot.hideButtons()
        self.plot.setMouseEnabled(x=False, y=False)
        self.plot.disableAutoRange()
        self.plot.showGrid(x=False, y=True, alpha=1.0)
        self.plot.layout.setContentsMargins(0, 8, 18, 0)
        self.plot.getAxis("left").setWidth(self.fontMetrics().horizontalAdvance("1,000 MiB") + 8)
        for side in ("left", "bottom"):
            self.plot.getAxis(side).setZValue(-1000)  # the grid goes under the data

        self.title = label(title, "heading")
        self.legend = Legend()
        self.reset_button = icon_button("fit", "Show everything", self.reset_requested.emit)
        self.reset_button.hide()
        self._save_button = icon_button("image", "Save as PNG or SVG", self.ask_save)
        self.header = row(self.title, self.legend, self.reset_button, self._save_button, spacing=12)
        self.setLayout(column(self.header, self.view, spacing=0))
        self._apply_theme()

    def set_axis_title(self, side: str, text: str) -> None:
        axis, room = self.plot.getAxis(side), max(400, self.width() - 120)
        shown = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room)
        axis.setLabel(html.escape(shown))  # pyqtgraph shows it as HTML
        axis.resizeEvent()  # or a new title stays where the old one began

    def left_axis_need(self) -> int:
        """The width that the left axis needs at this range. pyqtgraph drops a label that is wider."""
        axis, texts = self.plot.getAxis("left"), ["1,000 MiB"]
        for step, values in axis.tickValues(*self.plot.viewRange()[1], self.view.height()):
            texts += axis.tickStrings(values, 1, step)
        return max(map(self.fontMetrics().horizontalAdvance, texts)) + 8

    def ask_save(self) -> None:
        name = "-".join(self.title.text().lower().replace("/", " ").split())
        path = dialogs.ask_save(self, "Save chart", name, "PNG image (*.png);;SVG drawing (*.svg)")
        if path is not None:
            try:
                self.save(path)
            except FileError as error:
                self._report(error)

    def save(self, path: Path) -> None:
        """As SVG if the name ends so, else as PNG. Raises FileError, and then an old file is whole."""
        buffer, size = QBuffer(), self._saved_area().size()
        if path.suffix.lower() == ".svg":
            drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)  # the default version cannot clip
            drawing.setOutputDevice(buffer)
            drawing.setResolution(self.logicalDpiX())
            drawing.setSize(size)
            drawing.setViewBox(QRect(QPoint(), size))
            drawing.setTitle(self.title.text())
            self._paint_on(drawing)
        else:
            image = QImage(size * 2, QImage.Format.Format_RGB32)
            image.setDevicePixelRatio(2)
            self._paint_on(image)
            QImageWriter(buffer, b"png").write(image)
        with atomic_write(path) as file:
            file.write(buffer.data().data())

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if self._theme is not theme.current():
            self._theme = theme.current()
            self._apply_theme()
            self.theme_changed.emit()

    def hideEvent(self, event: QHideEvent) -> None:
        self._hide_card()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseMove:
            self._show_card(event.position().toPoint())
        elif event.type() in (QEvent.Type.Leave, QEvent.Type.Wheel):
            self._hide_card()
        return False

    def _apply_theme(self) -> None:
        self.view.setBackground(theme.color("surface"))
        for side in ("left", "bottom"):
            axis = self.plot.getAxis(side)
            axis.setPen(pen("border", 1, alpha=side == "bottom"))
            axis.setTickPen(pen("grid", 1))
            axis.setTextPen(pen("muted", 1))

    def _saved_area(self) -> QRect:
        caption = self.fontMetrics().height() if self.origin else 0
        return self.rect().marginsAdded(QMargins(0, 0, 0, caption) + _SAVED_MARGIN)

    def _paint_on(self, device: QImage | QSvgGenerator) -> None:
        """Paints part by part: QWidget.render would put one bitmap into an SVG."""
        with QPainter(device) as painter:
            painter.translate(_SAVED_MARGIN, _SAVED_MARGIN)
            painter.fillRect(self._saved_area(), theme.color("surface"))
            painter.setPen(theme.color("muted"))
            painter.setFont(self.font())
            origin = self.fontMetrics().elidedText(self.origin, Qt.TextElideMode.ElideMiddle, self.width())
            painter.drawText(0, self.height() + self.fontMetrics().ascent(), origin)
            painter.setPen(theme.color("text"))
            painter.setFont(self.title.font())
            painter.drawText(self.title.geometry(), self.title.alignment(), self.title.text())
            self.view.scene().render(
                painter, self.view.geometry(), self.view.mapToScene(self.view.rect()).boundingRect()
            )
            painter.translate(self.legend.pos())
            self.legend.paint(painter)

    def _data_point(self, scene_position: QPointF) -> QPointF | None:
        box = self.plot.getViewBox()
        return (
            box.mapSceneToView(scene_position) if box.sceneBoundingRect().contains(scene_position) else None
        )

    def _click(self, event: Any) -> None:
        point = self._data_point(event.scenePos())
        if event.double():
            listened_to = self.isSignalConnected(QMetaMethod.fromSignal(self.double_clicked))
            (self.double_clicked if listened_to else self.reset_requested).emit()
        elif point is not None and event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(point.x(), point.y())

    def _show_card(self, position: QPoint) -> None:
        point = self._data_point(self.view.mapToScene(position))
        content = None if point is None else self.hover(point.x(), point.y())
        if content is None:
            self._hide_card()
            return
        if self._card is None:
            self._card = HoverCard(self.window())
        self._card.show_at(content, self.view.mapTo(self.window(), position))

    def _hide_card(self) -> None:
        if self._card is not None:
            self._card.hide()
