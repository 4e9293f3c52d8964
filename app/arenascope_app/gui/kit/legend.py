"""The two things that name a chart's colours: its legend and the card that follows the pointer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.widgets import plain_tooltip

Mark = Literal["line", "dash", "box", "dot", "triangle", "cross"]
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_MARK_WIDTH = 18


@dataclass(frozen=True)
class LegendEntry:
    text: str
    color: str  # a theme colour
    mark: Mark = "line"
    tooltip: str = ""
    optional: bool = False  # a click switches it off and on


@dataclass(frozen=True)
class Hover:
    """A card's contents. Each row is a name, a value and a theme colour or None."""

    title: str
    rows: Sequence[tuple[str, str, str | None]] = ()
    note: str = ""


def draw_mark(painter: QPainter, centre: QPointF, mark: Mark, color_name: str) -> None:
    color = theme.color(color_name)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(centre)
    painter.setBrush(color)
    painter.setPen(QPen(color, 2) if mark in ("line", "dash", "cross") else Qt.PenStyle.NoPen)
    if mark == "line":
        painter.drawLine(-5, 0, 5, 0)
    elif mark == "dash":
        painter.drawLine(-5, 0, -3, 0)
        painter.drawLine(3, 0, 5, 0)
    elif mark == "cross":
        painter.drawLine(-3, -3, 3, 3)
        painter.drawLine(-3, 3, 3, -3)
    elif mark == "triangle":
        painter.drawPolygon([QPointF(0, -4.5), QPointF(4.5, 3.5), QPointF(-4.5, 3.5)])
    else:
        radius = 2 if mark == "box" else 4
        painter.drawRoundedRect(QRectF(-4, -4, 8, 8), radius, radius)
    painter.restore()


class Legend(QWidget):
    """Entries side by side, wrapping where the width is short."""

    toggled = Signal()  # `switched_off`

    def __init__(self) -> None:
        super().__init__()
        self.entries: Sequence[LegendEntry] = ()
        self.switched_off: set[str] = set()
        self._current = 0  # the entry that the keyboard is on
        policy = QSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def set_entries(self, entries: Sequence[LegendEntry]) -> None:
        if list(entries) != list(self.entries):
            self.entries = entries
            self.setAccessibleName("Legend: " + ", ".join(entry.text for entry in entries))
            optional = any(entry.optional for entry in entries)
            self.setFocusPolicy(Qt.FocusPolicy.TabFocus if optional else Qt.FocusPolicy.NoFocus)
            self.updateGeometry()
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(120, self.fontMetrics().height() + 2)

    def heightForWidth(self, width: int) -> int:
        return max((place.bottom() + 1 for place in self._places(width)), default=0)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            for entry, place in self._placed():
                if place.contains(event.pos()):
                    hint = "\n\nClick to show or hide it." if entry.optional else ""
                    text = plain_tooltip((entry.tooltip or entry.text) + hint)
                    QToolTip.showText(event.globalPos(), text, self, place)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for entry, place in self._placed():
            if place.contains(event.position().toPoint()):
                self.toggle(entry)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._current += 1 if event.key() == Qt.Key.Key_Right else -1
            self.update()
        elif event.key() == Qt.Key.Key_Space:
            self.toggle(self.entries[self._current % len(self.entries)])
        else:
            super().keyPressEvent(event)

    def toggle(self, entry: LegendEntry) -> None:
        if entry.optional:
            self.switched_off ^= {entry.text}
            self.update()
            self.toggled.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint(painter)
            if self.hasFocus() and self.entries:
                painter.setPen(theme.color("link"))
                painter.drawRect(self._placed()[self._current % len(self.entries)][1].adjusted(0, 0, -1, -1))

    def paint(self, painter: QPainter) -> None:
        painter.setFont(self.font())
        for entry, place in self._placed():
            off = entry.text in self.switched_off
            centre = QPointF(place.left() + 7, place.center().y() + 1)
            draw_mark(painter, centre, entry.mark, "border" if off else entry.color)
            area = place.adjusted(_MARK_WIDTH, 0, 0, 0)
            draw_elided(painter, area, _LEFT, entry.text, "disabled" if off else "muted")

    def _placed(self) -> list[tuple[LegendEntry, QRect]]:
        top = max(0, (self.height() - self.heightForWidth(self.width())) // 2)
        places = [place.translated(0, top) for place in self._places(self.width())]
        return list(zip(self.entries, places, strict=True))

    def _places(self, width: int) -> list[QRect]:
        metrics, places, x, y = self.fontMetrics(), [], 0, 0
        for entry in self.entries:
            entry_width = min(width, 280, _MARK_WIDTH + metrics.horizontalAdvance(entry.text) + 2)
            if x and x + entry_width > width:
                x, y = 0, y + metrics.height() + 2
            places.append(QRect(x, y, entry_width, metrics.height() + 2))
            x += entry_width + 10
        return places


class HoverCard(QWidget):
    """Floats over the whole window, so that a low chart does not clip it."""

    _PADDING, _MAX_WIDTH = 9, 400

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.content = Hover("")
        self.hide()

    def show_at(self, content: Hover, pointer: QPoint) -> None:
        """`pointer` is in the parent's coordinates."""
        self.content = content
        metrics = self.fontMetrics()
        widths = [QFontMetrics(self._bold()).horizontalAdvance(content.title) + 2]
        widths += [metrics.horizontalAdvance(name + value) + 40 for name, value, _ in content.rows]
        widths += [min(280, metrics.horizontalAdvance(content.note) + 2)]
        width = min(self._MAX_WIDTH, max(widths))
        height = (1 + len(content.rows)) * self._line_height() + self._note_height(width)
        self.resize(width + 2 * self._PADDING, height + 2 * self._PADDING - 2)
        parent = self.parentWidget()
        assert parent is not None
        fits_right = pointer.x() + 16 + self.width() < parent.width()
        x = pointer.x() + 16 if fits_right else pointer.x() - 16 - self.width()
        self.move(max(0, x), max(0, min(pointer.y() + 12, parent.height() - self.height() - 4)))
        self.show()
        self.raise_()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        line = QRect(self._PADDING, self._PADDING - 1, self.width() - 2 * self._PADDING, self._line_height())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.color("disabled", 0.7))
            painter.setBrush(theme.color("surface"))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            painter.setFont(self._bold())
            draw_elided(painter, line, _LEFT, self.content.title, "text")
            painter.setFont(self.font())
            for name, value, color in self.content.rows:
                line.translate(0, self._line_height())
                if color:
                    draw_mark(painter, QPointF(line.left() + 4, line.center().y() + 1), "box", color)
                indent = 14 if color else 0
                name_width = min(line.width() * 2 // 3, self.fontMetrics().horizontalAdvance(name) + 2)
                name_area = QRect(line.left() + indent, line.top(), name_width, line.height())
                draw_elided(painter, name_area, _LEFT, name, "muted")
                draw_elided(painter, line.adjusted(indent + name_width + 8, 0, 0, 0), _RIGHT, value, "text")
            painter.setPen(theme.color("muted"))
            note = QRect(line.left(), line.bottom() + 3, line.width(), self._note_height(line.width()))
            painter.drawText(note, Qt.TextFlag.TextWordWrap, self.content.note)

    def _bold(self) -> QFont:
        font = self.font()
        font.setWeight(QFont.Weight.DemiBold)
        return font

    def _line_height(self) -> int:
        return self.fontMetrics().height() + 3

    def _note_height(self, width: int) -> int:
        if not self.content.note:
            return 0
        bounds = self.fontMetrics().boundingRect(0, 0, width, 0, Qt.TextFlag.TextWordWrap, self.content.note)
        return min(bounds.height(), 8 * self.fontMetrics().lineSpacing()) + 3


def draw_elided(painter: QPainter, area: QRect, alignment: Qt.AlignmentFlag, text: str, color: str) -> None:
    painter.setPen(theme.color(color))
    shown = painter.fontMetrics().elidedText(
        text.replace("\n", " "), Qt.TextElideMode.ElideMiddle, area.width()
    )
    painter.drawText(area, alignment, shown)
