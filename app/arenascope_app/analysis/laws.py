"""Growth laws: a tensor's bytes as an exact polynomial in the model's dimensions.

A law is interpolated from a few plans near the given shape, then checked against plans of other shapes, near
and far. A tensor that fails a check, as one does whose size is rounded or capped, gets no law.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from arenascope import Plan, PlanTensor
from arenascope_app.analysis.folding import folded_tensors
from arenascope_app.analysis.polynomial import Polynomial
from arenascope_app.analysis.space import ShapeSpace, Steps

MAX_DEGREE = 4
MAX_DIMENSIONS = 8
MAX_PLANS_PER_LAW = 100
MIN_CHECKS = 3

# Distances from the given shape, in steps. Being odd, unrelated and far apart, they expose rounding and caps.
_CHECK_OFFSETS = (7, 13, 38, 101, 419, 4099, 100_003, -7, -13, -38, -101)

Key = tuple[tuple[str, str, str, int], int]
"""Finds a tensor in another plan: its name, kind, type and rank, and how many such tensors came before it.

Loops repeat names, and a node's helper tensors, which come and go with the shape, share its result's.
"""


@dataclass(frozen=True)
class Growth:
    """How a tensor grows. `law` gives its bytes, or is None where no law held."""

    tensor: PlanTensor  # at the given shape
    law: Polynomial | None
    count: int  # tensors of the plan with this shape, type and growth, such as one for each layer
    at_peak: bool
    checks: int  # shapes that the law was checked at, none of which it was derived from
    conditions: tuple[str, ...]  # where the law holds, such as `height in steps of 32`

    @property
    def condition(self) -> str:
        return ", ".join(self.conditions)

    def text(self, *, typeset: bool = False) -> str:
        return "no law" if self.law is None else f"{self.law.text(typeset=typeset)} B"


def growth_laws(space: ShapeSpace, *, count: int = 12) -> tuple[Growth, ...]:
    """The laws of the `count` largest tensors at the space's own shape. Look-alikes are listed once."""
    space = space.whole  # a slice's size follows the budget, and no law
    plan = space.plan()
    at_peak = {id(tensor) for tensor in plan.alive_at(plan.peak_step)}
    finder = LawFinder(space)
    alike: dict[object, list[tuple[Key, PlanTensor]]] = {}
    for key, tensor in sorted(_keyed(plan), key=lambda item: (-item[1].nbytes, id(item[1]) not in at_peak)):
        alike.setdefault((tensor.dtype, tensor.shape, finder.sizes_elsewhere(key)), []).append((key, tensor))
    groups = list(alike.values())[:count]
    return tuple(
        finder.growth(group[0][0], group[0][1], len(group), id(group[0][1]) in at_peak) for group in groups
    )


def peak_laws(space: ShapeSpace, *, count: int = 12) -> tuple[Growth, ...]:
    """The laws of the `count` largest tensors, or folds of them, at the peak of the space's own shape."""
    plan = space.plan()
    keys = {id(tensor): key for key, tensor in _keyed(plan)}
    finder = LawFinder(space)
    folds = folded_tensors(plan.alive_at(plan.peak_step))[:count]
    return tuple(finder.growth(keys[id(x.first)], x.first, len(x.items), True) for x in folds)


def _keyed(plan: Plan) -> Iterator[tuple[Key, PlanTensor]]:
    seen: Counter[object] = Counter()
    for tensor in plan.tensors:
        looks = (tensor.name, tensor.kind, tensor.dtype, len(tensor.shape))
        yield (looks, seen[looks]), tensor
        seen[looks] += 1


class LawFinder:
    """Derives and checks laws. All tensors share its plans."""

    def __init__(self, space: ShapeSpace) -> None:
        self._space = space
        self._sizes: dict[tuple[int, ...], dict[Key, int]] = {}
        names = list(space.held(()))[:MAX_DIMENSIONS]
        self._steps = {name: steps for name in names if (steps := space.steps(name))}
        self._nodes = {name: self._nodes_of(name, steps) for name, steps in self._steps.items()}
        self._origin = {**space.base, **{name: nodes[0] for name, nodes in self._nodes.items()}}
        self._check_shapes = list(self._other_shapes())

    def growth(self, key: Key, tensor: PlanTensor, count: int, at_peak: bool) -> Growth:
        nodes = self._nodes_needed(key)
        law = None if nodes is None else self._interpolate(key, nodes)
        checks = 0 if law is None or nodes is None else self._check(key, law, nodes)
        if law is None or (checks < MIN_CHECKS and self._steps):
            return Growth(tensor, None, count, at_peak, 0, ())
        return Growth(tensor, law, count, at_peak, checks, self._conditions(law))

    def sizes_elsewhere(self, key: Key) -> tuple[int | None, ...]:
        """Tells apart tensors that only happen to have the same size at the given shape."""
        return tuple(self._size(key, shape) for shape in self._check_shapes)

    def _nodes_of(self, name: str, steps: Steps) -> list[int]:
        """Values next to the given one. Smaller ones come first, since they stay within joint limits."""
        reach = range(1, MAX_DEGREE + 3)
        below = [steps.at(-index) for index in reach]
        if below[-1] > 1 and self._space.takes(name, below[-1]):  # at 0 and 1, steps drop out of a plan
            return below
        above = [steps.at(index) for index in range(1, MAX_DEGREE + 4) if steps.at(index) > 1]
        return above if self._space.takes(name, above[2]) or below[0] < 1 else below

    def _size(self, key: Key, shape: Mapping[str, int]) -> int | None:
        """None where the model refuses the shape, or its plan has no such tensor."""
        point = tuple(shape[name] for name in self._space.base)
        if point not in self._sizes:
            plan = self._space.try_plan(shape)
            self._sizes[point] = {key: tensor.nbytes for key, tensor in _keyed(plan)} if plan else {}
        return self._sizes[point].get(key)

    def _nodes_needed(self, key: Key) -> dict[str, Sequence[int]] | None:
        """For each dimension, one value more than the tensor's degree in it."""
        needed: dict[str, Sequence[int]] = {}
        for name in self._nodes:
            degree = self._degree(key, name)
            if degree is None:
                return None
            needed[name] = self._nodes[name][: degree + 1]
        return needed if prod(map(len, needed.values())) <= MAX_PLANS_PER_LAW else None

    def _degree(self, key: Key, name: str) -> int | None:
        sizes: dict[tuple[int, ...], int] = {}
        for value in self._nodes[name][: MAX_DEGREE + 2]:
            size = self._size(key, {**self._origin, name: value})
            if size is None:
                return None
            if sizes and Polynomial.through({name: [at for (at,) in sizes]}, sizes)({name: value}) == size:
                return len(sizes) - 1
            sizes[value,] = size
        return None

    def _interpolate(self, key: Key, nodes: Mapping[str, Sequence[int]]) -> Polynomial | None:
        sizes: dict[tuple[int, ...], int] = {}
        for point in product(*nodes.values()):
            size = self._size(key, {**self._origin, **dict(zip(nodes, point, strict=True))})
            if size is None:
                return None
            sizes[point] = size
        return Polynomial.through(nodes, sizes)

    def _other_shapes(self) -> Iterator[dict[str, int]]:
        """The given shape, shapes with every dimension moved, and each dimension at both its far ends."""
        base = self._space.base
        yield dict(base)
        for turn in range(4):
            moves = zip(
                self._steps.items(), (_CHECK_OFFSETS[turn:4] + _CHECK_OFFSETS[:turn]) * 2, strict=False
            )
            yield {**base, **{name: steps.at(offset) for (name, steps), offset in moves}}
        for name, steps in self._steps.items():
            indices = (*_CHECK_OFFSETS[3:], steps.index_at_least(1), steps.index_at_least(2))
            yield from ({**base, name: steps.at(index)} for index in indices if steps.at(index) > 0)

    def _check(self, key: Key, law: Polynomial, nodes: Mapping[str, Sequence[int]]) -> int:
        """At how many fresh shapes the law was right, or 0 where it was wrong at one."""
        passed = set()
        for shape in self._check_shapes:
            size = self._size(key, shape)
            if size is not None and size != law(shape):
                return 0
            if size is not None and any(shape[name] not in values for name, values in nodes.items()):
                passed.add(tuple(shape.values()))
        return len(passed)

    def _conditions(self, law: Polynomial) -> tuple[str, ...]:
        parts = [
            f"{name} in steps of {steps.stride}"
            + (f" from {steps.anchor}" if steps.anchor % steps.stride else "")
            for name, steps in self._steps.items()
            if steps.stride > 1 and law.degree(name)
        ]
        parts += [f"{name} = {size}" for name, size in self._space.held(list(self._steps)).items()]
        return tuple(parts)
