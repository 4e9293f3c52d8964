"""Keeps the settings and the window in step."""

import copy
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QByteArray, QObject, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QSplitter, QWidget

from arenascope_app.gui import settings
from arenascope_app.gui.kit import style
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.ort.settings import full_name

_SAVE_DELAY_MS = 1000


class Preferences(QObject):
    """Saves soon after each change and not only on closing, so that a crash forgets nothing."""

    def __init__(self, window: QWidget, workspace: Workspace, path: Path) -> None:
        super().__init__(window)
        self._window, self._workspace, self._path = window, workspace, path
        self.settings = settings.load(path)
        self._timer = QTimer(self, singleShot=True, interval=_SAVE_DELAY_MS)
        self._timer.timeout.connect(self._save_in_background)
        self._saving = LatestTask(self)
        self._seen = workspace.setup.runtime, dict(workspace.setup.asked)
        workspace.next_run.model_changed.connect(self._restore_shapes)
        workspace.next_run.plan_changed.connect(self._remember_shapes)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self.apply_theme)

    def apply_theme(self) -> None:
        style.apply_theme(style.theme_named(self.settings.theme))

    def set_theme(self, name: str) -> None:
        self.settings.theme = name
        self.apply_theme()
        self._timer.start()

    def add_recent(self, path: Path) -> None:
        self.settings.add_recent(path)
        self._timer.start()

    def restore_runtime(self, *, choose: bool) -> None:
        """What the command line has said holds for this launch, and is not remembered."""
        setup, stored = self._workspace.setup, self.settings
        setup.provider_options = {name: tuple(each.items()) for name, each in stored.provider_options.items()}
        theirs = setup.asked[ONNX_RUNTIME]
        if setup.runtime != ONNX_RUNTIME:
            provider = full_name(stored.provider or None)
            theirs = replace(theirs, provider=provider, options=setup.provider_options.get(provider, ()))
        theirs = replace(theirs, python=theirs.python or stored.python or None)
        setup.set_target(theirs, choose=choose and stored.runtime == ONNX_RUNTIME)

    def restore_adapter(self) -> None:
        """Call once the adapters are known. One that has gone leaves the default in place."""
        setup = self._workspace.setup
        same = [a.index for a in setup.adapters if a.name == self.settings.adapter and not a.missing_features]
        if same and setup.asked[OUR_RUNTIME].adapter is None:
            setup.set_adapter(self.settings.adapter_index if self.settings.adapter_index in same else same[0])
        self._seen = setup.runtime, dict(setup.asked)
        setup.changed.connect(self._remember_choices)

    def restore_layout(self) -> None:
        self._window.restoreGeometry(QByteArray.fromHex(self.settings.geometry.encode()))
        for splitter in self._splitters():
            sizes = self.settings.splitters.get(splitter.objectName(), [])
            if len(sizes) == splitter.count() and all(sizes):
                splitter.setSizes(sizes)
            splitter.splitterMoved.connect(self._remember_splitter)

    def close(self) -> None:
        self._timer.stop()
        self._saving.close()
        settings.save(self._current(), self._path)

    def _save_in_background(self) -> None:
        """On a busy disk, syncing the file takes half a second."""
        current = self._current()
        self._saving.start(
            lambda _: settings.save(current, self._path), lambda _: None, self._workspace.report
        )

    def _current(self) -> settings.Settings:
        self.settings.geometry = bytes(self._window.saveGeometry().data()).hex()
        return copy.deepcopy(self.settings)

    def _splitters(self) -> list[QSplitter]:
        return [splitter for splitter in self._window.findChildren(QSplitter) if splitter.objectName()]

    def _remember_choices(self) -> None:
        """Only those that the user has just changed."""
        setup, stored = self._workspace.setup, self.settings
        (runtime, asked), self._seen = self._seen, (setup.runtime, dict(setup.asked))
        ours, theirs = setup.asked[OUR_RUNTIME], setup.asked[ONNX_RUNTIME]
        if runtime != setup.runtime:
            stored.runtime = setup.runtime
        if ours.adapter != asked[OUR_RUNTIME].adapter and (adapter := setup.adapter):
            stored.adapter, stored.adapter_index = adapter.name, adapter.index
        if theirs != replace(asked[ONNX_RUNTIME], optimize=theirs.optimize):
            stored.provider, stored.python = theirs.provider or "", theirs.python or ""
            stored.provider_options[stored.provider] = dict(theirs.options)
        self._timer.start()

    def _remember_splitter(self) -> None:
        splitter = self.sender()
        assert isinstance(splitter, QSplitter)
        if all(splitter.sizes()):  # a hidden part would come back with no size
            self.settings.splitters[splitter.objectName()] = splitter.sizes()
            self._timer.start()

    def _restore_shapes(self) -> None:
        model = self._workspace.next_run.model
        if model is not None and model.path is not None:
            shapes = dict(self.settings.shapes_of(model.path))
            if (freed := self._workspace.next_run.plannable) and freed.batch:
                shapes = {name: size for name, size in shapes.items() if name != "batch"}
            self._workspace.next_run.set_shapes(shapes)

    def _remember_shapes(self) -> None:
        model, refused = self._workspace.next_run.model, self._workspace.next_run.plan_failure
        if model is not None and model.path is not None and not refused:
            self.settings.set_shapes_of(model.path, self._workspace.next_run.shapes)
            self._timer.start()
