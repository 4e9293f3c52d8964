"""What is known of the sizes along one growth, from planning some of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, takewhile

from arenascope.errors import InputError, ModelError, disagreeing_sizes
from arenascope.inputs.expression import MAX_SIZE
from arenascope.ir.tensor import Shape
from arenascope.plan import Plan
from arenascope.planning import Schedule
from arenascope.sizing.growth import Growth
from arenascope.sizing.period import find_period
from arenascope.sizing.validity import find_step
from arenascope.units import round_up

# Steps above a valid size. They are primes, to meet no cycle, and stay where float32 counts exactly.
_RUNGS = (1, 5, 19, 67, 199, 601, 1801, 16_223, 146_009, 4_000_037)
_HIGHEST_RUNG = 1 << 23
_COMMON_CYCLES = (32, 224, 1024, 1024 * 315)
_MAX_RUNG_WORK = 10_000  # where a loop makes the work grow with the size
_SHORT_RANGE = 2048
_STRIDE_CHECKS = 32
_OVERHEAD_WORK = 40
_PLANS_OF_A_GENERATION = 5  # its prompt, and the trace of its decoding
_SCAN_WORK = 10_000


@dataclass(frozen=True)
class Refused:
    why: str
    hints: tuple[int, ...]  # the two sizes that disagreed


@dataclass(frozen=True)
class Taken:
    work: int  # values and steps, which the time of a plan follows: about 40,000 a second
    shapes: Mapping[str, Shape] = field(repr=False)


class Survey:
    """`inspect` sees each size that the model takes, once."""

    def __init__(self, growth: Growth, inspect: Callable[[int, Plan, Schedule], None] | None = None) -> None:
        self.growth = growth
        self.taken: dict[int, Taken] = {}
        self.refused: dict[int, Refused] = {}
        self.period = 1
        self.work = 0
        self._inspect = inspect
        self._last_work = _OVERHEAD_WORK

    def __contains__(self, size: int) -> bool:
        return size in self.taken or size in self.refused

    def takes(self, size: int) -> bool:
        if size in self or not 0 <= size <= MAX_SIZE:
            return size in self.taken
        try:
            case, schedule = self.growth.schedule(size)
        except (InputError, ModelError) as error:
            self.refused[size] = Refused(str(error), disagreeing_sizes(error))
            self.work += self._last_work // 2
            return False
        steps = sum(len(segment.steps) for segment in schedule.segments)
        self._last_work = _OVERHEAD_WORK + steps + len(schedule.value_shapes)
        self._last_work *= _PLANS_OF_A_GENERATION if schedule.generation else 1
        self.work += self._last_work
        plan = schedule.to_plan(case.binding.dimensions)
        self.taken[size] = Taken(self._last_work, plan.value_shapes)
        if self._inspect:
            self._inspect(size, plan, schedule)
        return True

    def first_taken(self, sizes: Iterable[int]) -> int | None:
        """It gives up after a fixed amount of work, so `sizes` may be endless."""
        end = self.work + _SCAN_WORK
        return next(filter(self.takes, takewhile(lambda _: self.work <= end, sizes)), None)

    def explore(self, good: int) -> None:
        """Plans sizes from the smallest to millions, around `good`, which the model takes."""
        self.takes(good)
        if step := self._step_from(good):
            self.takes((good - 1) % step + 1)
            self._climb_rungs(good, step)
        self.update_period()

    def update_period(self) -> None:
        # Size 1 broadcasts against anything, and 0 is empty, so neither follows the rule of the others.
        self.period = find_period({size: taken.shapes for size, taken in self.taken.items() if size > 1})

    def is_patchy(self) -> bool:
        """Whether refusals mix with sizes that are taken in a way that no cycle is known to explain.

        So it is where only squares are taken, or where the model ends before its cycle can show.
        """
        phases = defaultdict(list)
        for size in self.taken.keys() - {0, 1}:
            phases[size % self.period].append(size)
        spans = {phase: (min(sizes), max(sizes)) for phase, sizes in phases.items()}
        highest = max(self.taken)
        if highest < max(_SHORT_RANGE, 4 * self.period):
            return min(self.refused.keys() - {0, 1}, default=highest) < highest
        return any(
            (span := spans.get(size % self.period)) and span[0] < size < span[1] for size in self.refused
        )

    def refused_phases(self) -> set[int]:
        """The remainders by the period at which no size is taken, although sizes on both sides are."""
        taken = [size for size in self.taken if size > 1]
        if not taken or self.is_patchy():
            return set()
        lowest, highest = min(taken), max(taken)
        holes = {size % self.period for size in self.refused if lowest < size < highest}
        return holes - {size % self.period for size in taken}

    def stride(self, good: int) -> int | None:
        """The smallest step from `good` that keeps to sizes that the model takes."""
        self.explore(good)
        if not (step := self._step_from(good)):
            return None
        cycle, highest = math.lcm(step, self.period), max(self.taken)
        for stride in (each for each in range(step, cycle, step) if cycle % each == 0):
            spacing = cycle // stride // _STRIDE_CHECKS | 1
            if all(map(self.takes, range(good, min(good + cycle, highest), stride * spacing))):
                return stride
        return cycle

    def guesses_at_limit(self, refused: int) -> Iterator[int]:
        """Where the operator that refused a size would be content, if its sizes follow this one simply."""
        if hints := self.refused[refused].hints:
            small, large = sorted(hints)
            yield from (refused - (large - small), refused * small // max(large, 1), small, large)

    def _step_from(self, good: int) -> int | None:
        """One of the usual steps, or else the distance to the next size that is taken."""
        if step := find_step(self.takes, good):
            return step
        guesses = () if self.takes(good + 1) else self.guesses_at_limit(good + 1)
        size = self.first_taken(chain((size for size in guesses if size > good), count(good + 1)))
        return size and size - good

    def _climb_rungs(self, good: int, step: int) -> None:
        last = good
        for rung in _RUNGS:
            distance = min(rung * step, _HIGHEST_RUNG // step * step)
            work, base = self.taken[last].work, self.taken[good].work
            if base + (work - base) * distance / max(last - good, 1) > max(_MAX_RUNG_WORK, 2 * base):
                return
            # The step may hold only nearby, as it does where a model takes runs of sizes with gaps between.
            cycles = [cycle for cycle in (step, good, *_COMMON_CYCLES) if 0 < cycle <= max(4 * distance, 32)]
            sizes = (good + round_up(distance, cycle) for cycle in cycles)
            if size := next(filter(self.takes, sizes), None):
                last = size
