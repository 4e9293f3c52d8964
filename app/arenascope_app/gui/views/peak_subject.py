"""What the Peak view explains: the editor's next run, or a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import arenascope
from arenascope_app.analysis.occupancy import Occupancy
from arenascope_app.gui.source import Source
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot
from arenascope_app.monitor.spec import parse_spec


@dataclass(frozen=True)
class Explained:
    arena: Occupancy
    arena_bytes: int  # a session's arena may be larger than the plan needs
    step_ms: tuple[float, ...] | None
    warning: str


@dataclass(frozen=True)
class Subject:
    """A plan, or all that it takes to make one again on another thread."""

    plan: arenascope.Plan | None
    step_ms: tuple[float, ...] | None = None
    snapshot: Snapshot | None = None
    model: "arenascope.Model | None" = None
    values: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def explain(self) -> Explained:
        plan = self.plan or self._plan_again()
        ran = self.snapshot if self.snapshot is not None and self.snapshot.event == "run" else None
        arena_bytes = plan.arena_bytes
        warning = ""
        if plan.partial:
            warning = (
                f"This plan is partial: it ends at {plan.partial_from}, which needs data. "
                "The whole run may need more."
            )
        elif ran is not None and ran.required_bytes not in (None, plan.required_bytes):
            needed = arenascope.format_bytes(ran.required_bytes or 0)
            warning = f"Planned again from the run's shapes. With its own values it needed {needed}."
        elif plan.data_dependent:
            warning = "These sizes depend on the data: other values of the same shapes may give others."
        if ran is not None and ran.arena_bytes is not None:
            arena_bytes = max(ran.arena_bytes, arena_bytes)
        return Explained(Occupancy(plan), arena_bytes, self.step_ms, warning)

    def _plan_again(self) -> arenascope.Plan:
        assert self.model is not None and self.snapshot is not None
        shapes, optimize = parse_spec(self.snapshot.shapes), self.snapshot.optimize is not False
        try:
            return self.model.plan(shapes, optimize=optimize, values=self.values)
        except arenascope.InputError:  # the editor's arrays may have other shapes than that run had
            return self.model.plan(shapes, optimize=optimize)


def of_snapshot(workspace: Workspace, source: Source, row: int) -> Subject | None:
    """None where the model that made the snapshot is not open."""
    snapshot = source.history[row]
    if (recorded := source.recorded(row)) is not None:
        return Subject(recorded.plan, recorded.step_ms, snapshot)
    model = source.model or workspace.model
    if model is None or snapshot.runtime != OUR_RUNTIME or snapshot.model != model.name:
        return None
    if source.model is None and snapshot.constant_bytes is not None:
        # Many models are called model.onnx, so the name alone proves nothing.
        plan = workspace.plan
        if plan is None or (
            plan.optimized == snapshot.optimize and plan.constant_bytes != snapshot.constant_bytes
        ):
            return None
    return Subject(None, None, snapshot, model, workspace.values)


def run_row(workspace: Workspace) -> int | None:
    """The row on show if it tried a run. While the window follows the newest row, the last such one."""
    source, row = workspace.source, workspace.shown_row
    if source is None or row is None:
        return None
    looked_at = range(row, max(-1, row - 8), -1) if workspace.selected_row is None else [row]
    return next(
        (
            at
            for at in looked_at
            if source.history[at].run and source.history[at].event not in ("load", "trim")
        ),
        None,
    )
