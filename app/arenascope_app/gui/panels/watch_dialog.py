"""Asks for a program to start and watch, or for a process to follow from outside."""

import shlex
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QRadioButton, QWidget

from arenascope import InputError
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.widgets import STRETCH, button, column, label, row, set_tone
from arenascope_app.gui.settings import Settings
from arenascope_app.watching.program import ProgramWatch
from arenascope_app.watching.watch import ProcessWatch, Watch

_INSIDE = (
    "It runs unchanged, and each of its ONNX Runtime sessions and runs is seen. Its output goes where "
    "Arenascope's does, and it runs on if you close the window."
)
_OUTSIDE = "In any language, but only its resident and GPU memory can be seen."
_INDENT = (24, 0, 0, 0)


class WatchDialog(QDialog):
    def __init__(self, parent: QWidget, settings: Settings, use: Callable[[Watch], None]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Watch a program")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(520)
        self._settings, self._use = settings, use
        self.starts = QRadioButton("Start a program")
        self.follows = QRadioButton("Follow a process that is already running")
        self.command = QLineEdit(settings.watch_command, placeholderText="python serve.py")
        self.folder = QLineEdit(settings.watch_folder or str(Path.cwd()))
        self.folder.setAccessibleName("Folder")
        self.pid = QLineEdit(placeholderText="4242")
        self.problem = label(wrap=True)
        set_tone(self.problem, "danger")
        self.watch_button = button("Watch", self._begin, "primary")
        self.watch_button.setDefault(True)

        inside, outside = (QFormLayout(horizontalSpacing=14, verticalSpacing=8) for _ in range(2))
        inside.addRow("Command", self.command)
        inside.addRow("In folder", row(self.folder, button("Choose…", self._choose_folder)))
        outside.addRow("Process id", self.pid)
        parts = [
            column(choice, column(form, label(text, "caption", wrap=True), margins=_INDENT), spacing=8)
            for choice, form, text in ((self.starts, inside, _INSIDE), (self.follows, outside, _OUTSIDE))
        ]
        buttons = row(STRETCH, button("Cancel", self.reject), self.watch_button)
        self.setLayout(column(*parts, self.problem, STRETCH, buttons, spacing=14, margins=18))

        self.starts.setChecked(True)
        self.command.textEdited.connect(self.starts.click)
        self.pid.textEdited.connect(self.follows.click)
        self.command.setFocus()

    def _choose_folder(self) -> None:
        if folder := dialogs.ask_folder(self, "Start the program in", self.folder.text()):
            self.folder.setText(folder)

    def _begin(self) -> None:
        try:
            watch = self._start() if self.starts.isChecked() else self._follow()
        except InputError as error:
            self.problem.setText(str(error))
        else:
            self._use(watch)
            self.accept()

    def _start(self) -> Watch:
        words, folder = _words_of(self.command.text()), Path(self.folder.text())
        with suppress(RuntimeError):  # ~ before a name that is no user's
            folder = folder.expanduser()
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}.")
        watch = ProgramWatch(words, cwd=folder, stdin=subprocess.DEVNULL)
        self._settings.watch_command, self._settings.watch_folder = self.command.text(), str(folder)
        return watch

    def _follow(self) -> Watch:
        if not self.pid.text().strip().isdecimal():
            raise InputError("A process id is a number. ps or the Task Manager lists them.")
        return ProcessWatch(int(self.pid.text()))


def _words_of(command: str) -> list[str]:
    """Quotes work as in a shell. Nothing else of a shell's does."""
    try:
        words = shlex.split(command.replace("\\", "\\\\") if sys.platform == "win32" else command)
    except ValueError as error:
        raise InputError(f"The command cannot be read: {str(error).lower()}.") from None
    if not words:
        raise InputError("Type the command that starts your program, such as python serve.py.")
    return words
