"""Plans once for all the runs of a loop in which one size rises, such as a decoder's past."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from arenascope.ir.segment import Derivation, Segment
from arenascope.ir.step import Step
from arenascope.ir.symbolic import traced
from arenascope.ir.tensor import Storage
from arenascope.plan import arena_capacity
from arenascope.planning.derivation import attempt, storages_of
from arenascope.planning.planner import Planner
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.scheduler import Lowered, lowerings, smallest_option
from arenascope.planning.target import Target
from arenascope.planning.unplaced import Unplaced
from arenascope.planning.waves import in_waves

_MOST_SPANS = 8


class _Span(NamedTuple):
    """Sizes that take the same steps, at the places that they have for the largest."""

    schedule: Schedule
    holds: Callable[[int], bool | None]


class Stepping:
    """`schedule` is for the `last` size. Smaller ones keep its places, so they need no more."""

    def __init__(self, planner: Planner, run_at: Callable[[int], Run], target: Target, last: int) -> None:
        self.planner, self.run_at, self.target = planner, run_at, target
        self._last = last
        first = attempt(self._span, last)
        self._spans = [first] if first else []
        self.schedule = first.schedule if first else planner.plan(run_at(last), target)

    def segment(self, size: int) -> Segment | None:
        """One whose derivation gives the steps at `size`. None where that size must be planned by itself."""
        span = self._holding(size)
        if span is None and 0 < len(self._spans) < _MOST_SPANS:
            end = next((at - 1 for at in range(size + 1, self._last + 1) if self._holding(at)), self._last)
            if found := attempt(self._span, end):
                self._spans = [*self._spans, found]
                return self.segment(size)
        return span.schedule.segments[0] if span else None

    def _holding(self, size: int) -> _Span | None:
        return next((span for span in self._spans if attempt(span.holds, size)), None)

    def _span(self, largest: int) -> _Span:
        prepared, target = self.planner.prepared(self.target), self.target
        lowered_at = traced(
            lambda size: lowerings(prepared, self.run_at(size), target), [largest], steady=True
        )
        options = lowered_at(largest) or []
        option, best = smallest_option(prepared, self.run_at(largest), target, options)
        order, best = self._hastened(largest, options[option], best)
        segment = best.segments[0]
        rooms = [(storage.nbytes, segment.offsets[storage]) for storage in storages_of(options[option])]
        ends = [storage.nbytes for storage in _ends(segment)]

        def steps_at(size: int) -> tuple[Sequence[Step], dict[Storage, int]] | None:
            if not (found := lowered_at(size)):
                return None
            unplaced = found[option].unplaced
            places = list(zip(storages_of(found[option]), rooms, strict=True))
            same_ends = [storage.nbytes for storage in _ends(unplaced)] == ends
            if not same_ends or any(storage.nbytes > room for storage, (room, _) in places):
                return None
            return [unplaced.steps[at] for at in order], {storage: offset for storage, (_, offset) in places}

        holds = cache(lambda: traced(lambda size: steps_at(size) is not None, [largest]))
        segment = replace(segment, derivation=Derivation(steps_at, (largest,)))
        return _Span(replace(best, segments=(segment,)), lambda size: holds()(size))

    def _hastened(self, size: int, lowered: Lowered, thrifty: Schedule) -> tuple[Sequence[int], Schedule]:
        """With fewer barriers if that takes no larger arena, and the order of its steps."""
        room = arena_capacity(thrifty.working_bytes)
        waves = in_waves(lowered.unplaced) if self.target.optimize else None
        if waves and waves[1].floor <= room:
            options = [lowered._replace(unplaced=waves[1])]
            _, hasty = smallest_option(thrifty.prepared, self.run_at(size), self.target, options)
            if hasty.working_bytes <= room:
                return waves[0], hasty
        return range(len(lowered.unplaced.steps)), thrifty


def _ends(segment: Segment | Unplaced) -> list[Storage]:
    """What crosses the bus. Its copies are recorded once."""
    return [*segment.feeds.values(), *[result.storage for result in segment.results]]
