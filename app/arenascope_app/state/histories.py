"""Every history of this launch, the one on show, and its selected row."""

from collections.abc import Collection

from psygnal import Signal

from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.runtime import AnyModel, stages_of
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target
from arenascope_app.state.named_history import NamedHistory


class Histories:
    """A model has one for each target, and a switch back goes on where that target left off."""

    changed = Signal()  # `all` has a new or a removed entry, or `shown` is another one
    appended = Signal()  # there are new rows; only from `announce`
    selection_changed = Signal()

    def __init__(self) -> None:
        self.all: list[NamedHistory] = []
        """Oldest first."""
        self.live: NamedHistory | None = None
        """That of the open model on the chosen target."""
        self.shown: NamedHistory | None = None
        self.selected_row: int | None = None
        """In `shown`. None means that the window follows the newest row."""
        self.has_news = False
        self._job_on_show = 0

    @property
    def shown_row(self) -> int | None:
        """The selected row, or else the newest."""
        if self.selected_row is None and self.shown is not None and len(self.shown.history):
            return len(self.shown.history) - 1
        return self.selected_row

    @property
    def snapshot(self) -> Snapshot | None:
        """That of `shown_row`."""
        row = self.shown_row
        return None if self.shown is None or row is None else self.shown.history[row]

    def of(self, model: AnyModel | None, target: Target) -> NamedHistory | None:
        """Adapters share a history, as each row names its own."""
        wanted = target.on_any_adapter
        return next((one for one in self.all if model and one.model is model and one.target == wanted), None)

    def select(self, row: int | None) -> None:
        if row != self.selected_row:
            self.selected_row = row
            self.selection_changed.emit()

    def show(self, history: NamedHistory | None) -> None:
        """Adds it to `all` if it is new."""
        self.shown, self.selected_row = history, None
        self.add(history)
        self.selection_changed.emit()

    def add(self, history: NamedHistory | None) -> None:
        if history is not None and history not in self.all:
            history.name = self._unused_name(history.name)
            self.all.append(history)
        self.changed.emit()

    def replace(self, old: NamedHistory, new: NamedHistory) -> None:
        self.all[self.all.index(old)] = new
        if self.shown is old:
            self.show(new)
        else:
            self.changed.emit()

    def drop_if_unused(self, history: NamedHistory) -> None:
        if not history.has_runs and history not in (self.live, self.shown):
            self.all.remove(history)
            self.changed.emit()

    def take_model(
        self, model: AnyModel, target: Target, name: str = "", kept: Collection[AnyModel] = ()
    ) -> None:
        """`kept` are all that stay open."""
        for history in self.all:
            if history.model not in kept:
                history.forget_model()
        self._go_live(self._of_or_new(model, target, name))

    def record(self, event: Recorded) -> None:
        assert self.live is not None and self.live.model is not None
        history = self._of_or_new(event.model or self.live.model, event.target, event.snapshot.model)
        if event.aside or history.model is not self.live.model:
            if history not in self.all:
                self.add(history)
        elif history is not self.live:
            self._go_live(history)
        elif self.shown is not history and event.snapshot.run != 0 and event.job != self._job_on_show:
            self.show(history)  # once a job, so that the user can look elsewhere during a long one
        self._job_on_show = event.job
        history.append(event)
        self.has_news = True

    def announce(self) -> None:
        """Rows can come thousands of times a second, so their listeners are told only when this is called."""
        if self.has_news:
            self.has_news = False
            self.appended.emit()

    def _of_or_new(self, model: AnyModel, target: Target, name: str) -> NamedHistory:
        name = (name or model.name) + ", generating" * bool(stages_of(model))
        return self.of(model, target) or NamedHistory(
            target.name_of(name), model=model, target=target.on_any_adapter
        )

    def _go_live(self, history: NamedHistory) -> None:
        # Where nothing was run, nothing is lost.
        self.all = [
            one
            for one in self.all
            if one.target is None or one.has_runs or (one.model and one.target == history.target)
        ]
        self.live = history
        self.show(history)

    def _unused_name(self, name: str) -> str:
        taken = {history.name for history in self.all}
        candidates = (name if number == 1 else f"{name} ({number})" for number in range(1, len(taken) + 2))
        return next(candidate for candidate in candidates if candidate not in taken)
