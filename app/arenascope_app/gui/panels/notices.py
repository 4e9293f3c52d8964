"""Cards above the views that say what happened and offer what to do about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from arenascope_app.gui import wording
from arenascope_app.gui.kit.cards import Scroller
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    Glyph,
    button,
    column,
    icon_button,
    label,
    row,
)

Remedy = tuple[str, Callable[[], object]]
_MAX_LINES = 7
_LONGEST_WORD = 64


@dataclass(frozen=True)
class Notice:
    tone: str  # danger, warning or link
    title: str
    message: str
    advice: str = ""
    remedies: Sequence[Remedy] = ()
    on_dismiss: Callable[[], object] | None = None


class NoticeCard(QFrame):
    def __init__(self, notice: Notice, close: Callable[[], None]) -> None:
        super().__init__()
        self.notice = notice
        self._close = close
        self.setProperty("role", "card")
        self.setProperty("tone", notice.tone)
        self.setAccessibleName(f"{notice.title}. {notice.message}")
        self.title = ElidedLabel(notice.title, "heading")
        self.buttons = [
            button(text, partial(self._choose, action), "" if index else "primary")
            for index, (text, action) in enumerate(notice.remedies)
        ]
        self.dismiss_button = icon_button("close", "Dismiss", partial(self._choose, notice.on_dismiss))
        texts = [
            label(wording.wrappable(text, _LONGEST_WORD), role, wrap=True)
            for text, role in ((notice.message, ""), (notice.advice, "muted"))
            if text
        ]
        scroller = Scroller(
            column(*texts, spacing=3), least_height=_MAX_LINES * self.fontMetrics().lineSpacing()
        )
        scroller.setMaximumHeight(_MAX_LINES * self.fontMetrics().lineSpacing())
        body = column(self.title, scroller, spacing=3)
        if self.buttons:
            body.addSpacing(4)
            body.addLayout(row(*self.buttons, STRETCH))
        glyph = Glyph("info" if notice.tone == "link" else "warning", notice.tone, 18)
        layout = row(glyph, body, self.dismiss_button, spacing=10, margins=(12, 10, 8, 10))
        for top in (glyph, self.dismiss_button):
            layout.setAlignment(top, Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)

    def _choose(self, action: Callable[[], object] | None) -> None:
        self._close()
        if action is not None:
            action()


class Notices(QWidget):
    """At most one card for each key: a newer one takes the place of the older."""

    def __init__(self) -> None:
        super().__init__()
        self.cards: dict[str, NoticeCard] = {}
        self._layout = column(spacing=8)
        self.setLayout(self._layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.hide()

    def post(self, key: str, notice: Notice) -> None:
        # The new card comes first: hiding and showing this widget would lay out and draw the charts twice.
        old, self.cards[key] = self.cards.get(key), NoticeCard(notice, partial(self.withdraw, key))
        self._layout.addWidget(self.cards[key])
        self.cards[key].show()
        self._discard(old)

    def withdraw(self, key: str) -> None:
        self._discard(self.cards.pop(key, None))

    def _discard(self, card: NoticeCard | None) -> None:
        if card is not None:
            card.hide()
            card.deleteLater()
        self.setVisible(bool(self.cards))
