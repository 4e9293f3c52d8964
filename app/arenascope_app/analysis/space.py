"""The shapes that a model takes near a given one, found by planning them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

from arenascope import Adapter, Fit, InputError, Model, Plan
from arenascope_app.monitor.target import Target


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

    model: Model
    shapes: Mapping[str, Any] | None = None
    target: Target = field(default_factory=Target)
    values: Mapping[str, Any] | None = None
    cancel: Event | None = None
    _steps: dict[str, Steps | None] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.base = self.model.resolve(self.shapes, values=self.values, cancel=self.cancel)

    def plan(self, changes: Mapping[str, int] | None = None) -> Plan:
        """Raises `InputError` for a shape that the model does not take."""
        return self.model.plan(
            {**self.base, **(changes or {})},
            optimize=self.target.optimize,
            values=self.values,
            adapter=self.target.found_adapter,
            cancel=self.cancel,
        )

    def try_plan(self, changes: Mapping[str, int]) -> Plan | None:
        if any(size < 0 for size in changes.values()):
            return None
        try:
            return self.plan(changes)
        except InputError:
            return None

    def fit(self, budget_bytes: int, dimension: str, adapter: Adapter | None = None) -> Fit:
        return self.model.fit(
            budget_bytes,
            dimension,
            self.base,
            optimize=self.target.optimize,
            values=self.values,
            adapter=adapter,
            cancel=self.cancel,
        )

    def around(self, changes: Mapping[str, int]) -> "ShapeSpace":
        return replace(self, shapes={**self.base, **changes})

    def takes(self, dimension: str, value: int) -> bool:
        return self.try_plan({dimension: value}) is not None

    def steps(self, dimension: str) -> Steps | None:
        """The finest steps in which `dimension` can move from its base value, or None where it cannot."""
        if dimension not in self._steps:
            stride = self.model.stride(
                dimension, self.base, optimize=self.target.optimize, values=self.values, cancel=self.cancel
            )
            self._steps[dimension] = Steps(self.base[dimension], stride) if stride else None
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
            self.plan({dimension: value})
        except InputError as error:
            return str(error)
        return ""
