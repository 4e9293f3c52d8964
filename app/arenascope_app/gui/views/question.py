"""What Scaling and Fit ask of a model, in a form that can cross to another thread."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event
from typing import Any

import arenascope
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.fitting import FitAnswer, with_mixed
from arenascope_app.analysis.other_card import fit_any_card
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.analysis.together import Member, beside
from arenascope_app.gui.views.base import View
from arenascope_app.gui.workspace import Workspace
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.target import Target
from arenascope_app.state.open_models import Entry


@dataclass(frozen=True)
class Question:
    """Two questions are equal where they differ only in the editor's values for the varied dimensions."""

    model: AnyModel
    varied: tuple[str, ...]
    ratio: tuple[int, ...]  # of several that grow together
    held: Mapping[str, int]
    target: Target
    budget: Budget
    values_id: int  # arrays do not compare, and the editor replaces the mapping at each change
    values: Mapping[str, Any] = field(compare=False)
    shapes: Mapping[str, int] = field(compare=False)
    others: tuple[Entry, ...] = ()  # the open models that keep their place
    share_arena: bool = False

    @classmethod
    def of(
        cls, workspace: Workspace, varied: tuple[str, ...], budget: Budget, ratio: tuple[int, ...] = ()
    ) -> "Question":
        run = workspace.next_run
        assert run.model is not None
        held = {name: size for name, size in run.shapes.items() if name not in varied}
        target = workspace.setup.target
        company = workspace.models.others, workspace.setup.share_arena
        return cls(
            run.model, varied, ratio, held, target, budget, id(run.values), run.values, run.shapes, *company
        )

    def posed(self, cancel: Event) -> tuple[ShapeSpace, Budget]:
        """With what the other models leave of the budget."""
        others = [each.member(replace(self.target, make_fit=False), cancel) for each in self.others]
        return beside(Member("", self.space(cancel)), others, self.budget, share_arena=self.share_arena)

    def space(self, cancel: Event) -> ShapeSpace:
        """Around the editor's shape or, if the model refuses that, the varied dimensions' defaults."""
        around = partial(
            ShapeSpace,
            self.model,
            target=self.target,
            values=self.values,
            cancel=cancel,
            room=self.budget.room,
        )
        if self.ratio:
            return around({**self.held, **dict(zip(self.varied, self.ratio, strict=True))})
        try:
            space = around(self.shapes)
            space.whole.plan()
        except arenascope.InputError:
            return around(self.held)
        return space

    def answers(self, cancel: Event) -> Iterator[FitAnswer]:
        """The fit, and then the same with what mixed shapes may add."""
        space, budget = self.posed(cancel)
        yield (answer := fit_any_card(space, budget, self.varied))
        if (whole := with_mixed(space, answer)) != answer:
            yield whole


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
        action = ("See its peak", workspace.see_peak)
        view.show_message("Nothing to vary", f"{cause}, so this model has one size of run.", action=action)
    return bool(workspace.next_run.shapes)
