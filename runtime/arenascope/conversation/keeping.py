"""Plans runs whose states lie in the cache."""

from collections.abc import Mapping
from dataclasses import replace

from arenascope.conversation.source import Source
from arenascope.errors import InputError
from arenascope.ir.tensor import Shape
from arenascope.passes import Keep, Prepared
from arenascope.planning import Planner, Run, Schedule, Target
from arenascope.planning.kept import Cache
from arenascope.planning.scheduler import Execute


class KeepingPlanner(Planner):
    """`pairs` has the output for each state. Those that grow have room for `capacity` positions."""

    def __init__(self, source: Source, pairs: Mapping[str, str], capacity: int | None) -> None:
        self.pairs = pairs
        self._inputs = source.resolver.signature.inputs
        self._axes = source.growing_axes(pairs)
        growing = next((state for state, axis in self._axes.items() if axis is not None), None)
        if growing and capacity is None:
            raise InputError(
                f"The state {growing} grows with each run. Give the capacity (--capacity): the number of "
                "positions that it is to have room for."
            )
        self._capacity = capacity or 0
        keeps = {output: Keep(state, self._axes[state]) for state, output in pairs.items()}

        def prepare(target: Target) -> Prepared:
            return replace(source.planner.prepared(target), keeps=keeps)

        super().__init__(prepare)

    def plan(self, run: Run, target: Target, execute: Execute | None = None) -> Schedule:
        cache = self.cache(run.shapes, target)
        return super().plan(replace(run, cache=cache, held=frozenset(self.pairs)), target, execute)

    def cache(self, shapes: Mapping[str, Shape], target: Target) -> Cache:
        cache = Cache(self._capacity)
        for state, axis in self._axes.items():
            cache = cache.with_slot(state, self._inputs[state].dtype, shapes[state], axis, target.block_bytes)
            cache.require_room(state, shapes[state])
        return cache
