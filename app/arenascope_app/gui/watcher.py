"""Starts watches from the window, and turns what they saw into traffic for a model."""

import csv
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from PySide6.QtWidgets import QWidget

from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.watch_dialog import WatchDialog
from arenascope_app.gui.settings import Settings
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.history import History
from arenascope_app.monitor.journal import Journal
from arenascope_app.watching.watch import Watch


class Watcher:
    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        opener: Opener,
        journal_folder: Path | None,
        show_traffic: Callable[[Path], None],
    ) -> None:
        self._window, self._workspace, self._opener = window, workspace, opener
        self._journal_folder, self._show_traffic = journal_folder, show_traffic
        self._scratch: TemporaryDirectory[str] | None = None

    def ask(self, settings: Settings) -> None:
        WatchDialog(self._window, settings, self._start).open()

    def fit(self, model: str) -> None:
        if files := self._files_of(model):
            self._opener.open(files[:1], then=partial(self._show_traffic, files[1]))

    def replay(self, model: str) -> None:
        if files := self._files_of(model):
            self._opener.open(files)

    def close(self) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()

    def _start(self, watch: Watch) -> None:
        self._workspace.watches.start(watch, Journal(self._journal_folder))
        self._workspace.show_view("Timeline")

    def _files_of(self, model: str) -> tuple[Path, Path] | None:
        """The model's file, which only a live watch knows, and one with its shapes so far."""
        source = self._workspace.histories.shown
        assert source is not None
        record = self._workspace.watches.of(source)
        path = record.watch.path_of(model) if record else None
        if path is None or not path.is_file():
            path = dialogs.ask_open(self._window, f"Where is {model}?", "ONNX models (*.onnx *.ort)")
        if path is None:
            return None
        self._scratch = self._scratch or TemporaryDirectory(prefix="arenascope-", ignore_cleanup_errors=True)
        traffic = Path(mkdtemp(dir=self._scratch.name), "watched runs.csv")
        with traffic.open("w", encoding="utf-8", newline="") as file:
            rows = (("run", shapes) for shapes in _shapes_of(source.history, model))
            csv.writer(file).writerows([("event", "shapes"), *rows])
        return path, traffic


def _shapes_of(history: History, model: str) -> list[str]:
    rows = history.rows("run")
    settings = history.codes("setting")[rows]
    codes, firsts = np.unique(settings, return_index=True)
    own = [
        code for code, first in zip(codes, rows[firsts], strict=True) if history[int(first)].model == model
    ]
    return list(map(history.text, history.codes("shapes")[rows[np.isin(settings, own)]].tolist()))
