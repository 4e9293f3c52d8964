"""What the Peak view explains: the editor's next run, or a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import arenascope
from arenascope_app.analysis.made_to_fit import floor_text
from arenascope_app.analysis.occupancy import Occupancy
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.spec import parse_spec
from arenascope_app.monitor.target import Target
from arenascope_app.state.named_history import NamedHistory

_ROWS_LOOKED_BACK = 8


class ModelNotOpenError(Exception):
    """A snapshot is of another model than the open one. The message is that model's name."""


@dataclass(frozen=True)
class Explained:
    arena: Occupancy
    arena_bytes: int  # a session's arena may be larger than the plan needs
    step_ms: tuple[float, ...] | None
    warning: str
    origin: str


@dataclass(frozen=True)
class Subject:
    """A plan, or all that it takes to make one again on another thread."""

    plan: arenascope.Plan | None
    step_ms: tuple[float, ...] | None = None
    snapshot: Snapshot | None = None
    model: "arenascope.Model | None" = None
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)
    adapter: arenascope.Adapter | None = None

    def explain(self, cancel: Event) -> Explained:
        plan = self.plan or self._plan_again(cancel)
        ran = self.snapshot if self.snapshot is not None and self.snapshot.event == "run" else None
        arena_bytes = plan.arena_bytes
        warning = ""
        if plan.partial:
            warning = (
                f"This plan is partial: it ends at {plan.partial_from}, which needs data. "
                "The whole run may need more."
            )
        elif plan.upper_bound:
            warning = (
                "Sizes depend on the data, so this is an upper bound. Tensors are drawn at their largest, "
                "and the gaps include room for any other placement."
            )
            if ran is not None and ran.required_bytes is not None:
                warning += f" The run itself needed {arenascope.format_bytes(ran.required_bytes)}."
        elif ran is not None and ran.required_bytes not in (None, plan.required_bytes):
            needed = arenascope.format_bytes(ran.required_bytes or 0)
            cause = "In its own session" if ran.make_fit else "With its own values"
            warning = f"Planned again from the run's shapes. {cause} it needed {needed}."
        elif floor := floor_text(plan):
            warning = floor
        elif plan.data_dependent:
            warning = "These sizes depend on the data: other values of the same shapes may give others."
        if ran is not None and ran.arena_bytes is not None:
            arena_bytes = max(ran.arena_bytes, arena_bytes)
        origin = Target.of_plan(plan).whose("measured" if self.plan and ran else "planned")
        return Explained(Occupancy(plan), arena_bytes, self.step_ms, warning, origin)

    def _plan_again(self, cancel: Event) -> arenascope.Plan:
        assert self.snapshot is not None
        snapshot, optimize = self.snapshot, self.snapshot.optimize is not False
        if self.model is None or self.model.name != snapshot.model:
            raise ModelNotOpenError(snapshot.model)
        # Many models are called model.onnx, so the name alone proves nothing.
        weights = sum(weight.nbytes for weight in self.model.weights(optimize=optimize, cancel=cancel))
        if snapshot.weight_bytes not in (None, weights):
            raise ModelNotOpenError(snapshot.model)
        budget = (snapshot.memory_limit or snapshot.total_bytes) if snapshot.make_fit else None
        plan = partial(
            self.model.plan,
            parse_spec(snapshot.shapes),
            optimize=optimize,
            adapter=self.adapter,
            cancel=cancel,
            make_fit=budget is not None,
            budget_bytes=budget,
        )
        try:
            return plan(values=self.values)
        except arenascope.InputError:  # the editor's arrays may have other shapes than that run had
            return plan()


def of_snapshot(workspace: Workspace, source: NamedHistory, row: int) -> Subject:
    if (recorded := source.recorded(row)) is not None:
        return Subject(recorded.plan, recorded.step_ms, recorded.snapshot)
    return Subject(
        None,
        None,
        source.history[row],
        workspace.next_run.plannable,
        workspace.next_run.values,
        workspace.setup.adapter,
    )


def run_row(workspace: Workspace) -> int | None:
    """The row on show if it tried a run. While the window follows the newest row, the last such one."""
    source, row = workspace.histories.shown, workspace.histories.shown_row
    if source is None or row is None:
        return None
    # The rows at the end may be a trim or a new session, which have no plan.
    looked_back = _ROWS_LOOKED_BACK if workspace.histories.selected_row is None else 1
    for at in range(row, max(-1, row - looked_back), -1):
        snapshot = source.history[at]
        if snapshot.run and snapshot.event not in ("load", "trim"):
            return at
    return None
