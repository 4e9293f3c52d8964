"""Chooses shapes that the model takes: small ones to calibrate on, and a mix below a limit."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from threading import Event
from typing import Any

from arenascope import InputError, Model, Plan
from arenascope_app.prediction.arena import MIB
from arenascope_app.prediction.records import Sizes

Regime = frozenset[tuple[str, int]]

# Odd sizes that share few factors, so that no two axes move together by chance.
_COUNTS = (3, 2, 5, 4, 2, 3, 6, 2)
_LENGTHS = (19, 7, 29, 11, 23, 5, 13, 17)
_FACTORS = (0.72, 1.34, 0.91, 0.59, 1.16, 1.47, 0.81, 1.03)
_SMALL_BYTES = 256 * MIB
_LONGEST_COUNT = 128  # a dimension with a larger default, such as a height, is not expected to be 1
_REGIMES_AT_ONCE = 11
_RESIDUE = 64


def regime_of(sizes: Sizes) -> Regime:
    """Kernels take other paths where a dimension is 0 or 1: one image, one token, an empty cache."""
    return frozenset((name, size) for name, size in sizes.items() if size <= 1)


class ShapeFinder:
    def __init__(self, model: Model, values: Mapping[str, Any] | None, cancel: Event | None) -> None:
        self._model, self._values, self._cancel = model, values, cancel
        self._defaults = model.resolve(values=values, cancel=cancel)

    def plan(self, sizes: Sizes) -> Plan | None:
        try:
            return self._model.plan(sizes, optimize=False, values=self._values, cancel=self._cancel)
        except InputError:
            return None

    def small(self, regime: Regime = frozenset()) -> Iterator[Plan]:
        """Different small runs, enough to tell the laws of their sizes apart."""
        held = dict(regime)
        moving = [name for name in self._defaults if name not in held]
        seen, least = [], 0
        for turn in range(min(2 + 2 * len(moving), len(_COUNTS))):
            plan = self._nearest(
                self._defaults | held, {name: self._size(name, turn, self._strides[name]) for name in moving}
            )
            if plan is not None and plan.dimensions not in seen:
                seen.append(plan.dimensions)
                least = min(least or plan.required_bytes, plan.required_bytes)
                if len(seen) <= 3 or plan.required_bytes <= max(_SMALL_BYTES, 2 * least):
                    yield plan

    def common_regimes(self) -> list[Regime]:
        choices = [
            [(), ((name, min(default, 1)),)]
            for name, default in self._defaults.items()
            if default <= _LONGEST_COUNT
        ]
        regimes = [frozenset(sum(choice, ())) for choice in islice(product(*choices), _REGIMES_AT_ONCE + 1)]
        return list(dict.fromkeys([regime_of(self._defaults), *regimes[1:]]))

    def witness(self, known: Sequence[Plan], wanted: Plan, is_new: Callable[[Plan], bool]) -> Plan | None:
        """A small run that shows what `wanted` shows and the `known` runs do not."""
        most = max(_SMALL_BYTES, 2 * max(plan.required_bytes for plan in known))
        start = min(known, key=lambda plan: plan.required_bytes).dimensions
        for name, goal in wanted.dimensions.items():
            for size in _ladder(start.get(name, goal), goal):
                plan = self.plan({**start, name: size})
                if plan is not None and plan.required_bytes > most:
                    break
                if plan is not None and is_new(plan):
                    return plan
        return wanted if wanted.required_bytes <= most else None

    def below(self, limit: Sizes, names: Sequence[str], count: int) -> list[Plan]:
        """Shapes up to the limit in the named dimensions: half on the way up to it, half at random."""
        dice = random.Random(0)
        plans = []
        for turn in range(count):
            share = (turn + 1) / count
            shares = {name: share if turn % 2 else dice.uniform(0.2, 1) for name in names}
            wanted = {name: round(limit[name] * shares[name]) or min(limit[name], 1) for name in names}
            plans.append(self._nearest(dict(limit), wanted))
        return [plan for plan in plans if plan is not None]

    def _size(self, name: str, turn: int, stride: int | None) -> int:
        default, place = self._defaults[name], list(self._defaults).index(name)
        if stride is None:  # it can only move with others, so all take the same multiple
            return default * _COUNTS[turn]
        turn = (turn * (1 + 2 * place) + place) % len(_COUNTS)
        if default == 0:
            return _LENGTHS[turn]
        if default < 16 or 4 * stride > default:
            return default + stride * (_COUNTS[turn] - 1)
        return round(default * _FACTORS[turn]) | 1

    def _nearest(self, start: dict[str, int], wanted: Sizes) -> Plan | None:
        """`start`, which the model takes, with as many of the wanted sizes as it allows."""
        stepped = {}
        for name, size in wanted.items():
            stride = self._strides.get(name) or 1
            stepped[name] = size if size < stride else size - (size - start[name]) % stride
        if plan := self.plan(start | stepped):
            return plan
        tied = {name: size for name, size in stepped.items() if self._strides.get(name) is None}
        plan = self.plan(start)
        for change in [tied, *({name: size} for name, size in stepped.items() if name not in tied)]:
            if moved := self.plan(start | change):
                start, plan = start | change, moved
        return plan

    @cached_property
    def _strides(self) -> dict[str, int | None]:
        if all(self.plan({name: self._size(name, turn, 1) for name in self._defaults}) for turn in range(3)):
            return dict.fromkeys(self._defaults, 1)  # spares the search, which takes dozens of plans
        return {
            name: self._model.stride(name, optimize=False, values=self._values, cancel=self._cancel)
            for name in self._defaults
        }


def _ladder(start: int, goal: int) -> Iterator[int]:
    """Doubling sizes that leave the goal's remainder, which decides how strides and windows round."""
    size = max(start, 1)
    while size < goal:
        yield size + (goal - size) % _RESIDUE
        size *= 2
    yield goal
