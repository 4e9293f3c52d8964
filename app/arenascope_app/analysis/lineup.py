"""Any number of sides against the first: the one answer that Compare, `compare` and a report show."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

import numpy as np

from arenascope import CancelledError, Error, InputError
from arenascope_app.analysis.budget import Budget
from arenascope_app.analysis.comparison import (
    FIGURES,
    Comparison,
    Figures,
    compare,
    failed_shapes,
    letter,
    write_csv,
)
from arenascope_app.analysis.sides import Limit, Side, find_limit, output_difference, take_sample
from arenascope_app.analysis.wording import TITLES, figure_text, shared_shapes
from arenascope_app.monitor.failures import describe
from arenascope_app.monitor.runtime import Values
from arenascope_app.monitor.spec import Shapes, format_spec, parse_spec

T = TypeVar("T")

DEFAULT_BUDGET = 8 << 30
_MEMORY = ("total_bytes", "arena_bytes", "required_bytes", "driver_usage_bytes", "host_bytes")
_COUNTED_ALIKE = ("total_bytes", "driver_usage_bytes", "wall_ms")  # by every runtime

Memo = dict[Hashable, Any]
"""Fits and differences that are known, for a caller that asks again as its histories grow."""


@dataclass(frozen=True)
class Question:
    sides: tuple[Side, ...]
    budget: Budget = field(default_factory=lambda: Budget(DEFAULT_BUDGET))
    varied: tuple[str, ...] = ()  # by default the first dimension of the first model
    values: Values = field(default_factory=dict)
    outputs: bool = True  # whether models may be run once more, to compare what they give

    @property
    def dimensions(self) -> tuple[str, ...]:
        return next((side.model.dimensions for side in self.sides if side.model), ())

    @property
    def sides_with_outputs(self) -> list[int]:
        """Those whose outputs can be set against the first's."""
        return [
            index for index, side in enumerate(self.sides) if index and side.model and self.sides[0].model
        ]


@dataclass(frozen=True)
class Lineup:
    """Where a side has no limit or no difference, a text in its place says why."""

    question: Question
    comparison: Comparison
    summaries: dict[str, Figures]
    shared: list[str]  # what the shapes of all runs have in common
    limits: dict[int, Limit | str] = field(default_factory=dict)  # by side
    outputs: dict[int, float | str] = field(default_factory=dict)
    outputs_at: str = ""  # a SPEC

    @property
    def sides(self) -> tuple[Side, ...]:
        return self.question.sides

    @property
    def fits(self) -> dict[int, Limit]:
        return {side: limit for side, limit in self.limits.items() if isinstance(limit, Limit)}

    @property
    def memory(self) -> str:
        """The most telling figure of memory that all sides have, or else that any has."""
        return self._first_of(_MEMORY)

    @property
    def time(self) -> str:
        return self._first_of(("gpu_ms", "wall_ms"))

    def label(self, side: int) -> str:
        return self.sides[side].name + (f" ({letter(side)})" if len(self.sides) > 1 else "")

    @property
    def whose(self) -> str:
        """Empty where the sides differ in that."""
        first, *others = dict.fromkeys(side.whose for side in self.sides)
        return "" if others else first

    def is_alike(self, figure: str, side: int) -> bool:
        """Whether it means the same as on the first side. ONNX Runtime has weights in its arena."""
        return figure in _COUNTED_ALIKE or self.sides[side].last.runtime == self.sides[0].last.runtime

    def write_csv(self, path: Path) -> None:
        """Raises FileError."""
        write_csv(
            self.comparison, [side.name for side in self.sides], [side.whose for side in self.sides], path
        )

    def match_with(self, choose: Callable[[Any], Any]) -> int | None:
        """Of the runs that all have, the one that `np.argmin` or `np.argmax` finds by its need."""
        matches = np.flatnonzero(self.comparison.matched)
        if not len(matches):
            return None
        needs = self.comparison.values(self._first_of(("required_bytes", *_MEMORY)))
        return int(matches[choose(np.nan_to_num(needs[self.comparison.sides_with_runs[0]][matches]))])

    def rises(self, percent: float) -> list[str]:
        """A sentence for each side whose memory is more than `percent` above the first's."""
        found, figure = [], self.memory
        for side in range(1, len(self.sides)):
            if failed := failed_shapes(self.sides[0].history, self.sides[side].history):
                found.append(f"{self.label(side)} failed at {failed[0]}, which {self.label(0)} ran.")
                continue
            first, own = self.summaries[figure][0], self.summaries[figure][side]
            if first is None or own is None or not self.is_alike(figure, side):
                raise InputError(
                    f"{self.label(0)} and {self.label(side)} have no figure of memory that means the same "
                    "in both, so a rise cannot be judged. Record both in the same way."
                )
            if (own - first) * 100 > percent * first:
                share = f" by {(own - first) / first:.1%}" if first else ""
                found.append(
                    f"{TITLES[figure]} of {self.label(side)} rose{share}, from {figure_text(figure, first)} "
                    f"to {figure_text(figure, own)}. That is more than {percent:g}%."
                )
        return found

    def _first_of(self, figures: Sequence[str]) -> str:
        def known(figure: str) -> int:
            return sum(value is not None for value in self.summaries[figure])

        return max(figures, key=known)


def line_up(question: Question, cancel: Event, memo: Memo | None = None) -> Iterator[Lineup]:
    """Ever fuller answers: the histories' figures at once, then the fits, then the outputs."""
    memo = {} if memo is None else memo
    sides = question.sides
    comparison = compare(*(side.history for side in sides))
    summaries = {figure: comparison.summary(figure) for figure in FIGURES}
    yield (lineup := Lineup(question, comparison, summaries, shared_shapes(comparison)))
    largest, smallest = lineup.match_with(np.argmax), lineup.match_with(np.argmin)
    if largest is None or smallest is None:
        return
    if limits := dict(_limits(question, comparison.shapes(largest), cancel, memo)):
        yield (lineup := replace(lineup, limits=limits))
    spec = comparison.shapes(smallest)[0]
    if outputs := _differences(question, spec, cancel, memo):
        yield replace(lineup, outputs=outputs, outputs_at=spec)


def _limits(
    question: Question, specs: Sequence[str], cancel: Event, memo: Memo
) -> Iterator[tuple[int, Limit | str]]:
    varied = question.varied or question.dimensions[:1]
    for index, (side, spec) in enumerate(zip(question.sides, specs, strict=True)):
        if side.model is not None and varied:
            shapes = _shapes(spec)
            held = {name: size for name, size in shapes.items() if name not in varied or len(varied) > 1}
            key = (side.model, side.target, question.budget, varied, format_spec(held))
            if key not in memo:
                memo[key] = _or_why(
                    partial(find_limit, side, question.budget, varied, shapes, question.values, cancel)
                )
            yield index, memo[key]


def _differences(question: Question, spec: str, cancel: Event, memo: Memo) -> dict[int, float | str]:
    first = question.sides[0]
    keys = {
        index: (first.model, first.target, side.model, side.target, spec)
        for index, side in enumerate(question.sides)
        if index in question.sides_with_outputs
    }
    if question.outputs and (missing := [index for index, key in keys.items() if key not in memo]):
        sample = _or_why(partial(take_sample, first, _shapes(spec), question.values, cancel))
        for index in missing:
            side = question.sides[index]
            memo[keys[index]] = (
                sample
                if isinstance(sample, str)
                else _or_why(partial(output_difference, side, sample, cancel))
            )
    return {index: memo[key] for index, key in keys.items() if key in memo}


def _or_why(find: Callable[[], T]) -> T | str:
    """One side's refusal leaves the rest of the answer standing."""
    try:
        return find()
    except CancelledError:
        raise
    except Error as error:
        return describe(error).text


def _shapes(spec: str) -> Shapes:
    with suppress(InputError):
        return parse_spec(spec)
    return {}
