"""The menus, and the choices that every figure below depends on."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QMenuBar, QSizePolicy, QWidget

from arenascope_app.gui.kit.widgets import STRETCH, button, label, row
from arenascope_app.gui.panels.pickers import DevicePicker, LimitPicker, RuntimePicker
from arenascope_app.gui.workspace import Workspace

_ROOMY = 148  # characters; below that, the titles of the pickers that explain themselves give way


class TopBar(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        menus: QMenuBar,
        ask_open: Callable[[], None],
        export: QAction,
        edit_runtime: Callable[[], None],
    ) -> None:
        super().__init__()
        self.runtime_picker = RuntimePicker(workspace, edit_runtime)
        self.device_picker, self.limit_picker = DevicePicker(workspace), LimitPicker(workspace)
        self.export_button = button("Export CSV", export.trigger, icon="export")
        self.export_button.setEnabled(export.isEnabled())
        export.enabledChanged.connect(self.export_button.setEnabled)
        self._spare_titles = label("Runtime", "muted"), self.device_picker.title
        for whole in (menus, self.runtime_picker):
            whole.setSizePolicy(QSizePolicy.Policy.Fixed, whole.sizePolicy().verticalPolicy())
        layout = row(menus, STRETCH, margins=(4, 6, 8, 6))
        layout.setAlignment(menus, Qt.AlignmentFlag.AlignVCenter)
        pickers = self.runtime_picker, self.device_picker, self.limit_picker
        for title, picker in zip((*self._spare_titles, label("Memory limit", "muted")), pickers, strict=True):
            picker.setFixedHeight(self.export_button.sizeHint().height())
            layout.addLayout(row(title, picker, margins=(0, 0, 10, 0)))
        layout.addLayout(row(button("Open", ask_open, icon="open"), self.export_button))
        self.setLayout(layout)

    def resizeEvent(self, event: QResizeEvent) -> None:
        for title in self._spare_titles:
            title.setVisible(self.width() >= _ROOMY * self.fontMetrics().horizontalAdvance("n"))
