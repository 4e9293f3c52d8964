"""One bar cut into parts, with each part's name and bytes under it."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from arenascope import format_bytes
from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.legend import Legend, LegendEntry
from arenascope_app.gui.kit.widgets import column


@dataclass(frozen=True)
class Share:
    name: str
    nbytes: int
    color: str
    meaning: str


class ShareBar(QWidget):
    def __init__(self, name: str, thickness: int = 8) -> None:
        super().__init__()
        self.shares: Sequence[Share] = ()
        self._thickness = thickness
        self._legend = Legend()
        self.setAccessibleName(name)
        self.setLayout(column(self._legend, margins=(0, thickness + 3, 0, 0)))

    def set_shares(self, shares: Sequence[Share]) -> None:
        self.shares = shares
        self._legend.set_entries(
            [
                LegendEntry(
                    f"{s.name} {format_bytes(s.nbytes)}", s.color, "box", f"{s.nbytes:,} bytes. {s.meaning}"
                )
                for s in shares
                if s.nbytes
            ]
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        present = [share for share in self.shares if share.nbytes > 0]
        total = sum(share.nbytes for share in present)
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(0, 0, self.width(), self._thickness), 4, 4)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            left = 0.0
            for share in present:
                width = 3 + (self.width() + 1 - 3 * len(present)) * share.nbytes / total  # none vanishes
                part = QPainterPath()
                part.addRect(round(left), 0, round(left + width) - round(left) - 1, self._thickness)
                painter.fillPath(part.intersected(outline), theme.color(share.color))
                left += width
