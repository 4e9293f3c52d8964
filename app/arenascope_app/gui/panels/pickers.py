"""The drop-down lists for the adapter, the memory limit and the history on show."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox, QStylePainter

from arenascope import InputError
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.widgets import plain_tooltip
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.spec import format_size, parse_size

_NO_LIMIT = "None"
_CARD_GIB = (1, 2, 4, 6, 8, 12, 16, 24, 48, 80)


class Picker(QComboBox):
    """Keeps its width whatever the names are, and shortens the current one to fit."""

    elide_mode = Qt.TextElideMode.ElideRight

    def __init__(self, name: str, characters: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(characters)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(600, self.view().sizeHintForColumn(0) + 24))
        super().showPopup()

    def paintEvent(self, event: QPaintEvent) -> None:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        option.currentText = self.fontMetrics().elidedText(
            self.currentText(), self.elide_mode, self.width() - 34
        )
        painter = QStylePainter(self)
        with painter:
            painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
            painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class AdapterPicker(Picker):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Adapter", 18)
        self._workspace = workspace
        self.setToolTip("The device to run on. Choosing another starts a new session.")
        self.activated.connect(self._choose)
        workspace.setup.changed.connect(self._show)
        self._show()

    def _choose(self, index: int) -> None:
        if self._workspace.setup.adapter is None or index != self._workspace.setup.adapter.index:
            self._workspace.setup.set_adapter(index)

    def _show(self) -> None:
        workspace = self._workspace
        self.clear()
        for adapter in workspace.setup.adapters:
            lacks = f" (lacks {', '.join(adapter.missing_features)})" if adapter.missing_features else ""
            self.addItem(wording.adapter_title(adapter) + lacks)
            if lacks:
                self._disable_last()
        self.setEnabled(bool(workspace.setup.adapters))
        if workspace.setup.adapter is None:
            self.addItem("None" if workspace.setup.adapter_failure else "Looking…")
            self._disable_last()
        self.setCurrentIndex(
            self.count() - 1 if workspace.setup.adapter is None else workspace.setup.adapter.index
        )

    def _disable_last(self) -> None:
        # This role holds an item's flags. PySide's wrapper of a QStandardItem would outlive `clear`.
        self.setItemData(self.count() - 1, 0, Qt.ItemDataRole.UserRole - 1)


class LimitPicker(QComboBox):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(editable=True, minimumContentsLength=7)
        self.setAccessibleName("Memory limit")
        self._workspace = workspace
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setCompleter(None)  # type: ignore[arg-type]
        self.setMaxVisibleItems(len(_CARD_GIB) + 1)
        hint = "Pretend that this is a smaller card. Pick a size, or type one such as 1.5 GiB."
        self.setToolTip(plain_tooltip(f"{hint}\n\n{glossary.tooltip('memory_limit')}"))
        self.addItems([_NO_LIMIT, *(f"{size} GiB" for size in _CARD_GIB)])
        field = self.lineEdit()
        assert field is not None
        field.setAccessibleName("Memory limit")
        field.setAcceptDrops(False)
        field.editingFinished.connect(self._choose)
        self.activated.connect(self._choose)
        workspace.setup.changed.connect(self._show)
        self._show()

    def _choose(self) -> None:
        text = self.currentText().strip()
        try:
            self._workspace.setup.set_memory_limit(
                None if text.lower() in ("", _NO_LIMIT.lower()) else parse_size(text)
            )
        except InputError as error:
            self._workspace.report(error)
        self._show()

    def _show(self) -> None:
        limit = self._workspace.setup.memory_limit
        text = _NO_LIMIT if limit is None else format_size(limit)
        self.setCurrentIndex(self.findText(text))
        self.setEditText(text)


class HistoryPicker(Picker):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("History on show", 20)
        self._workspace = workspace
        self.setToolTip("Every history of this launch stays here.")
        self.activated.connect(lambda index: workspace.histories.show(workspace.histories.all[index]))
        workspace.histories.changed.connect(self._show)
        self.hide()

    def _show(self) -> None:
        workspace = self._workspace
        self.clear()
        self.addItems([source.name for source in workspace.histories.all])
        if workspace.histories.shown in workspace.histories.all:
            self.setCurrentIndex(workspace.histories.all.index(workspace.histories.shown))
        self.setVisible(len(workspace.histories.all) > 1)
