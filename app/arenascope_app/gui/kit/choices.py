"""Drop-down lists that keep their width."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox, QStylePainter

from arenascope_app.gui.kit.widgets import plain_tooltip


class Picker(QComboBox):
    """Keeps its width whatever the names are, and shortens the current one to fit."""

    elide_mode = Qt.TextElideMode.ElideRight

    def __init__(self, name: str, characters: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(characters)

    def minimumSizeHint(self) -> QSize:
        size = super().minimumSizeHint()
        return QSize(min(size.width(), 90), size.height())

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


class Choice(Picker):
    """One of several keys, each shown as plain text. `chosen` tells only of the user's own choices."""

    chosen = Signal(object)
    elide_mode = Qt.TextElideMode.ElideMiddle  # dimensions and files often differ only at the end

    def __init__(self, name: str, characters: int = 10) -> None:
        super().__init__(name, characters)
        self._keys: list[Any] = []
        self.activated.connect(lambda _: self.chosen.emit(self.key))
        self.currentTextChanged.connect(lambda text: self.setToolTip(plain_tooltip(text)))

    @property
    def key(self) -> Any:
        return self._keys[self.currentIndex()] if self._keys else None

    def offer(self, texts: Mapping[Any, str], wanted: Any) -> None:
        """Selects `wanted`, or the first where that is not on offer."""
        if list(texts) != self._keys:
            self.clear()
            self._keys = list(texts)
            self.addItems([""] * len(texts))
        for index, text in enumerate(texts.values()):
            self.setItemText(index, text)
        self.setCurrentIndex(self._keys.index(wanted) if wanted in texts else 0)

    def choose(self, key: Any) -> None:
        """As if the user had."""
        self.setCurrentIndex(self._keys.index(key))
        self.chosen.emit(key)
