"""The Compare tab: any number of histories against the first."""

from functools import partial
from pathlib import Path
from threading import Event

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from arenascope_app.analysis.lineup import Lineup, Memo
from arenascope_app.gui.kit import dialogs
from arenascope_app.gui.kit.choices import Choice
from arenascope_app.gui.kit.tasks import LatestTask
from arenascope_app.gui.kit.widgets import button, column, holder, label, menu_button, plain_caption, row
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.compare_asked import Asked
from arenascope_app.gui.views.compare_rerun import Rerun, has_runs
from arenascope_app.gui.views.compare_result import CompareResult
from arenascope_app.gui.views.controls import BudgetField, Notice, SharedBudget
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.files import open_history
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.report.page import write_report
from arenascope_app.state.named_history import NamedHistory

_SHAPES_SAMPLED = 1000


class CompareView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sides: list[NamedHistory] = []
        self._known: list[NamedHistory] = []
        self._started: tuple[Asked, int, bool] | None = None  # with its rows, and leave to run models
        self._memo: tuple[object, Memo] = (None, {})  # with the input values that it holds for
        self._outputs_for: set[NamedHistory] = set()  # running a model once more needs the user's word
        # These outlive the view's being hidden, so they are not its children.
        self._opening, self._exporting = LatestTask(workspace), LatestTask(workspace)
        self.rerun = Rerun(workspace, self)
        self.first = Choice("The side that the others are set against", 6)
        self.first.chosen.connect(lambda source: self.show_sides([source, *self.sides]))
        self.dimension = Choice("What to make as large as fits", 6)
        self.dimension.chosen.connect(self.invalidate)
        budget = SharedBudget.of(workspace)
        self.budget = BudgetField(budget)
        self._fit_controls = holder(row(label("Largest"), self.dimension, label("in"), self.budget))
        self.export_button = button("Export", self.ask_export, icon="export")
        self.export_button.setAccessibleName("Export the comparison as a report or as CSV")
        self._ways = {
            "runtime": ("Arenascope against ONNX Runtime", self.rerun.on_other_runtime),
            "model": ("Same runs on another model…", self.ask_model),
            "mode": ("Fused against as written", self.rerun.in_other_mode),
            "file": ("Open a CSV or ONNX Runtime profile…", self.ask_file),
        }
        self.menu = QMenu(self)
        self.menu.aboutToShow.connect(self._list_sides)
        self.menu_actions = {key: QAction(text, self) for key, (text, _) in self._ways.items()}
        for key, action in self.menu_actions.items():
            action.triggered.connect(lambda _=False, key=key: self._ways[key][1]())
        self.way_buttons = {key: button(text, act) for key, (text, act) in self._ways.items()}
        ways = column(*self.way_buttons.values(), margins=(0, 8, 0, 0))
        self.message.extras.addLayout(row(None, ways, None))
        sides_button = menu_button("Sides…", self.menu)
        sides_button.setAccessibleName("Add or remove sides")
        controls = row(
            label("A", "strong"), self.first, sides_button, None, self._fit_controls, self.export_button
        )
        controls.setStretchFactor(self.first, 4)
        self.notice = Notice()
        self.result = CompareResult(workspace.report, self._compare_outputs)
        self.arrange(controls, column(self.notice, self.result, spacing=8))

        self.rerun.done.connect(self._take_rerun)
        for signal in (
            workspace.histories.changed,
            workspace.histories.appended,
            workspace.setup.changed,
            workspace.queue.changed,
            budget.changed,
            self.rerun.changed,
        ):
            signal.connect(self.invalidate)

    @property
    def busy(self) -> bool:
        return super().busy or self.rerun.active

    def asked(self) -> Asked:
        """What the controls say at this moment, whether or not its answer has come."""
        if self._memo[0] is not self.workspace.next_run.values:
            self._memo = self.workspace.next_run.values, {}
        outputs = self._outputs_for.issuperset(source for source in self.sides if source.model_file)
        return Asked.of(self.workspace, self.sides, self.dimension.key, outputs=outputs, memo=self._memo[1])

    def refresh(self) -> None:
        sources = [source for source in self.workspace.histories.all if has_runs(source)]
        self._offer_ways(shown=len(sources) < 2 and not self.rerun.active)
        self.controls.setVisible(len(sources) > 1 and not self.rerun.active)
        if self.rerun.active:
            cancel = ("Cancel", self.rerun.cancel)
            self.show_message("Running the sides", "The queue shows the progress.", busy=True, action=cancel)
            self.forget()
        elif len(sources) < 2:
            waiting = f"{sources[0].name} needs a second side." if sources else "Make the sides here."
            detail = f"See what int8 or fusion saves, or how another runtime differs. {waiting}"
            self.show_message("Compare models, runtimes and histories", detail, icon="swap")
        else:
            self._take_sources(sources)
            self.first.offer({one: _title(one) for one in sources}, self.sides[0])
            names = next((one.model_file.dimensions for one in self.sides if one.model_file), ())
            self.dimension.offer({name: name for name in names}, self.dimension.key)
            self._fit_controls.setVisible(bool(names))
            self._compare()

    def forget(self) -> None:
        self.task.cancel()
        self._started = None

    def show_sides(self, sides: list[NamedHistory]) -> None:
        self.sides = list(dict.fromkeys(sides))
        self._known = list(filter(has_runs, self.workspace.histories.all))
        self.invalidate()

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
        asked = self.asked()

        def write(path: Path, cancel: Event) -> None:
            if path.suffix.lower() == ".csv":
                next(asked.answers(cancel)).write_csv(path)
            else:
                write_report(asked.answer(cancel), path)

        kinds = "Report (*.html);;Every run as CSV (*.csv)"
        if path := dialogs.ask_save(self, "Export comparison", "comparison", kinds):
            self._exporting.start(partial(write, path), lambda _: self._exported(path), self.workspace.report)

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

    def _list_sides(self) -> None:
        self.menu.clear()
        for source in self._known:
            action = self.menu.addAction(plain_caption(_title(source)))
            action.setCheckable(True)
            action.setChecked(source in self.sides)
            action.setEnabled(source not in self.sides or len(self.sides) > 2)
            action.triggered.connect(lambda _=False, source=source: self._toggle(source))
        self.menu.addSeparator()
        self.menu.addActions(list(self.menu_actions.values()))

    def _toggle(self, source: NamedHistory) -> None:
        others = [one for one in self.sides if one is not source]
        self.show_sides(others if source in self.sides else [*others, source])

    def _take_sources(self, sources: list[NamedHistory]) -> None:
        """New histories join the sides whose shapes they ran. Any other starts a comparison of its own."""
        sides = [one for one in self.sides if one in sources]
        new = [one for one in sources if one not in self._known]
        if len(sides) > 1 and all(_share_shapes(one, sides[0]) for one in new):
            self.sides = [*sides, *new]
        else:
            partner, newest = _best_partner(sources), sources[-1]
            alike = [one for one in new if _share_shapes(one, newest) and _share_shapes(one, partner)]
            self.sides = [one for one in sources if one in (partner, newest, *alike)]
        self._known = sources

    def _take_rerun(self, *pair: NamedHistory | None) -> None:
        made = [one for one in pair if one is not None and has_runs(one)]
        if len(set(made)) == 2:
            self.show_sides([*self.sides, *made] if set(made) & set(self.sides) else made)
            self._outputs_for.update(self.sides)

    def _compare_outputs(self) -> None:
        self._outputs_for.update(self.sides)
        self.invalidate()

    def _compare(self) -> None:
        asked = self.asked()
        wanted = asked, sum(len(source.history) for source in self.sides), asked.question.outputs
        is_same_question = self._started is not None and self._started[0] == asked
        if is_same_question and self.task.busy and wanted != self._started:
            self.invalidate()  # let it finish, or a long queue would keep it from ever doing so
        elif wanted != self._started:
            self._started = wanted
            if not is_same_question:
                self.notice.say("")
                self.show_busy("Comparing")
            self.task.stream(asked.answers, self._show, self.show_error)

    def _show(self, lineup: Lineup) -> None:
        self.result.show_lineup(lineup)
        self.show_content()


def _title(source: NamedHistory) -> str:
    said = source.runtime == OUR_RUNTIME or source.runtime in source.name
    return source.name if said else f"{source.name} ({source.runtime})"


def _share_shapes(one: NamedHistory, other: NamedHistory) -> bool:
    first, second = (
        set(map(history.text, history.codes("shapes")[history.rows("run")[:_SHAPES_SAMPLED]]))
        for history in (one.history, other.history)
    )
    return not first.isdisjoint(second)


def _best_partner(sources: list[NamedHistory]) -> NamedHistory:
    """For the newest source: one that ran the same shapes, in the same mode if possible, and recently."""
    newest = sources[-1]

    def likeness(source: NamedHistory) -> tuple[bool, bool]:
        shared = _share_shapes(source, newest)
        return shared, shared and source.target == newest.target

    return max(reversed(sources[:-1]), key=likeness)
