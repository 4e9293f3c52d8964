"""The program behind a watched history: how it is doing, its models, and what could not be seen."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import Qt

from arenascope_app.gui import wording
from arenascope_app.gui.kit.cards import Card, Scroller
from arenascope_app.gui.kit.widgets import (
    STRETCH,
    ElidedLabel,
    button,
    clear_layout,
    column,
    label,
    plain_tooltip,
    row,
    set_tone,
)
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.history import History
from arenascope_app.watching.program import ProgramWatch
from arenascope_app.watching.record import Record

_MAX_MODELS = 8
_LONGEST_WORD = 36
_HINTS = {
    "Fit": "Open the model with these runs as its traffic: what share fits, and the best settings.",
    "Replay": "Open the model and run these shapes on the runtime that is chosen above.",
}


class ProgramPanel(Card):
    """`fit` and `replay` get the name of a model of the history on show."""

    def __init__(
        self, workspace: Workspace, fit: Callable[[str], None], replay: Callable[[str], None]
    ) -> None:
        super().__init__("Program")
        self._workspace, self._actions = workspace, {"Fit": fit, "Replay": replay}
        self._counts: dict[str, ElidedLabel] = {}
        self.state = label(role="badge")
        self.name = ElidedLabel(role="strong")
        self.notes = label(role="caption", wrap=True)
        self._models = column(spacing=6)
        self.stop_button = button("Stop watching", self._stop)
        self.stop_button.setToolTip("The process runs on.")
        self.end_button = button("End program", self._end)
        self.end_button.setToolTip("Ask the program to terminate.")
        self.header.addWidget(self.state)
        self.header.setAlignment(self.state, Qt.AlignmentFlag.AlignVCenter)
        self.body.addWidget(Scroller(column(self.name, self._models, self.notes, STRETCH), 70), 1)
        self.body.addLayout(row(self.stop_button, self.end_button, margins=(0, 4, 0, 0)))
        workspace.histories.changed.connect(self._show)
        workspace.histories.appended.connect(self._show)

    @property
    def applies(self) -> bool:
        source = self._workspace.histories.shown
        return self._record is not None or (source is not None and source.is_watched)

    @property
    def _record(self) -> Record | None:
        return self._workspace.watches.of(self._workspace.histories.shown)

    def _show(self) -> None:
        source, record = self._workspace.histories.shown, self._record
        if source is None or not self.applies:
            return
        watch = record.watch if record else None
        is_program, status = isinstance(watch, ProgramWatch), watch.status if watch else None
        self.name.setText(source.name)
        self.state.setText(_state_of(record))
        set_tone(self.state, "warning" if status else "")
        self.notes.setText(wording.wrappable("\n\n".join(record.notes() if record else ()), _LONGEST_WORD))
        self.notes.setVisible(bool(self.notes.text()))
        self.stop_button.setVisible(record is not None and not record.is_over and status is None)
        self.end_button.setVisible(is_program and status is None)
        self._show_models(_runs_by_model(source.history))

    def _show_models(self, runs: dict[str, int]) -> None:
        if list(runs) != list(self._counts):
            clear_layout(self._models)
            self._counts = {model: ElidedLabel(role="caption") for model in runs}
            for model, count in self._counts.items():
                links = [button(text, partial(act, model), "link") for text, act in self._actions.items()]
                for link in links:
                    link.setToolTip(plain_tooltip(_HINTS[link.text()]))
                    link.setAccessibleName(f"{link.text()} {model}")
                self._models.addLayout(column(ElidedLabel(model), row(count, STRETCH, *links), spacing=0))
        for model, count in self._counts.items():
            count.setText(wording.counted(runs[model], "run"))

    def _stop(self) -> None:
        if record := self._record:
            record.watch.stop()

    def _end(self) -> None:
        if (record := self._record) and isinstance(record.watch, ProgramWatch):
            record.watch.program.terminate()


def _state_of(record: Record | None) -> str:
    if record is None:
        return "recorded"
    if (status := record.watch.status) is not None:
        return f"ended with status {status}" if status else "ended"
    return "no longer watched" if record.is_over else "watching"


def _runs_by_model(history: History) -> dict[str, int]:
    rows = history.rows("run")
    codes = history.codes("setting")[rows]
    counts, runs = np.bincount(codes), dict[str, int]()
    for code in np.flatnonzero(counts)[: 4 * _MAX_MODELS]:
        model = history[int(rows[np.argmax(codes == code)])].model
        runs[model] = runs.get(model, 0) + int(counts[code])
    return dict(list(runs.items())[:_MAX_MODELS])
