"""The models that are open, each with the inputs of its next run, and what they need and hold together."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from psygnal import Signal

from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.together import Member, Together, together
from arenascope_app.monitor.events import Holding, ModelOpened, Recorded
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.target import Target
from arenascope_app.state.background import Background
from arenascope_app.state.next_run import NextRun

_MOST_MOMENTS = 2000


@dataclass(frozen=True)
class Entry:
    model: AnyModel
    name: str
    shapes: Mapping[str, int] = field(default_factory=dict)
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def member(self, target: Target, cancel: Event) -> Member:
        return Member(self.name, ShapeSpace(self.model, self.shapes, target, self.values, cancel))


class OpenModels:
    """The chosen one is that of `next_run`."""

    changed = Signal()  # `entries`, or which is chosen
    plan_changed = Signal()

    def __init__(self, next_run: NextRun, background: Background) -> None:
        self._next_run, self._planner = next_run, background
        self.entries: list[Entry] = []
        self.together: Together | None = None
        """Planned or predicted, while several are open."""
        self.why_unplanned = ""
        self.moments: deque[tuple[Holding, ...]] = deque(maxlen=_MOST_MOMENTS)
        """What each held after the latest events, oldest first."""
        self._target_of_moments: Target | None = None
        next_run.inputs_changed.connect(self._take_inputs)

    @property
    def are_several(self) -> bool:
        return len(self.entries) > 1

    @property
    def planning(self) -> bool:
        return self._planner.busy

    @property
    def chosen(self) -> Entry | None:
        return self.entry_of(self._next_run.model)

    @property
    def others(self) -> tuple[Entry, ...]:
        return tuple(each for each in self.entries if each.model is not self._next_run.model)

    def entry_of(self, model: AnyModel | None) -> Entry | None:
        return next((each for each in self.entries if each.model is model), None)

    def take_model(self, event: ModelOpened) -> None:
        entry = Entry(event.model, event.name or event.model.name)
        entries = [entry if each.model is event.replaced else each for each in self.entries]
        self.entries = [each for each in entries if each is entry or each.model in event.kept]
        self.entries += [entry] * (entry not in self.entries)
        if not event.kept:
            self.moments.clear()
        self.choose(entry)

    def choose(self, entry: Entry) -> None:
        self._next_run.set_model(entry.model, entry.shapes, entry.values)
        self.changed.emit()

    def remove(self, entry: Entry) -> None:
        """Another must stay open, and be chosen next."""
        self.entries.remove(entry)
        self.moments.clear()

    def record(self, event: Recorded) -> None:
        if event.card and not event.aside:
            if event.target != self._target_of_moments:
                self.moments.clear()
            self._target_of_moments = event.target
            self.moments.append(event.card)

    def _take_inputs(self) -> None:
        run = self._next_run
        self.entries = [
            replace(each, shapes=run.shapes, values=run.values) if each.model is run.model else each
            for each in self.entries
        ]
        entries, target = self.entries, replace(run.target, make_fit=False)
        if self.are_several and not run.awaits_consent:
            self._planner.start(
                lambda cancel: together([each.member(target, cancel) for each in entries]),
                self._take_plan,
                lambda error: self._take_plan(None, describe(error).message),
            )
        else:
            self._planner.cancel()
            self._take_plan(None)

    def _take_plan(self, found: Together | None, why_not: str = "") -> None:
        self.together, self.why_unplanned = found, why_not
        self.plan_changed.emit()
