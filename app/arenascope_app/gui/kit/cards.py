"""The frame that side panels share, and the lists inside them."""

from collections.abc import Iterable

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtWidgets import QFrame, QGridLayout, QLayout, QScrollArea

from arenascope_app.gui.kit.widgets import STRETCH, ElidedLabel, clear_layout, column, holder, label, row


class Card(QFrame):
    """A titled panel. Add to `header` on the right of the title, and to `body` below it."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.setAccessibleName(title)
        self.title = label(title, "heading")
        self.title.setMinimumHeight(22)
        self.header = row(self.title, STRETCH, spacing=2)
        self.body = column(self.header, margins=(12, 6, 12, 10))
        self.setLayout(self.body)


class Scroller(QScrollArea):
    """As high as its contents where there is room, and scrolling where there is not."""

    def __init__(self, layout: QLayout, least_height: int = 28) -> None:
        super().__init__()
        self._least_height = least_height
        self._inner = holder(layout)
        self.setWidget(self._inner)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def sizeHint(self) -> QSize:
        wrapped = self._inner.heightForWidth(self.width())
        return QSize(100, wrapped if wrapped >= 0 else self._inner.sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(100, min(self._least_height, self.sizeHint().height()))

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.updateGeometry()
        return super().viewportEvent(event)


class Facts(QGridLayout):
    """Names on the left and values on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.facts: list[tuple[str, str, str]] = []
        self.setContentsMargins(0, 0, 0, 0)
        self.setHorizontalSpacing(10)
        self.setVerticalSpacing(4)
        self.setColumnStretch(1, 1)

    def set_facts(self, facts: Iterable[tuple[str, str, str]]) -> None:
        """Each is a name, a value and an explanation for the tooltip."""
        facts = list(facts)
        if facts == self.facts:
            return
        self.facts = facts
        clear_layout(self)
        for index, (name, value, explanation) in enumerate(facts):
            cells = ElidedLabel(name, "muted"), ElidedLabel(value, elide_end=True)
            cells[0].setMinimumWidth(cells[0].sizeHint().width())
            cells[1].setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for place, cell in enumerate(cells):
                cell.explain(explanation)
                self.addWidget(cell, index, place)
