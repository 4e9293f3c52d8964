"""A table over any sequence of rows. It sorts, copies, and shows cells and tooltips as plain text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QMenu, QStyleOptionHeader, QTableView

from arenascope import format_bytes
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.two_lines import TwoLines
from arenascope_app.gui.kit.widgets import plain_tooltip
from arenascope_app.monitor.cells import guard

_Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()
_ROWS_MEASURED = 40
_ARROW_WIDTH = 14
_MIN_STRETCH_WIDTH = 90
_MAX_COPIED_ROWS = 100_000  # a few seconds' work


@dataclass(frozen=True)
class Column:
    """`value` gives what is sorted and copied, and `text` turns it into what is shown. None is a dash."""

    title: str
    value: Callable[[Any], Any]
    text: Callable[[Any], str] = str
    numeric: bool = False  # right-aligned
    stretch: bool = False  # shares the width that the other columns leave
    tooltip: str = ""  # of the header
    swatch: Callable[[Any], str | None] | None = None  # row -> theme colour of a mark before the text
    tint: Callable[[Any], str | None] | None = None  # row -> theme colour of the text
    detail: Callable[[Any], str] | None = None  # row -> a second line; for the first column only
    full: Callable[[Any], str] | None = None  # row -> its tooltip and copy, where the text shown is short
    row_text: Callable[[Any], str] | None = None  # in place of `text`, where the value alone does not give it

    def shown(self, row: Any) -> str:
        value = self.value(row)
        return "–" if value is None else self.row_text(row) if self.row_text else self.text(value)


def bytes_column(title: str, value: Callable[[Any], int | None], tooltip: str = "") -> Column:
    """Shown in binary units; sorted, copied and hinted in whole bytes."""
    return Column(title, value, format_bytes, numeric=True, tooltip=tooltip)


class _Rows(QAbstractTableModel):
    def __init__(self, parent: QTableView, columns: Sequence[Column]) -> None:
        super().__init__(parent)
        self.columns = columns
        self.rows: Sequence[Any] = ()
        self.count = 0  # apart from len(rows), which may grow before the view is told

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else self.count

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        column = self.columns[section]
        if role == _Role.DisplayRole:
            return column.title
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        return plain_tooltip(column.tooltip) if role == _Role.ToolTipRole else None

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        column = self.columns[index.column()]
        if role == _Role.DisplayRole:
            return column.shown(self.rows[index.row()]).replace("\n", " ")
        if role == _Role.TextAlignmentRole:
            return _alignment(column)
        if role == _Role.ToolTipRole:
            row = self.rows[index.row()]
            exact = column.text is format_bytes and column.value(row) is not None
            text = f"{column.value(row):,} bytes" if exact else (column.full or column.shown)(row)
            return plain_tooltip(f"{text}\n{column.detail(row)}" if column.detail else text)
        if role == _Role.DecorationRole and column.swatch:
            name = column.swatch(self.rows[index.row()])
            return theme.color(name) if name else None
        if role == _Role.ForegroundRole and column.tint:
            name = column.tint(self.rows[index.row()])
            return theme.color(name) if name else None
        return None


def _alignment(column: Column) -> Qt.AlignmentFlag:
    side = Qt.AlignmentFlag.AlignRight if column.numeric else Qt.AlignmentFlag.AlignLeft
    return side | Qt.AlignmentFlag.AlignVCenter


class _Header(QHeaderView):
    """Puts the sort arrow in the title. A style sheet's own arrow cuts into a title on the right."""

    def initStyleOptionForIndex(self, option: QStyleOptionHeader, section: int) -> None:
        super().initStyleOptionForIndex(option, section)
        if section == self.sortIndicatorSection():
            option.text += " ↓" if self.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder else " ↑"


class Table(QTableView):
    """Rows are any objects. `row_selected` carries the row that the user moved to."""

    row_selected = Signal(object)
    row_activated = Signal(object)  # double click or Enter

    def __init__(self, name: str, columns: Sequence[Column], *, sortable: bool = True) -> None:
        super().__init__()
        self._model = _Rows(self, columns)
        self._given: Sequence[Any] = ()
        self._widths: Sequence[int] = ()
        self._selecting = False
        self.setHorizontalHeader(_Header(Qt.Orientation.Horizontal, self))
        self.setModel(self._model)
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setIconSize(QSize(9, 9))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        if columns and columns[0].detail:
            self.verticalHeader().setDefaultSectionSize(2 * self.fontMetrics().height() + 6)
            self.setItemDelegateForColumn(0, TwoLines(self, self._two_lines))
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        # With the table's own, each paint would ask whether every one of a million rows is selected.
        header.setSelectionModel(QItemSelectionModel(self._model, header))
        header.setSectionsClickable(sortable)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(self._sort)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.customContextMenuRequested.connect(self._show_menu)
        self.selectionModel().currentRowChanged.connect(self._announce_selection)
        self.activated.connect(self._announce_activation)

    @property
    def rows(self) -> Sequence[Any]:
        """In the order shown."""
        return self._model.rows

    def set_rows(self, rows: Sequence[Any], columns: Sequence[Column] | None = None) -> None:
        """An unsorted table keeps `rows` itself and reads only those on screen."""
        self._given = rows
        self._model.beginResetModel()
        self._model.columns = columns or self._model.columns
        header = self.horizontalHeader()
        if 0 <= header.sortIndicatorSection() < len(self._model.columns):
            value = self._model.columns[header.sortIndicatorSection()].value
            descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
            known = sorted((row for row in rows if value(row) is not None), key=value, reverse=descending)
            rows = known + [row for row in rows if value(row) is None]
        self._model.rows, self._model.count = rows, len(rows)
        self._model.endResetModel()
        self.fit_columns()

    def rows_appended(self) -> None:
        """Shows what was appended to an unsorted table's sequence since the last call."""
        count = len(self._model.rows)
        if added := range(self._model.count, count):
            self._model.beginInsertRows(_ROOT, self._model.count, count - 1)
            self._model.count = count
            self._model.endInsertRows()
            measured = self._measure(added[-_ROWS_MEASURED // 8 :])
            widths = [max(pair) for pair in zip(self._widths, measured, strict=True)]
            if widths != self._widths:
                self._widths = widths
                self._share_width()

    def sort_by(self, column: int, *, descending: bool = False) -> None:
        order = Qt.SortOrder.DescendingOrder if descending else Qt.SortOrder.AscendingOrder
        self.horizontalHeader().setSortIndicator(column, order)

    def select_index(self, index: int | None) -> None:
        """Selects and reveals the row at `index` of `rows`, without emitting `row_selected`."""
        self._selecting = True
        if index is None:
            self.selectionModel().clear()
        elif index != self.currentIndex().row():
            self.setCurrentIndex(self._model.index(index, max(0, self.columnAt(0))))
        self._selecting = False

    def fit_columns(self) -> None:
        """Sizes columns from the first and last rows, since measuring all would stall a long table."""
        count, half = self._model.count, _ROWS_MEASURED // 2
        self._widths = self._measure({*range(min(count, half)), *range(max(0, count - half), count)})
        self._share_width()

    def copy_selection(self) -> None:
        """Puts the selected rows, or all if none is, on the clipboard as tab-separated text."""
        selection = self.selectionModel().selection()
        spans = sorted((span.top(), span.bottom() + 1) for span in map(selection.at, range(selection.size())))
        ranges = [range(start, stop) for start, stop in spans or [(0, self._model.count)]]
        columns = self._model.columns
        lines = ["\t".join(column.title for column in columns)]
        for index in islice(chain(*ranges), _MAX_COPIED_ROWS):
            row = self._model.rows[index]
            lines.append("\t".join(_copied(column, row) for column in columns))
        if (left_out := sum(map(len, ranges)) - _MAX_COPIED_ROWS) > 0:
            lines.append(f"{left_out:,} more rows were not copied.")
        QGuiApplication.clipboard().setText("\n".join(lines) + "\n")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_selection()
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _measure(self, indices: Iterable[int]) -> list[int]:
        sample = [self._model.rows[index] for index in indices]
        width_of = self.fontMetrics().horizontalAdvance
        arrow = _ARROW_WIDTH if self.horizontalHeader().sectionsClickable() else 0
        widths = []
        for column in self._model.columns:
            cells = (min(360, width_of(text)) for text in set(map(column.shown, sample)))
            widths.append(max([width_of(column.title) + arrow, *cells]) + (36 if column.swatch else 20))
        return widths

    def _share_width(self) -> None:
        widths = list(self._widths)
        if not widths:
            return
        flexible = [index for index, column in enumerate(self._model.columns) if column.stretch]
        spare = self.viewport().width() - sum(widths)
        if not flexible:
            flexible, spare = list(range(len(widths))), max(0, spare)
        total = sum(widths[index] for index in flexible)
        for index in flexible:
            floor = min(widths[index], _MIN_STRETCH_WIDTH)
            widths[index] = max(floor, widths[index] + spare * widths[index] // total)
        for index, width in enumerate(widths):
            self.setColumnWidth(index, width)

    def _two_lines(self, index: int) -> tuple[str, str, str | None]:
        column, row = self._model.columns[0], self._model.rows[index]
        assert column.detail is not None
        return column.shown(row), column.detail(row), column.swatch(row) if column.swatch else None

    def _sort(self) -> None:
        self.set_rows(self._given)

    def _announce_selection(self, current: QModelIndex) -> None:
        if current.isValid() and not self._selecting:
            self.row_selected.emit(self._model.rows[current.row()])

    def _announce_activation(self, index: QModelIndex) -> None:
        self.row_activated.emit(self._model.rows[index.row()])

    def _show_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("&Copy", QKeySequence(QKeySequence.StandardKey.Copy), self.copy_selection)
        menu.addAction("Select &all", QKeySequence(QKeySequence.StandardKey.SelectAll), self.selectAll)
        menu.popup(self.viewport().mapToGlobal(position))


def _copied(column: Column, row: Any) -> str:
    value = column.value(row)
    if value is None:
        return ""
    if column.numeric and isinstance(value, int | float):
        return str(value)
    text = (column.full or column.shown)(row) + (f" ({column.detail(row)})" if column.detail else "")
    return guard(" ".join(text.split()))
