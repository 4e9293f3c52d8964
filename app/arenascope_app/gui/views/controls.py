"""Controls that several views use."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QFrame

import arenascope
from arenascope_app.gui.kit.widgets import Glyph, button, label, plain_caption, plain_tooltip, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.spec import format_size, parse_size

GIB = 1 << 30
BUDGETS = tuple(size * GIB for size in (1, 2, 4, 8, 12, 16, 24, 48, 80))
_TYPING_MS = 400
_GLYPHS = {"good": "check", "warning": "warning", "danger": "warning", "": "info"}


class Notice(QFrame):
    """A sentence with a glyph and at most one action. It hides while it has nothing to say."""

    def __init__(self) -> None:
        super().__init__()
        self._glyph = Glyph("info")
        self._action: Callable[[], object] | None = None
        self.text = label(wrap=True)
        self.button = button("", lambda: self._action and self._action(), "link")
        layout = row(self._glyph, self.text, self.button, spacing=8, margins=(10, 5, 10, 5))
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setProperty("role", "well")
        self.hide()

    def say(
        self, text: str, tone: str = "", *, action: tuple[str, Callable[[], object]] | None = None
    ) -> None:
        self._glyph.show_glyph(_GLYPHS[tone], tone or "muted")
        self.text.setText(text)
        self._action = action[1] if action else None
        self.button.setText(plain_caption(action[0]) if action else "")
        self.button.setVisible(action is not None)
        self.setVisible(bool(text))


class SharedBudget(QObject):
    """The one budget of all the views: the user's own, else the memory limit, else the adapter's memory."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._limit = workspace.setup.memory_limit
        self._chosen: int | None = None
        self.nbytes = self._wanted()
        workspace.setup.changed.connect(self._follow_device)

    @classmethod
    def of(cls, workspace: Workspace) -> "SharedBudget":
        return workspace.findChild(cls) or cls(workspace)

    def choose(self, nbytes: int | None) -> None:
        self._chosen = nbytes
        if self._wanted() != self.nbytes:
            self.nbytes = self._wanted()
            self.changed.emit()

    def _wanted(self) -> int:
        adapter = self._workspace.setup.adapter
        return self._chosen or self._limit or (adapter.memory_bytes if adapter else 8 * GIB)

    def _follow_device(self) -> None:
        new_limit = self._workspace.setup.memory_limit != self._limit
        self._limit = self._workspace.setup.memory_limit
        self.choose(None if new_limit else self._chosen)


class BudgetField(QComboBox):
    """Takes a size from the list or as typed. One with a unit counts without waiting for Enter."""

    def __init__(self, budget: SharedBudget) -> None:
        super().__init__()
        self._budget = budget
        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self.setAccessibleName("Budget")
        self.setEditable(True)
        self.setCompleter(None)  # type: ignore[arg-type]
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(5)
        self.addItems([format_size(size) for size in BUDGETS])
        field = self.lineEdit()
        assert field is not None
        field.setAccessibleName("Budget")
        field.setAcceptDrops(False)  # a dropped file is for the window
        field.textEdited.connect(lambda _: self._typing.start())
        field.editingFinished.connect(self._take)
        self.activated.connect(self._take)
        self._typing.timeout.connect(self._take_if_complete)
        budget.changed.connect(self._show)
        self._show()

    def _take_if_complete(self) -> None:
        if self.currentText().strip().lower().endswith(("b", "k", "m", "g", "t")):
            self._take()

    def _take(self) -> None:
        if self.currentText() == arenascope.format_bytes(self._budget.nbytes):  # as shown, perhaps rounded
            self._complain("")
            return
        try:
            size = parse_size(self.currentText())
        except arenascope.InputError as error:
            self._complain(str(error))
        else:
            self._complain("" if size else "A budget is more than 0 bytes.")
            self._budget.choose(size or self._budget.nbytes)

    def _show(self) -> None:
        if not self._says(self._budget.nbytes):
            text = arenascope.format_bytes(self._budget.nbytes)
            self.setCurrentIndex(self.findText(text))
            self.setEditText(text)
        self._complain("")

    def _says(self, nbytes: int) -> bool:
        try:
            return parse_size(self.currentText()) == nbytes
        except arenascope.InputError:
            return False

    def _complain(self, problem: str) -> None:
        set_tone(self, "danger" if problem else "")
        self.setToolTip(plain_tooltip(problem or "Weights and arena together, such as 2 GiB or 512 MiB."))
        self.setAccessibleDescription(problem)
