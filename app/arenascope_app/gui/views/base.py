"""What the views share: they work only while on show, and stand back for a message when they have nothing."""

from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QLayout, QStackedWidget, QWidget

from arenascope_app.gui.kit import theme
from arenascope_app.gui.kit.tasks import LatestTask, StagedTask
from arenascope_app.gui.kit.widgets import STRETCH, EmptyState, Margins, busy_bar, column, row
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe

_SETTLE_MS = 80  # changes within this time make one refresh


class _Veil(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setLayout(column(STRETCH, row(STRETCH, busy_bar(), STRETCH), STRETCH))
        self.hide()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("surface", 0.75))


class View(QWidget):
    """Controls above either the content or a message. A subclass writes `refresh` and calls `invalidate`."""

    def __init__(self, workspace: Workspace, margins: Margins = (12, 10, 12, 8)) -> None:
        super().__init__()
        self.workspace = workspace
        self.task = StagedTask(self)
        self.controls = QWidget()
        self.content = QWidget()
        self.message = EmptyState()
        self._pages = QStackedWidget()
        self._pages.addWidget(self.message)
        self._pages.addWidget(self.content)
        self._veil = _Veil(self._pages)
        self._stale = True
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._refresh_now)
        layout = column(self.controls, self._pages, spacing=8, margins=margins)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    @property
    def busy(self) -> bool:
        """Whether what is on show is about to change."""
        return self._timer.isActive() or any(task.busy for task in self.findChildren(LatestTask))

    def arrange(self, controls: QLayout, content: QLayout) -> None:
        self.controls.setLayout(controls)
        self.content.setLayout(content)

    def refresh(self) -> None:
        raise NotImplementedError

    def forget(self) -> None:
        """Called when work was cut short, so that `refresh` does not take it for done."""

    def invalidate(self) -> None:
        self._stale = True
        if self.isVisible() and not self._timer.isActive():
            self._timer.start(_SETTLE_MS)

    def show_busy(self, title: str, detail: str = "") -> None:
        """What was on show stays, faded and out of reach, so that a quick answer causes no flash."""
        if self._pages.currentWidget() is self.content:
            self.content.setEnabled(False)
            self._veil.setGeometry(self.content.rect())
            self._veil.show()
            self._veil.raise_()
        else:
            self.show_message(title, detail, busy=True)

    def show_content(self) -> None:
        self._veil.hide()
        self.content.setEnabled(True)
        self._pages.setCurrentWidget(self.content)

    def show_message(self, title: str, detail: str = "", **options: Any) -> None:
        """`options` are those of `EmptyState.show_message`."""
        self._veil.hide()
        self.message.show_message(title, detail, **options)
        self._pages.setCurrentWidget(self.message)

    def show_error(self, error: Exception) -> None:
        failure = describe(error)
        title = "No answer for this shape" if failure.kind == "input" else failure.title
        self.show_message(title, f"{failure.message} {failure.advice}".strip(), icon="warning")

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._veil.setGeometry(self._pages.rect())

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self._refresh_now()

    def hideEvent(self, event: QHideEvent) -> None:
        if self.busy:
            self._stale = True
            self._timer.stop()
            for task in self.findChildren(LatestTask):
                task.cancel()
            self.forget()

    def _refresh_now(self) -> None:
        self._stale = False
        self.refresh()
