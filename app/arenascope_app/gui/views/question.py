"""What Scaling and Fit ask of a model, in a form that can cross to another thread."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import arenascope
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.gui.views.base import View
from arenascope_app.gui.views.wording import dimensions_text
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.target import Target


@dataclass(frozen=True)
class Question:
    """Two questions are equal where they differ only in the editor's values for the varied dimensions."""

    model: arenascope.Model
    varied: tuple[str, ...]
    held: Mapping[str, int]
    target: Target
    budget: int
    values_id: int  # arrays do not compare, and the editor replaces the mapping at each change
    values: Mapping[str, Any] = field(compare=False)
    shapes: Mapping[str, int] = field(compare=False)

    @classmethod
    def of(cls, workspace: Workspace, varied: tuple[str, ...], budget: int) -> "Question":
        assert workspace.next_run.plannable is not None
        shapes, values = workspace.next_run.shapes, workspace.next_run.values
        held = {name: size for name, size in shapes.items() if name not in varied}
        return cls(
            workspace.next_run.plannable,
            varied,
            held,
            workspace.setup.target,
            budget,
            id(values),
            values,
            shapes,
        )

    @property
    def conditions(self) -> str:
        """What is held fixed, in words."""
        parts = [f"at {dimensions_text(self.held)}"] if self.held else []
        return ", ".join([*parts, *self.target.traits])

    def space(self, cancel: Event) -> ShapeSpace:
        """Around the editor's shape or, if the model refuses that, the varied dimensions' defaults."""
        try:
            space = ShapeSpace(self.model, self.shapes, self.target, self.values, cancel)
            space.plan()
        except arenascope.InputError:
            return ShapeSpace(self.model, self.held, self.target, self.values, cancel)
        return space


def can_vary(view: View) -> bool:
    """Whether the editor has a dimension. If not, the view says so."""
    workspace = view.workspace
    view.controls.setVisible(bool(workspace.next_run.shapes))
    if workspace.next_run.model is None:
        view.show_message(
            "No model yet", "Drop one to see how its memory grows and what fits. No GPU is needed."
        )
    elif not workspace.next_run.shapes and (batch := workspace.next_run.fixed_batch):
        view.show_message(
            f"The batch is fixed at {batch:,}",
            "It was exported that way, but can vary if no node mixes its rows.",
            action=("Vary the batch", workspace.batch_requested.emit),
        )
    elif not workspace.next_run.shapes:
        cause = (
            "The input values fix every dimension" if workspace.next_run.values else "Every shape is fixed"
        )
        action = ("See its peak", lambda: see_peak(workspace, {}))
        view.show_message("Nothing to vary", f"{cause}, so this model has one size of run.", action=action)
    return bool(workspace.next_run.shapes)


def see_peak(workspace: Workspace, dimensions: Mapping[str, int]) -> None:
    if workspace.histories.shown is not workspace.histories.live:
        workspace.histories.show(workspace.histories.live)
    workspace.histories.select(None)
    workspace.next_run.set_shapes(dimensions)
    workspace.show_view("Peak")
