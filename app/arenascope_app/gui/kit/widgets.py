"""Small widgets. Names come from users' files, so every label here shows plain text and never markup."""

import html
from collections.abc import Callable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from arenascope_app.gui.kit import theme

STRETCH = None
"""In `row` and `column`: space that takes up the slack."""


def plain_tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML. This one is, with `text` escaped, so it shows as given."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def plain_caption(text: str) -> str:
    """Text for a button, tab or menu entry, where a single & would mark a shortcut."""
    return text.replace("&", "&&")


def set_tone(widget: QWidget, tone: str) -> None:
    """Colours a label, card or field as `good`, `warning` or `danger`; an empty tone is the normal look."""
    if (widget.property("tone") or "") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """`role` is `muted`, `caption`, `strong`, `heading`, `title`, `figure`, `hero`, `badge` or empty."""
    result = QLabel(text)
    result.setTextFormat(Qt.TextFormat.PlainText)
    result.setProperty("role", role)
    if wrap:
        result.setWordWrap(True)
        result.setMinimumWidth(40)  # or one long name would widen the whole window
        result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return result


class ElidedLabel(QLabel):
    """One line that drops its middle when space is short, and then has the whole text as its tooltip."""

    def __init__(self, text: str = "", role: str = "", *, elide_end: bool = False) -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self._mode = Qt.TextElideMode.ElideRight if elide_end else Qt.TextElideMode.ElideMiddle
        self._explanation = ""

    def explain(self, text: str) -> None:
        """Adds `text` to the tooltip."""
        self._explanation = text

    def sizeHint(self) -> QSize:
        return QSize(self.fontMetrics().horizontalAdvance(self._line()) + 2, self.fontMetrics().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(min(24, self.sizeHint().width()), self.fontMetrics().height())

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ToolTip:
            whole = self.text() if self._shown() != self.text() else ""
            self.setToolTip(plain_tooltip(f"{whole}\n\n{self._explanation}".strip()))
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), self._shown())

    def _line(self) -> str:
        return self.text().replace("\n", " ")

    def _shown(self) -> str:
        return self.fontMetrics().elidedText(self._line(), self._mode, self.contentsRect().width())


class Glyph(QWidget):
    """An icon that follows the theme."""

    def __init__(self, name: str, tint: str = "muted", size: int = 16) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self._name, self._tint = name, tint

    def show_glyph(self, name: str, tint: str) -> None:
        self._name, self._tint = name, tint
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            theme.icon(self._name, self._tint).paint(painter, self.rect())


def button(text: str, on_click: Callable[[], object], role: str = "", *, icon: str = "") -> QPushButton:
    """`role` is `primary`, `link` or empty."""
    result = QPushButton(plain_caption(text))
    result.setProperty("role", role)
    result.setAutoDefault(False)
    if icon:
        result.setIcon(theme.icon(icon, "#ffffff" if role == "primary" else None, gap=True))
        result.setIconSize(QSize(20, 16))
    if role == "link":
        result.setCursor(Qt.CursorShape.PointingHandCursor)
    result.clicked.connect(lambda: on_click())
    return result


def menu_button(text: str, menu: QMenu, role: str = "") -> QPushButton:
    """Opens `menu` below itself."""
    result = button(text, lambda: menu.popup(result.mapToGlobal(result.rect().bottomLeft())), role)
    return result


def icon_button(icon: str, name: str, on_click: Callable[[], object]) -> QToolButton:
    result = QToolButton()
    result.setIcon(theme.icon(icon))
    result.setAccessibleName(name)
    result.setToolTip(plain_tooltip(name))
    result.clicked.connect(lambda: on_click())
    return result


def frame(layout: QLayout, role: str = "card") -> QFrame:
    """A `card` has a border and stands on the window; a `well` is a tinted area inside a card."""
    result = QFrame()
    result.setProperty("role", role)
    result.setLayout(layout)
    return result


def holder(layout: QLayout) -> QWidget:
    """For where Qt wants a widget and a layout is all there is."""
    result = QWidget()
    result.setLayout(layout)
    return result


def progress_bar(name: str) -> QProgressBar:
    bar = QProgressBar()
    bar.setTextVisible(False)
    bar.setAccessibleName(name)
    return bar


def busy_bar() -> QProgressBar:
    """For work of unknown length."""
    bar = progress_bar("Working")
    bar.setRange(0, 0)
    bar.setFixedWidth(140)
    return bar


Margins = int | tuple[int, int, int, int]


def row(*items: QWidget | QLayout | None, spacing: int = 6, margins: Margins = 0) -> QBoxLayout:
    return _fill(QHBoxLayout(), items, spacing, margins)


def column(*items: QWidget | QLayout | None, spacing: int = 6, margins: Margins = 0) -> QBoxLayout:
    return _fill(QVBoxLayout(), items, spacing, margins)


def _fill(
    layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...], spacing: int, margins: Margins
) -> QBoxLayout:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*((margins,) * 4 if isinstance(margins, int) else margins))
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def clear_layout(layout: QLayout) -> None:
    while (item := layout.takeAt(0)) is not None:
        if (widget := item.widget()) is not None:
            widget.hide()
            widget.deleteLater()
        elif (inner := item.layout()) is not None:
            clear_layout(inner)


class EmptyState(QWidget):
    """What stands in for a view that has nothing to show: why, and at most one thing to do about it."""

    def __init__(self, title: str = "", detail: str = "", *, icon: str = "chart") -> None:
        super().__init__()
        self._glyph = Glyph(icon, "disabled", 32)
        self.title = label(role="title", wrap=True)
        self.detail = label(role="muted", wrap=True)
        self._action: Callable[[], object] | None = None
        self.button = button("", lambda: self._action and self._action())
        self._busy = busy_bar()
        self.detail.setContentsMargins(0, 0, 0, 6)
        for text in (self.title, self.detail):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.extras = row()
        parts = self._glyph, self.title, self.detail, self._busy, self.button, self.extras
        layout = column(STRETCH, *parts, STRETCH)
        inner = holder(layout)
        inner.setMaximumWidth(460)
        inner.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        for centred in (self._glyph, self._busy, self.button):
            layout.setAlignment(centred, Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(row(inner, margins=12))
        self.show_message(title, detail, icon=icon)

    def show_message(
        self,
        title: str,
        detail: str = "",
        *,
        icon: str = "chart",
        busy: bool = False,
        action: tuple[str, Callable[[], object]] | None = None,
    ) -> None:
        self._glyph.setVisible(bool(icon))
        if icon:
            self._glyph.show_glyph(icon, "warning" if icon == "warning" else "disabled")
        self.title.setText(title)
        self.detail.setText(detail)
        self.detail.setVisible(bool(detail))
        self._busy.setVisible(busy)
        self.button.setVisible(action is not None)
        self.button.setText(plain_caption(action[0]) if action else "")
        self._action = action[1] if action else None
