"""The shapes that a model takes near a given one, found by planning them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from threading import Event
from typing import Any

from arenascope import CancelledError, Fit, InputError, Model, Plan
from arenascope_app.analysis.estimators import ESTIMATORS, Estimator
from arenascope_app.analysis.needs import MustMeasureError, Need, Origin
from arenascope_app.monitor.runtime import AnyModel, stages_of
from arenascope_app.monitor.spec import Shapes
from arenascope_app.monitor.target import Target

CONTEXT = "context"
"""A generation's prompt and new tokens together. The prompt grows with it."""


@dataclass(frozen=True)
class Steps:
    """The values `anchor + k * stride` of one dimension."""

    anchor: int
    stride: int

    def at(self, index: int) -> int:
        return self.anchor + index * self.stride

    def index_at_most(self, value: int) -> int:
        return (value - self.anchor) // self.stride

    def index_at_least(self, value: int) -> int:
        return -((self.anchor - value) // self.stride)


@dataclass
class ShapeSpace:
    """Plans a model at shapes that differ from `shapes` in a few dimensions. For one thread at a time."""

    model: AnyModel
    shapes: Mapping[str, Any] | None = None
    target: Target = field(default_factory=Target)
    values: Mapping[str, Any] | None = None
    cancel: Event | None = None
    links: Mapping[str, str] = field(default_factory=dict)  # for a dimension, the one that it moves with
    room: int | None = None  # what a target with `make_fit` plans for
    cost: Callable[[Plan], int] | None = None  # what a fit holds against its budget, if not the need
    _steps: dict[str, Steps | None] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.base = self.model.resolve(self.shapes, values=self.values, cancel=self.cancel)
        self.given = self._dimensions_in(self.shapes or {})
        """The dimensions that the user chose. The others have their defaults."""

    @cached_property
    def estimator(self) -> Estimator:
        """Another runtime's may take seconds to calibrate, once for each model."""
        return ESTIMATORS[self.target.runtime](self._plannable, self.target, self.values, self.cancel)

    @property
    def origin(self) -> Origin:
        return self.estimator.origin

    @property
    def tensors_text(self) -> str:
        """Follows "tensors" where those of `plan` are not the target's own."""
        return "" if self.origin.basis == "planned" else " of the file's graph"

    @property
    def links_text(self) -> str:
        return " ".join(
            f"{name} grows with {leader}, as the two must agree." for name, leader in self.links.items()
        )

    def check_cancelled(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError("The analysis was cancelled.")

    def plan(self, changes: Mapping[str, int] | None = None) -> Plan:
        """Our own runtime's. Raises `InputError` for a shape that the model does not take."""
        changes = changes or {}
        followers = {name: changes[leader] for name, leader in self.links.items() if leader in changes}
        return self._plannable.plan(
            {**self.base, **changes, **followers},
            **self._common,
            adapter=self.target.found_adapter,
            make_fit=self.target.make_fit and self.room is not None,
            budget_bytes=self.room,
        )

    @cached_property
    def whole(self) -> "ShapeSpace":
        """Where nothing is sliced. It takes the same shapes, and plans them sooner."""
        return self.on(replace(self.target, make_fit=False)) if self.target.make_fit else self

    def try_plan(self, changes: Mapping[str, int]) -> Plan | None:
        if any(size < 0 for size in changes.values()):
            return None
        try:
            return self.plan(changes)
        except MustMeasureError:
            raise
        except InputError:
            return None

    def need(self, changes: Mapping[str, int] | None = None) -> Need:
        """On the target's runtime."""
        return self.need_of(self.plan(changes))

    def need_of(self, plan: Plan) -> Need:
        return self.estimator.need(plan)

    def fit(self, budget_bytes: int, varied: Sequence[str]) -> Fit:
        is_ratio = len(varied) == 1 or self.given.issuperset(varied)
        shapes = self.base if is_ratio else self.held(varied)
        return self._plannable.fit(
            budget_bytes,
            varied,
            shapes,
            **self._common,
            adapter=self.target.found_adapter,
            cost=self.cost or self.estimator.cost,
            make_fit=self.target.make_fit,
        )

    def held(self, varied: Sequence[str]) -> dict[str, int]:
        moving = {*varied, *self.links, *["prompt"] * (CONTEXT in varied and bool(stages_of(self.model)))}
        return {name: size for name, size in self.base.items() if name not in moving}

    def around(self, changes: Mapping[str, int]) -> "ShapeSpace":
        space = replace(self, shapes={**self.base, **changes})
        space.given = self.given.union(changes)
        return space

    def linking(self, varied: Sequence[str]) -> "ShapeSpace":
        """Here the axes that must agree with one of `varied` move with it, as they do in a fit."""
        links: dict[str, str] = {}
        for name in varied:
            with suppress(InputError):  # a partial plan, or a name that the caller will hear about
                grown = self._plannable.fit(0, name, self.base, **self._common).varied
                links |= {other: name for other in grown if other not in varied}
        agreeing = {other: self.base[leader] for other, leader in links.items()}
        return replace(self, shapes={**self.base, **agreeing}, links=links)

    def on(self, target: Target) -> "ShapeSpace":
        space = replace(self, target=target)
        space.given = self.given
        return space

    def at(self, shapes: Shapes) -> "ShapeSpace":
        """Around other shapes. What they leave out stays as the user chose it here."""
        kept = self.given - self._dimensions_in(shapes)
        return replace(self, shapes={**{name: self.base[name] for name in kept}, **shapes})

    def size(self, dimension: str) -> int:
        """A generation's context is among its dimensions only where it was given."""
        return self.base[dimension] if dimension in self.base else self.base["prompt"] + self.base["new"]

    def takes(self, dimension: str, value: int) -> bool:
        return self.whole.try_plan({dimension: value}) is not None

    def steps(self, dimension: str) -> Steps | None:
        """The finest steps in which `dimension` can move from its base value, or None where it cannot."""
        if not isinstance(self.model, Model):  # only a run can tell
            self.model.resolve({dimension: 1})  # refuses an unknown name
            return Steps(self.base[dimension], 1)
        if dimension not in self._steps:
            stride = self._plannable.stride(dimension, self.base, **self._common)
            if dimension in self.links.values():  # alone it cannot move
                size = self.base[dimension]
                stride = next(
                    (step for step in (1, size) if step and self.takes(dimension, size + step)), None
                )
            self._steps[dimension] = Steps(self.size(dimension), stride) if stride else None
        return self._steps[dimension]

    def last_valid(self, dimension: str, steps: Steps, wanted: int) -> int:
        """The index nearest to `wanted` that the model takes, between it and the anchor."""
        if self.takes(dimension, steps.at(wanted)):
            return wanted
        valid, invalid = 0, wanted
        while abs(invalid - valid) > 1:
            middle = (valid + invalid) // 2
            if self.takes(dimension, steps.at(middle)):
                valid = middle
            else:
                invalid = middle
        return valid

    def refusal(self, dimension: str, value: int) -> str:
        """Why the model does not take `value`; empty where it does."""
        try:
            self.whole.plan({dimension: value})
        except InputError as error:
            return str(error)
        return ""

    @property
    def _plannable(self) -> Model:
        if not isinstance(self.model, Model):
            raise MustMeasureError(
                f"Arenascope cannot read the graph of {self.model.name}, so it has no plan."
            )
        return self.model

    @property
    def _common(self) -> dict[str, Any]:
        optimize = ESTIMATORS[self.target.runtime].plans_fused(self.target)
        return {"optimize": optimize, "values": self.values, "cancel": self.cancel}

    def _dimensions_in(self, shapes: Shapes) -> frozenset[str]:
        axes = [axis for each in self.model.inputs if each.name in shapes for axis in each.shape or ()]
        return frozenset(self.base).intersection([*shapes, *axes])
