"""What the window shows with nothing open, and over everything while a file is dragged across it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtSvgWidgets import QSvgWidget
from PySide6.QtWidgets import QWidget

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    clear_layout,
    column,
    frame,
    holder,
    label,
    plain_tooltip,
    row,
)
from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.queue_panel import JobRow
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.requests import OpenModel
from arenascope_resources import ICONS

_WIDTH = 600
_RECENT_SHOWN = 4
_ALSO_TAKEN = (
    "A profile or an exported CSV opens as a history. To check a service, use File > Watch a program."
)


def _paint_drop_zone(widget: QWidget, border: str, fill_alpha: float) -> None:
    with QPainter(widget) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(theme.color(border), 1.5, Qt.PenStyle.DashLine, Qt.PenCapStyle.FlatCap))
        painter.setBrush(theme.color("surface", fill_alpha))
        painter.drawRoundedRect(QRectF(widget.rect()).adjusted(1, 1, -1, -1), 12, 12)


class _DropZone(QWidget):
    def paintEvent(self, event: QPaintEvent) -> None:
        _paint_drop_zone(self, "disabled", 1.0)


class DropOverlay(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.text = ElidedLabel(role="hero")
        self.text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(column(self.text, margins=40))
        self.hide()

    def paintEvent(self, event: QPaintEvent) -> None:
        _paint_drop_zone(self, "link", 0.985)


class Welcome(QWidget):
    def __init__(self, workspace: Workspace, opener: Opener) -> None:
        super().__init__()
        self._workspace, self._opener = workspace, opener
        logo = QSvgWidget(str(ICONS / "arenascope.svg"))
        logo.setFixedSize(64, 64)
        self.open_button = button("Open a model…", opener.ask, "primary", icon="open")
        self.loading = JobRow(workspace)
        self.loading.setFixedWidth(360)
        slot = holder(row(STRETCH, self.open_button, self.loading, STRETCH))
        slot.setFixedHeight(40)  # for the button or the progress, so that nothing jumps
        lines = (
            label("Drop an ONNX model here", "hero"),
            label(
                "See how much GPU memory it needs, what is responsible, what fits and whether it leaks.",
                "muted",
                wrap=True,
            ),
            label(_ALSO_TAKEN, "caption", wrap=True),
        )
        for line in lines:
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        zone = _DropZone()
        parts = row(STRETCH, logo, STRETCH), *lines[:2], slot, lines[2]
        zone.setLayout(column(*parts, spacing=10, margins=(24, 28, 24, 20)))

        self.reference_button = button("Play the reference case", opener.play_reference, icon="run")
        self.example_button = button("Explore attention", opener.play_example, icon="sweep")
        examples = row(
            _example(
                self.reference_button,
                "Six runs of a tiny model. Its arena grows once and stays large: is that a leak?",
            ),
            _example(
                self.example_button,
                "Three encoder layers at growing lengths. Try them as written to see what fusion saves.",
            ),
            spacing=10,
        )
        self._recent = column(spacing=0, margins=(12, 4, 12, 0))
        page = holder(column(STRETCH, zone, examples, self._recent, STRETCH, spacing=10))
        page.setMaximumWidth(_WIDTH)
        self.setLayout(row(page))
        workspace.queue.changed.connect(self._show_loading)
        self._show_loading()

    def show_recent(self, paths: Sequence[str]) -> None:
        clear_layout(self._recent)
        if paths:
            self._recent.addWidget(label("Recent", "heading"))
        for path in map(Path, paths[:_RECENT_SHOWN]):
            name = self.fontMetrics().elidedText(path.name, Qt.TextElideMode.ElideMiddle, _WIDTH // 2)
            link = button(name, partial(self._opener.open, [path]), "link")
            link.setToolTip(plain_tooltip(str(path)))
            self._recent.addLayout(row(link, ElidedLabel(str(path.parent), "caption"), STRETCH, spacing=10))

    def _show_loading(self) -> None:
        jobs = self._workspace.queue.state.jobs
        job = next((job for job in jobs if isinstance(job.request, OpenModel)), None)
        self.open_button.setVisible(job is None)
        self.loading.setVisible(job is not None)
        if job is not None:
            self.loading.show_job(job)


def _example(start: QWidget, text: str) -> QWidget:
    return frame(column(row(start, STRETCH), label(text, "muted", wrap=True), STRETCH, spacing=8, margins=12))
