"""The tabs in the middle of the window."""

from collections.abc import Callable
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTabWidget, QWidget

from arenascope_app.gui.kit.widgets import column, holder, row
from arenascope_app.gui.panels.pickers import HistoryPicker
from arenascope_app.gui.timeline.view import TimelineView
from arenascope_app.gui.views.compare import CompareView
from arenascope_app.gui.views.fit import FitView
from arenascope_app.gui.views.peak import PeakView
from arenascope_app.gui.views.scaling import ScalingView
from arenascope_app.gui.workspace import Workspace

VIEWS: dict[str, Callable[[Workspace], QWidget]] = {
    "Timeline": TimelineView,
    "Peak": PeakView,
    "Scaling": ScalingView,
    "Fit": FitView,
    "Compare": CompareView,
}


class ViewTabs(QTabWidget):
    """Builds each view when it is first wanted, which halves the time until the window appears."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._built: dict[str, QWidget] = {}
        self._slots = {title: column() for title in VIEWS}
        for title, slot in self._slots.items():
            self.addTab(holder(slot), title)
        self.tabBar().setAccessibleName("Views")
        self.history_picker = HistoryPicker(workspace)
        self.setCornerWidget(holder(row(self.history_picker, margins=(0, 2, 6, 3))))
        self.currentChanged.connect(lambda _: self.view(self.current_title))
        workspace.view_requested.connect(self.show_view)
        self.view(self.current_title)

    @property
    def current_title(self) -> str:
        return list(VIEWS)[self.currentIndex()]

    def view(self, title: str) -> QWidget:
        if title not in self._built:
            self._built[title] = VIEWS[title](self._workspace)
            self._slots[title].addWidget(self._built[title])
            self._built[title].show()
            self._tab_into(self._built[title])
            self._workspace.histories.selection_changed.emit()  # it has missed the last one
        return self._built[title]

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.history_picker.setMaximumWidth(max(80, self.width() - self.tabBar().sizeHint().width() - 24))
        super().resizeEvent(event)

    def _tab_into(self, view: QWidget) -> None:
        """A late view's controls are last in the tab order. This moves them up to follow the tabs."""
        controls, widget = [], view.nextInFocusChain()
        while widget is not None and widget is not view:
            if view.isAncestorOf(widget) and widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
                controls.append(widget)
            widget = widget.nextInFocusChain()
        for before, after in pairwise([self.tabBar(), *controls]):
            self.setTabOrder(before, after)

    def show_view(self, title: str) -> None:
        self.setCurrentIndex(list(VIEWS).index(title))
