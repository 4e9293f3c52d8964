"""The menu bar: every command, with its shortcut and when it applies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar, QMessageBox, QWidget

from arenascope_app.gui import help
from arenascope_app.gui.exporter import Exporter
from arenascope_app.gui.kit.chart import Chart
from arenascope_app.gui.kit.widgets import plain_caption
from arenascope_app.gui.opener import Opener
from arenascope_app.gui.panels.run_editor import RunEditor
from arenascope_app.gui.panels.view_tabs import VIEWS
from arenascope_app.gui.preferences import Preferences
from arenascope_app.gui.settings import THEMES
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor import journal
from arenascope_app.monitor.snapshot import OUR_RUNTIME


@dataclass(frozen=True, kw_only=True)
class MenuActors:
    """What carries out the commands that the workspace does not."""

    opener: Opener
    exporter: Exporter
    editor: RunEditor
    preferences: Preferences
    journal_folder: Path | None
    watch: Callable[[], None]
    toggle_pause: Callable[[], None]
    edit_limit: Callable[[], None]
    edit_runtime: Callable[[], None]
    toggle_panels: Callable[[str], None]
    reset_layout: Callable[[], None]
    copy_diagnostics: Callable[[], None]


class Menus(QMenuBar):
    def __init__(self, window: QWidget, workspace: Workspace, actors: MenuActors) -> None:
        super().__init__(nativeMenuBar=False)
        self.setAccessibleName("Menus")
        self._window, self._workspace, self._actors = window, workspace, actors
        self.commands: dict[str, QAction] = {}
        """By their text, without the marks for the mnemonic and for a dialog."""
        self._conditions: list[tuple[QAction, Callable[[], object]]] = []
        self._add_file_menu()
        self._add_session_menu()
        self._add_view_menu()
        self._add_help_menu()
        for signal in (
            workspace.histories.changed,
            workspace.next_run.inputs_changed,
            workspace.queue.changed,
            workspace.histories.appended,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def _add(
        self,
        menu: QMenu,
        text: str,
        act: Callable[[], object],
        keys: str = "",
        when: Callable[[], object] | None = None,
    ) -> QAction:
        action = QAction(text, self)  # PySide 6.8 can lose an action that only a menu owns
        menu.addAction(action)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: act())
        self.commands[text.replace("&", "").rstrip("…")] = action
        if when is not None:
            self._conditions.append((action, when))
        return action

    def _has_model(self) -> bool:
        return self._workspace.next_run.model is not None

    def _has_snapshot(self) -> bool:
        return self._workspace.histories.snapshot is not None

    def _has_steps(self) -> bool:
        return self._workspace.next_run.plannable is not None and self._workspace.next_run.has_plans

    def _add_file_menu(self) -> None:
        actors, menu = self._actors, self.addMenu("&File")
        self._add(menu, "&Open…", actors.opener.ask, "Ctrl+O")
        self._add(menu, "&Add a model…", actors.opener.ask_beside)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        self.earlier = menu.addMenu("Earlier &histories")
        self.earlier.aboutToShow.connect(self._list_earlier)
        self._add(menu, "&Watch a program…", actors.watch, "Ctrl+Shift+O")
        examples = menu.addMenu("E&xamples")
        self._add(examples, "Play the &reference case", actors.opener.play_reference)
        self._add(examples, "Explore &attention", actors.opener.play_example)
        menu.addSeparator()
        self._add(menu, "&Export CSV…", actors.exporter.ask_csv, "Ctrl+E", self._has_snapshot)
        self._add(menu, "Export re&port…", actors.exporter.ask_report, "", self._has_snapshot)
        self._add(menu, "Export Chrome &trace…", actors.exporter.ask_trace, "Ctrl+Shift+E", self._has_steps)
        self.charts = menu.addMenu("Save &chart")
        self.charts.aboutToShow.connect(self._list_charts)
        menu.addSeparator()
        self._add(menu, "&Quit", self._window.close, "Ctrl+Q")

    def _add_session_menu(self) -> None:
        editor, workspace, menu = self._actors.editor, self._workspace, self.addMenu("&Session")
        self._add(menu, "&Run", editor.run, "Ctrl+R", self._has_model)
        self._add(menu, "S&weep…", editor.sweep, "Ctrl+Shift+R", lambda: workspace.next_run.shapes)
        self._add(menu, "Soa&k", workspace.soak, "Ctrl+K", self._has_model)
        menu.addSeparator()
        self._add(menu, "&Edit shapes", editor.focus_first_field, "Ctrl+L", self._has_model)
        self._add(menu, "Input &values…", editor.edit_values, "Ctrl+I", self._has_model)
        self._add(menu, "&As written", editor.as_written.toggle, "Ctrl+G").setCheckable(True)
        self._add(
            menu,
            "Make it &fit",
            lambda: workspace.setup.set_make_fit(not workspace.setup.target.make_fit),
            "Ctrl+Shift+M",
            lambda: workspace.setup.runtime == OUR_RUNTIME,
        ).setCheckable(True)
        self._add(menu, "Memory &limit", self._actors.edit_limit, "Ctrl+M")
        self._add(menu, "&ONNX Runtime settings…", self._actors.edit_runtime)
        menu.addSeparator()
        self._add(menu, "&Pause", self._actors.toggle_pause, "Ctrl+P").setCheckable(True)
        self._add(menu, "&Cancel all", workspace.queue.cancel, "Ctrl+.", lambda: workspace.queue.state.jobs)
        menu.addSeparator()
        self._add(menu, "&Trim", workspace.trim, "Ctrl+T", self._has_model)
        self._add(menu, "&New session", workspace.new_session, "Ctrl+N", self._has_model)

    def _add_view_menu(self) -> None:
        actors, menu = self._actors, self.addMenu("&View")
        for number, title in enumerate(VIEWS, 1):
            self._add(
                menu,
                f"&{title}",
                partial(self._workspace.show_view, title),
                f"Ctrl+{number}",
                lambda: self._workspace.histories.shown,
            )
        menu.addSeparator()
        for side, keys in (("left", "F9"), ("right", "Shift+F9")):
            action = self._add(
                menu, f"&{side.capitalize()} panels", partial(actors.toggle_panels, side), keys
            )
            action.setCheckable(True)
            action.setChecked(side not in actors.preferences.settings.hidden_panels)
        self._add(menu, "Reset la&yout", self._reset_layout)
        themes, group = menu.addMenu("T&heme"), QActionGroup(self)
        for name in THEMES:
            action = self._add(themes, f"&{name.capitalize()}", partial(actors.preferences.set_theme, name))
            action.setCheckable(True)
            action.setChecked(name == actors.preferences.settings.theme)
            group.addAction(action)

    def _add_help_menu(self) -> None:
        actors, menu = self._actors, self.addMenu("&Help")
        self._add(menu, "What each &number means", lambda: help.show_numbers(self._window), "F1")
        self._add(menu, "&Keyboard", self._show_keyboard)
        self._add(menu, "Copy &diagnostics", actors.copy_diagnostics)
        menu.addSeparator()
        self._add(menu, "&About Arenascope", self._show_about)

    def _refresh(self) -> None:
        for action, applies in self._conditions:
            action.setEnabled(bool(applies()))
        self.commands["As written"].setChecked(not self._workspace.setup.target.optimize)
        self.commands["Make it fit"].setChecked(self._workspace.setup.target.make_fit)
        self.commands["Pause"].setChecked(self._workspace.queue.state.paused)

    def _reset_layout(self) -> None:
        self._actors.reset_layout()
        for name in ("Left panels", "Right panels"):
            self.commands[name].setChecked(True)

    def _fill(self, menu: QMenu, entries: list[tuple[str, Callable[[], object]]]) -> None:
        menu.clear()
        for text, act in entries:
            shown = self.fontMetrics().elidedText(" ".join(text.split()), Qt.TextElideMode.ElideMiddle, 560)
            menu.addAction(plain_caption(shown)).triggered.connect(lambda _=False, act=act: act())
        if not entries:
            menu.addAction("None").setEnabled(False)

    def _list_recent(self) -> None:
        names, opener = self._actors.preferences.settings.recent, self._actors.opener
        self._fill(self.recent, [(name, partial(opener.open, [Path(name)])) for name in names])

    def _list_earlier(self) -> None:
        open_journal = self._actors.opener.open_journal
        kept = journal.kept(self._actors.journal_folder)
        self._fill(
            self.earlier,
            [(f"{k.modified:%Y-%m-%d %H:%M}, {k.model}", partial(open_journal, k.read)) for k in kept],
        )

    def _list_charts(self) -> None:
        charts = [chart for chart in self._window.findChildren(Chart) if chart.isVisible()]
        self._fill(self.charts, [(f"{chart.title.text()}…", chart.ask_save) for chart in charts])

    def _show_keyboard(self) -> None:
        help.HelpPage(self._window, "Keyboard", help.shortcuts_markdown(self.commands), 560).show()

    def _show_about(self) -> None:
        box = QMessageBox(self._window)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setWindowTitle("About Arenascope")
        box.setIconPixmap(self._window.windowIcon().pixmap(64))
        box.setText(f"Arenascope {help.version()}")
        box.setInformativeText(
            "Measures and explains the GPU memory of ONNX models, on its own Vulkan runtime and on "
            "ONNX Runtime.\n\n"
            "The window is built with Qt for Python (LGPL 3) and pyqtgraph (MIT)."
        )
        box.open()
