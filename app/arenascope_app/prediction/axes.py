"""Ties the sizes in ONNX Runtime's rewritten graph to those of the model, which our planner knows.

An axis is known by its *series*: its size in each of the small runs. No operator's shape rule is repeated.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

from arenascope_app.prediction.records import Shape

Series = tuple[int, ...]
ValueShapes = Mapping[str, Shape]

_MOST_FACTORS = 4


class Term(NamedTuple):
    """A number times a product of the model's axes."""

    factor: Fraction | float
    axes: tuple[Series, ...]

    def __mul__(self, other: "Term") -> "Term":  # type: ignore[override]
        return Term(self.factor * other.factor, tuple(sorted(self.axes + other.axes)))

    def at(self, sizes: Mapping[Series, int]) -> Fraction | float:
        return self.factor * prod(sizes[axis] for axis in self.axes)


def varies(series: Series) -> bool:
    return len(set(series)) > 1


class Axes:
    def __init__(self, runs: Sequence[ValueShapes]) -> None:
        # A value whose rank changes from run to run, as after a Squeeze, lends no axes.
        self._series: dict[str, tuple[Series, ...]] = {
            name: tuple(zip(*(run[name] for run in runs), strict=True))
            for name, shape in runs[0].items()
            if all(name in run and len(run[name]) == len(shape) for run in runs)
        }
        self._names = set(runs[0])
        self._varying = sorted({axis for axes in self._series.values() for axis in axes if varies(axis)})
        self._terms: dict[Series, Term | None] = {axis: Term(Fraction(1), (axis,)) for axis in self._varying}

    def sizes(self, shapes: ValueShapes) -> dict[Series, int] | None:
        """Each axis at other shapes; None if those show something that the small runs did not.

        That is another branch of an If, or two axes that were equal until now, as with a padding to 256.
        """
        if self._names != shapes.keys():
            return None
        sizes: dict[Series, int] = {}
        for name, axes in self._series.items():
            shape = shapes[name]
            if len(shape) != len(axes):
                return None
            for axis, size in zip(axes, shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    return None
        return None if any(not varies(axis) and axis[0] != size for axis, size in sizes.items()) else sizes

    def term(self, series: Series) -> Term | None:
        """A series in terms of the model's axes, as where batch and length were merged into rows."""
        if not varies(series):
            return Term(Fraction(series[0]), ())
        if series not in self._terms:
            self._terms[series] = self._product(series)
        return self._terms[series]

    def _product(self, series: Series) -> Term | None:
        divisors = [
            axis for axis in self._varying if all(a and s % a == 0 for s, a in zip(series, axis, strict=True))
        ]
        for count in range(1, _MOST_FACTORS + 1):
            for axes in combinations_with_replacement(self._varying if count == 1 else divisors, count):
                if factor := ratio(series, tuple(map(prod, zip(*axes, strict=True)))):
                    return Term(factor, axes)
        return None


def ratio(series: Series, unit: Series) -> Fraction | None:
    """The number that turns `unit` into `series`, if there is one."""
    top, bottom = sum(series), sum(unit)
    if bottom and all(s * bottom == u * top for s, u in zip(series, unit, strict=True)):
        return Fraction(top, bottom)
    return None
