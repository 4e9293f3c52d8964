"""The shapes that a model takes near a given one, found by planning them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from threading import Event
from typing import Any

from arenascope import Adapter, CancelledError, Fit, InputError, Model, Plan

# Strided convolutions, patches and audio frames make sizes valid only in steps. These cover the usual ones.
_STRIDES = tuple(chain((1, 2, 4, 8, 16, 32), range(3, 32), (40, 48, 56, 64, 80, 96, 128, 160, 256, 320, 512)))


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
    optimize: bool = True
    values: Mapping[str, Any] | None = None
    cancel: Event | None = None
    _steps: dict[str, Steps | None] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.base = self.model.resolve(self.shapes, values=self.values)

    def plan(self, changes: Mapping[str, int] | None = None) -> Plan:
        """Raises `InputError` for a shape that the model does not take."""
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError("The analysis was cancelled.")
        return self.model.plan({**self.base, **(changes or {})}, optimize=self.optimize, values=self.values)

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
            optimize=self.optimize,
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
        if dimension not in self.base:
            known = ", ".join(self.base) or "none"
            raise InputError(f"The model has no free dimension named {dimension}. It has: {known}.")
        if dimension not in self._steps:
            self.plan()  # a base shape that is not valid is reported in the model's own words
            self._steps[dimension] = next(self._valid_steps(dimension), None)
        return self._steps[dimension]

    def _valid_steps(self, dimension: str) -> Iterator[Steps]:
        anchor = self.base[dimension]
        for stride in dict.fromkeys(_STRIDES):
            # Rounding makes a few neighbours of a valid size valid too, so one success proves little.
            for direction in (1, -1):
                probes = (anchor + direction * stride * count for count in (1, 2, 3, 5, 11))
                if all(value > 0 and self.takes(dimension, value) for value in probes):
                    yield Steps(anchor, stride)
        # A dimension with only a handful of valid values.
        for stride in dict.fromkeys(_STRIDES):
            if self.takes(dimension, anchor + stride) or (
                anchor > stride and self.takes(dimension, anchor - stride)
            ):
                yield Steps(anchor, stride)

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
