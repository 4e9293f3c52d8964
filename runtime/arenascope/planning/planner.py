"""The only door to planning. Plan, fit, check and run all come through it, so they cannot disagree."""

import threading
from collections.abc import Callable, Hashable

from arenascope import passes
from arenascope.cancellation import brief_collections, check_cancelled, holding
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Shape
from arenascope.planning.cache import ScheduleCache, same_values
from arenascope.planning.derivation import Derivations, require_alike
from arenascope.planning.fitting import made_to_fit
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.scheduler import Execute, schedule
from arenascope.planning.target import Target
from arenascope.planning.unplaced import is_validating

_FITTINGS_KEPT = 16


class Planner:
    """Plans one graph. Safe to call from several threads, and cancelled by the scope in force."""

    def __init__(self, graph: Graph | Callable[[Target], passes.Prepared]) -> None:
        """In place of a graph it takes what prepares one."""
        self._graph = graph
        self._derivations = Derivations()
        self._prepared: dict[bool, passes.Prepared] = {}
        self._preparing = threading.Lock()
        self._cache = ScheduleCache()
        self._fittings: dict[Hashable, passes.Prepared] = {}

    def prepared(self, target: Target) -> passes.Prepared:
        """The part of planning that is the same at every shape."""
        if target.optimize not in self._prepared:
            with holding(self._preparing), brief_collections:
                if target.optimize not in self._prepared:
                    graph, optimize = self._graph, target.optimize
                    made = graph(target) if callable(graph) else passes.prepare(graph, optimize=optimize)
                    self._prepared[optimize] = made
        return self._prepared[target.optimize]

    def plan(self, run: Run, target: Target, execute: Execute | None = None) -> Schedule:
        """Where an operator needs a device result, `execute` runs the segment so far and gives that result.

        Without `execute` the plan works that result out from the run's values, or bounds the count that it
        decides. Failing both, it ends there and is partial. The last segment is left to the caller.
        """
        check_cancelled()
        candidates = self._cache.find(run, target, executing=execute is not None)
        answers: list[Array] = []
        # Replay cached segments for as long as some schedule expects the read-backs that they give.
        while candidates:
            cached, index = candidates[0], len(answers)
            if index == len(cached.readbacks):
                self._cache.touch(cached)
                return cached
            assert execute is not None
            answers.append(execute(cached.segments[index]))
            candidates = [each for each in candidates if same_values(each.readbacks[index], answers[-1])]
        with brief_collections:
            prepared = self.prepared(target)
            if target.make_fit and not prepared.keeps:
                prepared = self._fitted(tuple(run.shapes.items()), target)
            made = None if answers else self._derivations.schedule(prepared, run, target)
            if made is None:
                made = schedule(prepared, run, target, execute and _after(answers, execute))
            elif is_validating():
                require_alike(made, schedule(prepared, run, target, None))
        self._cache.add(run, target, made)
        return made

    def _fitted(self, shapes: tuple[tuple[str, Shape], ...], target: Target) -> passes.Prepared:
        """Kept apart from the schedules, of which data may need a new one for each run."""
        if (found := self._fittings.get((shapes, target))) is None:
            found = made_to_fit(self.prepared(target), dict(shapes), target)
            self._fittings = dict([*self._fittings.items()][-_FITTINGS_KEPT:]) | {(shapes, target): found}
        return found


def _after(answers: list[Array], execute: Execute) -> Execute:
    """Planning is repeatable, so the segments that gave `answers` come again and need not run again."""
    given = iter(answers)

    def resumed(segment: Segment) -> Array:
        answer = next(given, None)
        return execute(segment) if answer is None else answer

    return resumed
