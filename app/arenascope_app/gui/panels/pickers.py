"""The drop-down lists for the runtime, its device, the memory limit and the history on show."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox

from arenascope import InputError
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.choices import Picker
from arenascope_app.gui.kit.widgets import label, plain_tooltip
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.spec import format_size, parse_size

_NO_LIMIT = "None"
_RUNTIME_HINT = (
    "Whose memory is planned and measured. Arenascope's own runtime shows how little the model can need, and "
    "ONNX Runtime what it takes where you deploy it. Each has a history of its own."
)
_CARD_GIB = (1, 2, 4, 6, 8, 12, 16, 24, 48, 80)


class RuntimePicker(Picker):
    """Its last entry is no runtime, and opens ONNX Runtime's settings."""

    def __init__(self, workspace: Workspace, edit_settings: Callable[[], None]) -> None:
        super().__init__("Runtime", 11)
        self._setup, self._edit_settings = workspace.setup, edit_settings
        self.setToolTip(plain_tooltip(_RUNTIME_HINT))
        self.addItems(list(self._setup.asked))
        self.insertSeparator(self.count())
        self.addItem("ONNX Runtime settings…")
        self.activated.connect(self._choose)
        self._setup.changed.connect(self._show)
        self._show()

    def _choose(self) -> None:
        if self.currentText() in self._setup.asked:
            self._setup.set_runtime(self.currentText())
        else:
            self._show()
            self._edit_settings()

    def _show(self) -> None:
        self.setCurrentText(self._setup.runtime)


class DevicePicker(Picker):
    """Adapters, or providers. Its owner places `title`."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Adapter", 18)
        self._setup = workspace.setup
        self.title = label(role="muted")
        self.title.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.title.setMinimumWidth(self.fontMetrics().horizontalAdvance("Provider "))  # so nothing moves
        self.setToolTip("What to run on. Choosing another starts a new session.")
        self.activated.connect(self._choose)
        self._setup.changed.connect(self._show)
        self._show()

    def _choose(self, index: int) -> None:
        key, setup = self.itemData(index), self._setup
        if key != setup.devices[setup.runtime].chosen(setup.target):
            (setup.set_provider if setup.target.provider else setup.set_adapter)(key)

    def _show(self) -> None:
        setup, target = self._setup, self._setup.target
        devices = setup.devices.get(setup.runtime)
        self.title.setText(wording.device_noun(target))
        self.setAccessibleName(self.title.text())
        self.clear()
        for device in devices.offered(target) if devices else ():
            self.addItem(device.title, device.key)
            if not device.selectable:
                self._disable_last()
        self.setEnabled(self.count() > 0)
        chosen = devices.chosen(target) if devices else None
        if chosen is None:
            self.addItem("None" if devices else "Looking…")
            self._disable_last()
        self.setCurrentIndex(self.count() - 1 if chosen is None else self.findData(chosen))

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
        super().__init__("History on show", 30)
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
