"""A table cell with a quieter second line, for panels that are too narrow for more columns."""

from collections.abc import Callable

from PySide6.QtCore import QModelIndex, QObject, QPersistentModelIndex, QPointF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.legend import draw_elided, draw_mark

Lines = Callable[[int], tuple[str, str, str | None]]
"""A row's first line, its second line, and the theme colour of its mark or None."""


class TwoLines(QStyledItemDelegate):
    def __init__(self, parent: QObject, lines: Lines) -> None:
        super().__init__(parent)
        self._lines = lines

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        first, second, mark = self._lines(index.row())
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, theme.color("selection"))
        line = option.rect.adjusted(22 if mark else 8, 3, 0, 0)
        line.setHeight(option.fontMetrics.height())
        if mark:
            draw_mark(painter, QPointF(line.left() - 10, line.center().y() + 1), "box", mark)
        painter.save()
        draw_elided(painter, line, Qt.AlignmentFlag.AlignLeft, first, "text")
        draw_elided(painter, line.translated(0, line.height()), Qt.AlignmentFlag.AlignLeft, second, "muted")
        painter.restore()
