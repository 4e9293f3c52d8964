"""The window: where the panels stand, and what a drop and a close do."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QPoint, QRect, QSize, Qt
from PySide6.QtGui import (
    QCloseEvent,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDropEvent,
    QGuiApplication,
    QIcon,
    QResizeEvent,
)
from PySide6.QtWidgets import QDialog, QMainWindow, QSplitter, QStackedWidget

from arenascope_app.gui import help, recovery, settings, wording
from arenascope_app.gui.exporter import Exporter
from arenascope_app.gui.failure_cards import FailureCards
from arenascope_app.gui.kit.tasks import close_tasks
from arenascope_app.gui.kit.widgets import column, frame, holder
from arenascope_app.gui.menus import MenuActors, Menus
from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.adapter_panel import AdapterPanel
from arenascope_app.gui.panels.model_panel import ModelPanel
from arenascope_app.gui.panels.notices import Notice, Notices
from arenascope_app.gui.panels.program_panel import ProgramPanel
from arenascope_app.gui.panels.queue_panel import QueuePanel
from arenascope_app.gui.panels.run_editor import RunEditor
from arenascope_app.gui.panels.runtime_dialog import RuntimeDialog
from arenascope_app.gui.panels.tiles import Tiles
from arenascope_app.gui.panels.top_bar import TopBar
from arenascope_app.gui.panels.verdict_panel import VerdictPanel
from arenascope_app.gui.panels.view_tabs import ViewTabs
from arenascope_app.gui.panels.welcome import DropOverlay, Welcome
from arenascope_app.gui.preferences import Preferences
from arenascope_app.gui.starting import first_size
from arenascope_app.gui.views.fit import FitView
from arenascope_app.gui.watcher import Watcher
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor import journal
from arenascope_app.monitor.launch import LaunchOptions
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.worker import Sink
from arenascope_resources import ICONS

_GAP = 8
_LEAST_CENTRE = QSize(460, 240)  # a full HD screen at 200% is only 960 by 540
_LOW_WINDOW = 680
_STATUS_MS = 12_000
_CLOSE_SECONDS = 10  # after that the driver is taken to hang, and the process ends without the worker


class MainWindow(QMainWindow):
    def __init__(
        self,
        options: LaunchOptions,
        sinks: Iterable[Sink] = (),
        settings_path: Path | None = None,
        journal_folder: Path | None = None,
    ) -> None:
        super().__init__()
        self._options = options
        self.journal_folder = journal_folder
        self._journal = journal.Journal(journal_folder)
        self.worker_ended = False
        workspace = self.workspace = Workspace(options.session, [self._journal.write, *sinks], self)
        self.preferences = Preferences(self, workspace, settings_path or settings.default_path())
        self.preferences.apply_theme()
        self.preferences.restore_runtime(choose=not options.runtime_given)
        self.opener, self.exporter = Opener(self, workspace), Exporter(self, workspace)
        self.watcher = Watcher(self, workspace, self.opener, journal_folder, self._show_traffic)
        self.setWindowIcon(QIcon(str(ICONS / "arenascope.png")))
        self.setAcceptDrops(True)
        self._build_panels()
        self._build_header()
        self.statusBar().setSizeGripEnabled(False)
        self.statusBar().setContentsMargins(6, 0, 10, 0)
        self.overlay = DropOverlay(self)
        self.failures = FailureCards(
            workspace, self.notices, self.opener, self.copy_diagnostics, self.edit_runtime
        )

        workspace.histories.changed.connect(self._show_state)
        workspace.setup.changed.connect(self._show_state)
        workspace.setup.searched.connect(self._start)
        workspace.next_run.model_changed.connect(self._take_model)
        self.opener.opened.connect(self.preferences.add_recent)
        self.opener.remarked.connect(self._show_notes)
        self.exporter.written.connect(partial(self.notices.withdraw, "file"))
        for speaker in (self.opener, self.exporter):
            speaker.said.connect(self.say)
        self.resize(first_size(self.screen()))
        self._set_default_sizes()
        self.preferences.restore_layout()
        self.welcome.show_recent(self.preferences.settings.recent)
        self.welcome.open_button.setFocus()
        self._show_state()

    def _build_panels(self) -> None:
        workspace = self.workspace
        self.model_panel, self.editor = ModelPanel(workspace), RunEditor(workspace)
        self.queue_panel = QueuePanel(workspace)
        left = column(self.model_panel, self.editor, self.queue_panel, spacing=_GAP)
        left.setStretch(0, 1)

        self.notices, self.tiles = Notices(), Tiles(workspace)
        self.tabs = ViewTabs(workspace)
        self.welcome = Welcome(workspace, self.opener)
        self._pages = QStackedWidget()
        self._pages.setMinimumSize(_LEAST_CENTRE)
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(
            holder(column(self.tiles, frame(column(self.tabs, margins=(0, 2, 0, 4))), spacing=_GAP))
        )

        self.adapter_panel = AdapterPanel(workspace, self.edit_runtime)
        self.verdict_panel = VerdictPanel(workspace)
        self.program_panel = ProgramPanel(workspace, self.watcher.fit, self.watcher.replay)
        right = column(self.adapter_panel, self.program_panel, self.verdict_panel, spacing=_GAP)
        right.setStretchFactor(self.verdict_panel, 1)

        self.sides = {"left": holder(left), "right": holder(right)}
        self._splitter = QSplitter(childrenCollapsible=False, handleWidth=_GAP)
        self._splitter.setObjectName("panels")
        centre = holder(column(self.notices, self._pages, spacing=_GAP))
        for part in (self.sides["left"], centre, self.sides["right"]):
            self._splitter.addWidget(part)
        self._splitter.setStretchFactor(1, 1)
        self.setCentralWidget(holder(column(self._splitter, margins=(_GAP, 0, _GAP, 0))))

    def _build_header(self) -> None:
        self.menus = Menus(
            self,
            self.workspace,
            MenuActors(
                opener=self.opener,
                exporter=self.exporter,
                editor=self.editor,
                preferences=self.preferences,
                journal_folder=self.journal_folder,
                watch=lambda: self.watcher.ask(self.preferences.settings),
                toggle_pause=self.queue_panel.toggle_pause,
                edit_limit=self.edit_limit,
                edit_runtime=self.edit_runtime,
                toggle_panels=self.toggle_panels,
                reset_layout=self.reset_layout,
                copy_diagnostics=self.copy_diagnostics,
            ),
        )
        export = self.menus.commands["Export CSV"]
        bar = TopBar(self.workspace, self.menus, self.opener.ask, export, self.edit_runtime)
        self.runtime_picker, self.adapter_picker = bar.runtime_picker, bar.device_picker
        self.limit_picker, self.export_button = bar.limit_picker, bar.export_button
        self.setMenuWidget(bar)

    def _start(self) -> None:
        """Runs once the adapters are known, so that the first session is on the remembered one."""
        if OUR_RUNTIME not in self.workspace.setup.devices:
            return
        self.workspace.setup.searched.disconnect(self._start)
        for part in (*self.sides.values(), self._pages):
            part.ensurePolished()  # now, and not while a model's loading competes for the interpreter
        self.preferences.restore_adapter()
        options = self._options
        if options.loaded:
            self.opener.open_loaded(options.loaded, options.runs)
        elif options.path is not None:
            self.opener.open([options.path], options.runs)
        elif (failure := self.workspace.setup.failure) and failure.kind == "adapter":
            self.workspace.queue.failed.emit(failure, None)
        recovery.offer(self.notices, self.opener, self.journal_folder)

    # Commands

    def say(self, text: str) -> None:
        self.statusBar().showMessage(text, _STATUS_MS)

    def edit_limit(self) -> None:
        self.limit_picker.setFocus()
        self.limit_picker.lineEdit().selectAll()  # type: ignore[union-attr]

    def edit_runtime(self) -> None:
        RuntimeDialog(self.workspace, self).open()

    def toggle_panels(self, side: str) -> None:
        stored = self.preferences.settings
        stored.hidden_panels = sorted({*stored.hidden_panels} ^ {side})
        self._show_state()

    def reset_layout(self) -> None:
        self.preferences.settings.hidden_panels, self.preferences.settings.splitters = [], {}
        self._show_state()
        self._set_default_sizes()

    def copy_diagnostics(self) -> None:
        QGuiApplication.clipboard().setText(help.diagnostics(self.workspace, self.failures.last))
        self.say("Copied the diagnostics. They name the model and its shapes, and hold none of its data.")

    # State

    def _set_default_sizes(self) -> None:
        side = max(264, 20 * self.fontMetrics().horizontalAdvance("nn") - 20)
        self._splitter.setSizes([side, self.width() - 2 * side - 4 * _GAP + 16, side - 16])

    def _show_state(self) -> None:
        workspace, hidden = self.workspace, self.preferences.settings.hidden_panels
        source = workspace.histories.shown
        self._pages.setCurrentIndex(int(source is not None))
        self.sides["left"].setVisible(workspace.next_run.model is not None and "left" not in hidden)
        self.sides["right"].setVisible(source is not None and "right" not in hidden)
        self.program_panel.setVisible(self.program_panel.applies)
        self.adapter_panel.setVisible(not self.program_panel.applies)
        # Qt would take [*] for its "modified" mark.
        self.setWindowTitle(
            f"{source.name.replace('[*]', '[*][*]')} – Arenascope" if source else "Arenascope"
        )

    def _take_model(self) -> None:
        self._show_state()
        for key in ("run", "file", "notes"):
            self.notices.withdraw(key)
        self.editor.focus_first_field()

    def _show_traffic(self, path: Path) -> None:
        fit = self.tabs.view("Fit")
        assert isinstance(fit, FitView)
        fit.traffic.open(path)
        fit.pages.setCurrentWidget(fit.traffic)
        self.workspace.show_view("Fit")

    def _show_notes(self, name: str, notes: Sequence[str]) -> None:
        if self.failures.last is not None and self.failures.last.message in notes:
            self.notices.withdraw("run")  # it is open for planning, as the note says
        if notes:
            title = f"{wording.counted(len(notes), 'note')} on {name}"
            self.notices.post("notes", Notice("warning", title, "\n".join(notes)))

    # Events

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.queue_panel.set_rows_shown(1 if self.height() < _LOW_WINDOW else 2)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if paths := _local_files(event.mimeData()):
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would have the source delete the file
            event.accept()
            self.overlay.text.setText(
                f"Drop to open {paths[0].name if len(paths) == 1 else f'{len(paths)} files'}"
            )
            self.overlay.setGeometry(QRect(self._splitter.mapTo(self, QPoint()), self._splitter.size()))
            self.overlay.show()
            self.overlay.raise_()

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self.overlay.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self.overlay.hide()
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.activateWindow()  # the keyboard is still with the program that the file came from
        paths = _local_files(event.mimeData())
        self.opener.open(
            paths, beside=self.workspace.models.are_several and len(paths) == 1 and paths[0].is_file()
        )

    def closeEvent(self, event: QCloseEvent) -> None:
        """Asks nothing: what was run stays under File > Earlier histories."""
        self.preferences.close()
        for dialog in self.findChildren(QDialog):
            dialog.reject()
        self.hide()
        self.workspace.queue.cancel()
        close_tasks(self)
        self.worker_ended = self.workspace.close(_CLOSE_SECONDS)
        self.watcher.close()
        if self.worker_ended:
            self._journal.close(keep=True)
        event.accept()


def _local_files(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
