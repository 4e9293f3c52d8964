"""A field for a size. QSpinBox stops at 2^31 - 1, and users try larger ones to see them refused."""

from PySide6.QtCore import QRegularExpression, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QRegularExpressionValidator
from PySide6.QtWidgets import QLineEdit

_LARGEST = 2**63 - 1


class SizeField(QLineEdit):
    """A whole number from `least` up. Up and Down step it; Page Up and Page Down double and halve it."""

    size_changed = Signal()  # by the user

    def __init__(self, name: str, size: int, *, least: int = 0) -> None:
        super().__init__(str(size))
        self._size, self._least = size, least
        self.setAccessibleName(name)
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,19}"), self))
        self.setAcceptDrops(False)  # a dropped file is for the window
        self.textEdited.connect(self._take_text)
        self.returnPressed.connect(self._show_size)

    @property
    def value(self) -> int:
        """While the text is empty or too small, the last good one."""
        return self._size

    def set_value(self, size: int) -> None:
        if size != self._size:
            self._size = size
            self._show_size()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        stepped: dict[int, int] = {
            Qt.Key.Key_Up: self._size + 1,
            Qt.Key.Key_Down: self._size - 1,
            Qt.Key.Key_PageUp: self._size * 2 or 1,
            Qt.Key.Key_PageDown: self._size // 2,
        }
        if event.key() in stepped:
            self.set_value(min(max(stepped[event.key()], self._least), _LARGEST))
            self.size_changed.emit()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._show_size()
        super().focusOutEvent(event)

    def _take_text(self, text: str) -> None:
        if text and int(text) >= self._least:
            self._size = int(text)
            self.size_changed.emit()

    def _show_size(self) -> None:
        if self.text() != str(self._size):
            self.setText(str(self._size))
