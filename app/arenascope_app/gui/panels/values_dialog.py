"""Sets inputs' values from literals and files. An input that is left empty gets generated data."""

import json
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QGridLayout, QLineEdit, QWidget

from arenascope import InputError
from arenascope_app.gui import wording
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.cards import Scroller
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    column,
    icon_button,
    label,
    row,
    set_tone,
)
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.values import is_numbered_input, parse_value, read_values

_INTRODUCTION = (
    "Type a number to fill an input, a list such as [0.667, 1, 0.8], or the path of a .npy or .pb file. "
    "Inputs that are left empty get valid generated data."
)


def _text_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"({value.dtype} array, {wording.shape_text(value.shape)})"
    return json.dumps(value, ensure_ascii=False)


class ValuesDialog(QDialog):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent)
        assert workspace.next_run.model is not None
        self.setWindowTitle("Input values")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace, self._model = workspace, workspace.next_run.model
        self._known: dict[str, Any] = {}  # what a field stands for while its text is unchanged
        self._reader = LatestTask(parent)  # outlives the dialog, so that closing never waits for it
        self.fields: dict[str, QLineEdit] = {}
        grid = QGridLayout()
        for index, tensor in enumerate(self._model.inputs):
            field = QLineEdit(placeholderText="generated", clearButtonEnabled=True)
            field.setAccessibleName(f"Value of {tensor.name}")
            self.fields[tensor.name] = field
            kind = ElidedLabel(wording.type_and_shape(tensor), "caption", elide_end=True)
            grid.addLayout(column(ElidedLabel(tensor.name), kind, spacing=0), index, 0)
            grid.addWidget(field, index, 1)
            choose = icon_button(
                "open", f"Read {tensor.name} from a file", partial(self._choose_array, field)
            )
            grid.addWidget(choose, index, 2)
        grid.setColumnStretch(0, 1)
        grid.setColumnStretch(1, 1)
        self.problem = label(wrap=True)
        set_tone(self.problem, "danger")
        self.apply_button = button("Apply", self._read_fields, "primary")
        self.apply_button.setDefault(True)
        buttons = row(
            button("Load…", self._choose_archive),
            button("Clear all", self._clear),
            STRETCH,
            button("Cancel", self.reject),
            self.apply_button,
        )
        scroller = Scroller(column(grid, STRETCH))
        layout = column(label(_INTRODUCTION, "muted", wrap=True), spacing=12, margins=18)
        layout.addWidget(scroller, 1)
        layout.addLayout(column(self.problem, buttons))
        self.setLayout(layout)
        self.resize(620, min(540, self.sizeHint().height()))
        workspace.next_run.model_changed.connect(self._leave)
        self._show_values(workspace.next_run.values)

    def done(self, result: int) -> None:
        self._reader.cancel()
        self._workspace.next_run.model_changed.disconnect(self._leave)
        super().done(result)

    def _leave(self) -> None:
        self.reject()

    def _show_values(self, values: dict[str, Any]) -> None:
        self._known |= values
        self.problem.clear()
        for name, value in values.items():
            self.fields[name].setText(_text_of(value))

    def _clear(self) -> None:
        for field in self.fields.values():
            field.clear()

    def _choose_array(self, field: QLineEdit) -> None:
        if path := dialogs.ask_open(self, "Input value", "NumPy arrays and ONNX tensors (*.npy *.pb)"):
            field.setText(str(path))

    def _choose_archive(self) -> None:
        if path := dialogs.ask_open(self, "Input values", "NumPy arrays and ONNX tensors (*.npz *.npy *.pb)"):
            # A file dialog picks no folder, so one input of a test data set stands for all of them.
            source = path.parent if is_numbered_input(path) else path
            self._reader.start(
                lambda _: read_values(source, self._model), self._show_values, self._show_problem
            )

    def _read_fields(self) -> None:
        texts = {name: text for name, field in self.fields.items() if (text := field.text().strip())}
        known, model = dict(self._known), self._model

        def read(name: str, text: str) -> Any:
            if name in known and text == _text_of(known[name]):
                return known[name]
            try:
                return parse_value(text)
            except Exception as error:
                raise InputError(f"{name}: {describe(error).message}") from error

        def read_all(cancel: Event) -> dict[str, Any]:
            values = {name: read(name, text) for name, text in texts.items()}
            model.resolve(values=values, cancel=cancel)  # refuses a wrong type or rank beside the field
            return values

        self._reader.start(read_all, self._apply, self._show_problem)

    def _apply(self, values: dict[str, Any]) -> None:
        self._workspace.next_run.set_values(values)
        self.accept()

    def _show_problem(self, error: Exception) -> None:
        self.problem.setText(describe(error).message)
