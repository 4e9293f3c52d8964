"""Asks which Python has ONNX Runtime, and for the options of its provider."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDialog, QLineEdit, QMenu, QPlainTextEdit, QWidget

from arenascope import InputError
from arenascope_app.gui import wording
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import STRETCH, button, column, label, menu_button, row, set_tone
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import ONNX_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.ort.settings import (
    CPU,
    CUDA,
    SHRINKAGE,
    STRATEGY,
    parse_option,
    parse_settings,
    short_name,
)
from arenascope_app.state.devices import Providers

_TYPING_MS = 500
_LONGEST_WORD = 60
_COMMON = (  # words, option, and the one provider that has it
    ("No memory pattern", "enable_mem_pattern=false", None),
    ("Grow the arena by what is asked for", f"{STRATEGY}=kSameAsRequested", None),
    ("Shrink the arena after each run", f"{SHRINKAGE}=true", None),
    ("No arena", "enable_cpu_mem_arena=false", CPU),
    ("One thread", "intra_op_num_threads=1", CPU),
    ("Small convolution workspaces", "cudnn_conv_use_max_workspace=0", CUDA),
    ("The second GPU", "device_id=1", CUDA),
)


class RuntimeDialog(QDialog):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("ONNX Runtime settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._setup = workspace.setup
        target = self._target = workspace.setup.asked[ONNX_RUNTIME]
        self._search = LatestTask(workspace)  # outlives the dialog, so that closing never waits for it
        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MS)
        self.python = QLineEdit(target.python or "", placeholderText="The one that runs Arenascope")
        self.python.setAccessibleName("Python")
        self.found = label(role="caption", wrap=True)
        self.options = QPlainTextEdit("".join(f"{key}={value}\n" for key, value in target.options))
        self.options.setAccessibleName("Options")
        self.options.setPlaceholderText("KEY=VALUE, one on each line. With none, its defaults apply.")
        self.options.setTabChangesFocus(True)
        self.options.setFixedHeight(6 * self.fontMetrics().lineSpacing() + 16)
        self.problem = label(role="caption", wrap=True)
        set_tone(self.problem, "danger")
        self.common = QMenu(self)
        for words, option, provider in _COMMON:
            if provider in (None, target.provider):
                action = QAction(words, self)
                action.triggered.connect(lambda _=False, option=option: self._add_option(option))
                self.common.addAction(action)
        add = menu_button("Add a common one…", self.common, "link")
        self.use_button = button("Use ONNX Runtime", self.accept, "primary")
        self.use_button.setDefault(True)
        provider = short_name(target.provider or CPU)
        self.setLayout(
            column(
                label("Python", "heading"),
                label(
                    "An interpreter or an environment's folder, to measure the build that you deploy.",
                    "muted",
                    wrap=True,
                ),
                row(self.python, button("Browse…", self._browse)),
                self.found,
                row(
                    label(f"Options of the {provider} provider", "heading"),
                    STRETCH,
                    add,
                    margins=(0, 10, 0, 0),
                ),
                self.options,
                self.problem,
                STRETCH,
                row(STRETCH, button("Cancel", self.reject), self.use_button),
                margins=18,
            )
        )
        self.resize(560, self.sizeHint().height())
        self.python.textChanged.connect(lambda: self._typing.start())
        self._typing.timeout.connect(self._try_python)
        self.options.textChanged.connect(self._read)
        self._try_python()

    def done(self, result: int) -> None:
        target = self._read()
        if result == QDialog.DialogCode.Accepted:
            if target is None:
                return
            self._setup.set_target(target)
        self._typing.stop()
        self._search.cancel()
        super().done(result)

    def _read(self) -> Target | None:
        lines = filter(str.strip, self.options.toPlainText().splitlines())
        try:
            options = tuple(map(parse_option, lines))
            parse_settings(self._target.provider or CPU, options)
        except InputError as error:
            self.problem.setText(wording.wrappable(str(error), _LONGEST_WORD))
            self.use_button.setEnabled(False)
            return None
        self.problem.clear()
        self.use_button.setEnabled(True)
        return replace(self._target, python=self._python(), options=options)

    def _python(self) -> str | None:
        return self.python.text().strip().strip('"') or None  # Windows copies a path with quotes

    def _add_option(self, option: str) -> None:
        key = parse_option(option)[0]
        lines = self.options.toPlainText().splitlines()
        others = [line for line in lines if line.strip() and line.partition("=")[0].strip() != key]
        self.options.setPlainText("\n".join([*others, option, ""]))

    def _browse(self) -> None:
        if path := dialogs.ask_open(self, "Python interpreter", "Python (python*);;All files (*)"):
            self.python.setText(str(path))

    def _try_python(self) -> None:
        self._say("Looking for ONNX Runtime…", "")
        self._search.start(
            partial(Providers.search, replace(self._target, python=self._python())),
            self._show_providers,
            lambda error: self._say(str(error), "danger"),
        )

    def _show_providers(self, providers: Providers) -> None:
        if providers.failure:
            self._say(wording.for_window(providers.failure.message), "danger")
        else:
            names = ", ".join(map(short_name, providers.found))
            self._say(f"It has ONNX Runtime {providers.version}, with {names}.", "good")

    def _say(self, text: str, tone: str) -> None:
        self.found.setText(wording.wrappable(text, _LONGEST_WORD))
        set_tone(self.found, tone)
