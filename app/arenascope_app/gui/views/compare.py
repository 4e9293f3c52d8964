"""The Compare tab: any two histories, with their differences."""

from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from arenascope_app.analysis.comparison import write_csv
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import button, column, icon_button, label, row
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.compare_figures import Digest
from arenascope_app.gui.views.compare_rerun import Rerun, has_runs
from arenascope_app.gui.views.compare_result import CompareResult
from arenascope_app.gui.views.controls import Choice, Notice
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.state.named_history import NamedHistory

_SHAPES_SAMPLED = 1000


class CompareView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._pair: list[NamedHistory | None] = [None, None]
        self._known: list[NamedHistory] = []
        self._compared: tuple[NamedHistory, NamedHistory, int] | None = None
        # These outlive the view's being hidden, so they are not its children.
        self._opening, self._exporting = LatestTask(workspace), LatestTask(workspace)
        self.rerun = Rerun(workspace, self)
        self.sides = [Choice("History A", 6), Choice("History B", 6)]
        self.swap_button = icon_button("swap", "Swap A and B", self.swap)
        self.export_button = button("Export", self.ask_export, icon="export")
        self.export_button.setAccessibleName("Export the comparison as CSV")
        self._ways = {
            "runtime": ("Arenascope against ONNX Runtime", self.rerun.on_other_runtime),
            "model": ("Same runs on another model…", self.ask_model),
            "mode": ("Fused against as written", self.rerun.in_other_mode),
            "file": ("Open a CSV or ONNX Runtime profile…", self.ask_file),
        }
        self.menu = QMenu(self)
        self.menu_actions = {key: QAction(text, self) for key, (text, _) in self._ways.items()}
        for key, action in self.menu_actions.items():
            action.triggered.connect(lambda _=False, key=key: self._ways[key][1]())
            self.menu.addAction(action)
        self.way_buttons = {key: button(text, act) for key, (text, act) in self._ways.items()}
        ways = column(*self.way_buttons.values(), margins=(0, 8, 0, 0))
        self.message.extras.addLayout(row(None, ways, None))
        add_button = button(
            "Add…", lambda: self.menu.popup(add_button.mapToGlobal(add_button.rect().bottomLeft()))
        )
        add_button.setAccessibleName("Add a history to compare")
        controls = row(
            *(label("A", "strong"), self.sides[0], self.swap_button, label("B", "strong"), self.sides[1]),
            *(add_button, self.export_button),
        )
        for index, side in enumerate(self.sides):
            controls.setStretchFactor(side, 1)
            side.chosen.connect(lambda source, index=index: self._choose(index, source))
        self.notice = Notice()
        self.result = CompareResult(workspace.report)
        self.arrange(controls, column(self.notice, self.result, spacing=8))

        self.rerun.done.connect(self.show_pair)
        for signal in (
            workspace.histories.changed,
            workspace.histories.appended,
            workspace.setup.changed,
            self.rerun.changed,
        ):
            signal.connect(self.invalidate)

    @property
    def busy(self) -> bool:
        return super().busy or self.rerun.active

    def refresh(self) -> None:
        sources = [source for source in self.workspace.histories.all if has_runs(source)]
        if any(source not in self._known for source in sources):
            self._known = sources
            self._pair = [_best_partner(sources), sources[-1]]
        self._offer_ways(shown=len(sources) < 2 and not self.rerun.active)
        self.controls.setVisible(len(sources) > 1)
        if self.rerun.active:
            self.show_message(
                "Running both sides",
                "The queue shows the progress.",
                busy=True,
                action=("Cancel", self.rerun.cancel),
            )
            self.forget()
        elif len(sources) < 2:
            waiting = f"{sources[0].name} needs a second side." if sources else "Make both sides here."
            detail = f"See what int8 or fusion saves, or how another runtime differs. {waiting}"
            self.show_message("Compare two histories", detail, icon="swap")
        else:
            for side, source in zip(self.sides, self._pair, strict=True):
                side.offer({one: _title(one) for one in sources}, source)
            self._compare(self.sides[0].key, self.sides[1].key)

    def forget(self) -> None:
        self.task.cancel()
        self._compared = None

    def show_pair(self, a: NamedHistory | None, b: NamedHistory | None) -> None:
        if a is not None and b is not None and a is not b and has_runs(a) and has_runs(b):
            self._pair, self._known = [a, b], list(filter(has_runs, self.workspace.histories.all))
        self.invalidate()

    def swap(self) -> None:
        self.show_pair(self.sides[1].key, self.sides[0].key)

    def ask_model(self) -> None:
        model = self.workspace.next_run.model
        folder = model.path.parent if model is not None and model.path else None
        path = dialogs.ask_open(self, "Model to compare with", "ONNX models (*.onnx);;All files (*)", folder)
        if path is not None:
            self.rerun.on_model(path)

    def ask_file(self) -> None:
        filters = "Histories and profiles (*.csv *.json);;All files (*)"
        if (path := dialogs.ask_open(self, "History to compare with", filters)) is not None:
            workspace = self.workspace
            self._opening.start(
                lambda _: NamedHistory.of_file(open_history(path)), workspace.histories.add, workspace.report
            )

    def ask_export(self) -> None:
        digest = self.result.digest
        if digest is not None and (
            path := dialogs.ask_save(self, "Export comparison", "comparison.csv", "CSV (*.csv)")
        ):
            self._exporting.start(
                lambda _: write_csv(digest.comparison, digest.names, path),
                lambda _: self._exported(path),
                self.workspace.report,
            )

    def _exported(self, path: Path) -> None:
        self.notice.say(
            f"Exported the comparison to {path}.", "good", action=("Dismiss", lambda: self.notice.say(""))
        )

    def _offer_ways(self, *, shown: bool) -> None:
        can_run = self.workspace.next_run.model is not None and self.workspace.setup.can_run
        for key in self._ways:
            enabled = key == "file" or (can_run and not self.rerun.active)
            enabled &= key != "runtime" or self.workspace.next_run.plannable is not None
            self.menu_actions[key].setEnabled(enabled)
            self.way_buttons[key].setEnabled(enabled)
            self.way_buttons[key].setVisible(shown)

    def _choose(self, index: int, source: NamedHistory) -> None:
        self._pair[index] = source
        self.invalidate()

    def _compare(self, a: NamedHistory, b: NamedHistory) -> None:
        wanted = (a, b, len(a.history) + len(b.history))
        same_sides = self._compared is not None and self._compared[:2] == (a, b)
        if same_sides and self.task.busy and wanted != self._compared:
            self.invalidate()  # let it finish, or a long queue would keep it from ever doing so
        elif wanted != self._compared:
            self._compared = wanted
            if not same_sides:
                self.export_button.setEnabled(False)
                self.notice.say(_caveat(a, b))
            self.task.start(lambda _: Digest.of(a, b), self._show, self.show_error)

    def _show(self, digest: Digest) -> None:
        self.result.show_digest(digest)
        self.export_button.setEnabled(True)
        self.show_content()


def _title(source: NamedHistory) -> str:
    said = source.runtime == OUR_RUNTIME or source.runtime in source.name
    return source.name if said else f"{source.name} ({source.runtime})"


def _caveat(a: NamedHistory, b: NamedHistory) -> str:
    """What makes the two sides' figures less than like for like."""
    if a.runtime != b.runtime:
        whole = a.has("constant_bytes") and b.has("constant_bytes")
        advice = ", so only the totals are like for like" if whole else ""
        return (
            f"ONNX Runtime counts weights in its arena, and Arenascope does not{advice}."
            if {a.runtime, b.runtime} == {OUR_RUNTIME, ONNX_RUNTIME}
            else "Each runtime counts its memory in its own way."
        )
    first, second = (source.history[int(source.history.rows("run")[0])].adapter for source in (a, b))
    return f"A ran on {first} and B on {second}, so their times do not compare." if first != second else ""


def _best_partner(sources: list[NamedHistory]) -> NamedHistory:
    """For the newest source: one that ran the same shapes, in the same mode if possible, and recently."""
    newest = sources[-1]

    def shapes(source: NamedHistory) -> set[str]:
        history = source.history
        return set(map(history.text, history.codes("shapes")[history.rows("run")[:_SHAPES_SAMPLED]]))

    def likeness(source: NamedHistory) -> tuple[bool, bool]:
        shared = not shapes(source).isdisjoint(shapes(newest))
        return shared, shared and source.target == newest.target

    return max(reversed(sources[:-1]), key=likeness, default=newest)
