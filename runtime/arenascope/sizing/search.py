"""Finds two edges along a growth: the last size that fits, and the first that does not.

Each is first closed in on as if memory rose steadily. Then that is put in doubt: by the other phases of the
model's cycle, by the gaps that placement leaves, and by changes in a plan's steps. A size that moves an edge
starts it all again.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from arenascope.errors import InputError
from arenascope.inputs.expression import MAX_SIZE
from arenascope.plan import Plan
from arenascope.planning import Schedule
from arenascope.sizing.budget import Budget, Verdict
from arenascope.sizing.doubts import doubtful_gaps, phases_in_order
from arenascope.sizing.growth import Growth
from arenascope.sizing.survey import Survey

_FLAT_UP_TO = 2**31 - 1  # a dimension that has cost nothing up to here is followed no further

# In the survey's units of work and not in seconds, so that the same question always gets the same answer.
_SPARE_WORK = 8_000  # for doubts that nothing seen so far supports
_MAX_WORK = 120_000  # for those that something does
_COST_WORK = 1_500  # of one call of a caller's own cost
_GENERATION_COST_WORK = 20_000  # where it has a run for each token to go through
_FLOOR_WORK = 30_000
_FAR_BELOW_THE_FLOOR = 1e-6  # keeps the loads of unsliced plans from passing for an edge

_MAX_REFUSALS = 3_000
_MAX_GUESSES = 8
_PATIENCE = 3  # estimates in a row that may fail to halve a range


class Search:
    """With `floors`, a size whose plan is over the budget is judged by its plan there."""

    def __init__(self, growth: Growth, budget: Budget, floors: Growth | None = None) -> None:
        self.survey = Survey(growth, self._judge)
        self._floors = floors
        self.verdicts: dict[int, Verdict] = {}
        self.largest: int | None = None
        self.first_over: int | None = None
        self.has_doubts_left = False
        self._budget = budget
        self._guesses_left = _MAX_GUESSES
        self._work_on_doubts = 0

    def run(self, good: int) -> None:
        """`good` is a size that the model takes."""
        self.survey.explore(good)
        while True:
            self._close_in()
            period = self.survey.period
            self.survey.update_period()
            if self.is_endless or (period == self.survey.period and not self._try_doubts()):
                return

    def settle_by(self, growth: Growth) -> None:
        """Now and then a plan that aims at the budget itself comes out a little below the floor."""
        self._floors = growth
        while (size := self.next_value) is not None:
            if self._verdict_along(growth, size).limit:
                return
            for each in [each for each, verdict in self.verdicts.items() if verdict.limit]:
                del self.verdicts[each], self.survey.taken[each]
            self.first_over = None
            self.survey.takes(size)
            self._close_in()

    @property
    def safe_up_to(self) -> int | None:
        return self.largest if self.first_over is None else self._last_fitting_before(self.first_over)

    @property
    def next_value(self) -> int | None:
        return min((size for size in self.verdicts if size > (self.largest or 0)), default=None)

    @property
    def is_endless(self) -> bool:
        return (self.largest or 0) >= _FLAT_UP_TO and self._is_flat()

    def _is_flat(self) -> bool:
        return len({each.load for each in self.verdicts.values()}) == 1

    def _judge(self, size: int, plan: Plan, schedule: Schedule) -> None:
        if plan.partial:
            raise InputError(
                f"No fit can be planned: from node {plan.partial_from} on, the memory depends on the data, "
                "so a plan covers only part of the run. Measure the fit instead: arenascope fit --measure."
            )
        if size == 0:
            return
        verdict = self._budget.judge(plan, schedule)
        if self._floors and verdict.limit:
            verdict = self._verdict_along(self._floors, size)
            self.survey.work += _FLOOR_WORK
        elif self._floors:
            load, live_load = (each * _FAR_BELOW_THE_FLOOR for each in (verdict.load, verdict.live_load))
            verdict = replace(verdict, load=load, live_load=live_load)
        self.verdicts[size] = verdict
        if self._budget.cost:
            self.survey.work += _GENERATION_COST_WORK if plan.generation else _COST_WORK
        if verdict.limit is None:
            self.largest = max(size, self.largest or 0)
        else:
            self.first_over = min(size, self.first_over or size)

    def _verdict_along(self, growth: Growth, size: int) -> Verdict:
        case, schedule = growth.schedule(size)
        return self._budget.judge(schedule.to_plan(case.binding.dimensions), schedule)

    def _last_fitting_before(self, end: int) -> int | None:
        return max(
            (size for size, each in self.verdicts.items() if size < end and not each.limit), default=None
        )

    # Closing in

    def _close_in(self) -> None:
        widths: list[int] = []
        while len(self.survey.refused) < _MAX_REFUSALS:
            refused = self.survey.refused_phases()
            for low, high, step in self._open_ranges():
                widths.append(high - low)
                stalls = len(widths) > _PATIENCE and widths[-1] > widths[-1 - _PATIENCE] // 2
                if size := self._untried(low, high, step, self._aim(low, high, step, halve=stalls), refused):
                    self.survey.takes(size)
                    break
                widths.pop()
            else:
                return
        self.has_doubts_left = True

    def _open_ranges(self) -> Iterator[tuple[int, int, int]]:
        """Where an edge may yet move, as (low, high, step): within its own phase first, then to any size."""
        period, survey = self.survey.period, self.survey
        if (largest := self.largest) and not self.is_endless:
            highest = max(survey.taken)
            # A refusal below a size that is taken is a hole, and not the model's end.
            ends = [*self.verdicts, *(size for size in survey.refused if size > highest)]
            top = _FLAT_UP_TO + period if self._is_flat() else MAX_SIZE + 1
            in_phase = (size for size in ends if size > largest and (size - largest) % period == 0)
            yield largest, min(in_phase, default=max(top, largest + 1)), period
            yield largest, self.next_value or min(largest + period, top), 1
        if over := self.first_over:
            lowest = min(survey.taken.keys() - {0})
            starts = [*self.verdicts, *(size for size in survey.refused if size < lowest)]
            in_phase = (size for size in starts if size < over and (over - size) % period == 0)
            yield max(in_phase, default=-(-over % period)), over, period
            yield self._last_fitting_before(over) or max(over - period, 0), over, 1

    def _aim(self, low: int, high: int, step: int, *, halve: bool) -> int:
        """The likeliest place of the edge between `low` and `high`."""
        if high in self.survey.refused and self._guesses_left:
            guesses = (size for size in self.survey.guesses_at_limit(high) if low < size < high)
            if guess := next((size for size in guesses if size not in self.survey), None):
                self._guesses_left -= 1
                return guess
        estimate = None if halve else self._estimate(low, step)
        if estimate is not None and low <= estimate <= high:
            return estimate
        if high not in self.survey and high > _FLAT_UP_TO:
            return low * low  # this crosses any range in a few plans where memory barely grows
        return math.isqrt(low * high) if high > 8 * low > 0 else (low + high) // 2

    def _estimate(self, anchor: int, step: int) -> int | None:
        """Where the power law through the two sizes that are nearest to the edge meets it."""
        loads = {each.load: size for size, each in self.verdicts.items() if (size - anchor) % step == 0}
        if len(loads) < 2:
            return None
        one, other = sorted(loads, key=lambda load: abs(math.log(load)))[:2]
        power = math.log(other / one) / math.log1p((loads[other] - loads[one]) / loads[one])
        exponent = -math.log(one) / power if power > 0 else math.inf
        return loads[one] + math.floor(loads[one] * math.expm1(exponent)) if exponent < 45 else None

    def _untried(self, low: int, high: int, step: int, aim: int, refused: set[int]) -> int | None:
        """The size nearest to `aim`, in steps from `low` and below `high`, in no `refused` phase."""
        sizes = range(low + step, high, step)
        if not sizes:
            return None
        period = self.survey.period
        at = min(max((aim - low) // step - 1, 0), len(sizes) - 1)
        around = (index for away in range(len(sizes)) for index in (at - away, at + away + 1))
        near = (sizes[index] for index in islice(around, 4 * _MAX_REFUSALS) if 0 <= index < len(sizes))
        return next((size for size in near if size not in self.survey and size % period not in refused), None)

    # Doubting

    def _try_doubts(self) -> bool:
        """Plans one round of sizes that could move an edge. False once there are none, or no work is left."""
        edges, planned = (self.largest, self.first_over), False
        for sizes, allowed in (
            (self._other_phases(), _MAX_WORK),
            (self._in_gaps(suspicious=False), _MAX_WORK),
            (self._patches(), _MAX_WORK),
            (self._past_the_end(), _SPARE_WORK),
            (self._in_gaps(suspicious=True), _SPARE_WORK),
        ):
            for size in sizes:
                if self._work_on_doubts >= allowed:
                    self.has_doubts_left |= allowed == _MAX_WORK
                    break
                before, planned = self.survey.work, True
                self.survey.takes(size)
                self._work_on_doubts += self.survey.work - before
                if edges != (self.largest, self.first_over):
                    break
            if planned:
                return True
        return False

    def _other_phases(self) -> Iterator[int]:
        """For each phase, the size just outside each edge, unless one further in has settled it."""
        period = self.survey.period
        above = self.largest or (self.first_over or 1) - 1
        closed_above = {size % period for size, each in self.verdicts.items() if each.limit and size < above}
        closed_below = {
            size % period
            for size, each in self.verdicts.items()
            if size > (self.first_over or 0) and not each.limit
        }
        refused = self.survey.refused_phases()
        for phase in (phase for phase in phases_in_order(period) if phase not in refused):
            sizes = [] if phase in closed_above else [above + 1 + (phase - above - 1) % period]
            if self.first_over and phase not in closed_below:
                sizes.append(self.first_over - 1 - (self.first_over - 1 - phase) % period)
            yield from self._new(sizes)

    def _in_gaps(self, *, suspicious: bool) -> Iterator[int]:
        refused = self.survey.refused_phases()
        for low, high in doubtful_gaps(self.verdicts, self.largest, self.first_over, suspicious=suspicious):
            middle = math.isqrt(low * high) if high > 4 * low else (low + high) // 2
            if size := self._untried(low, high, 1, middle, refused):
                yield size

    def _patches(self) -> Iterator[int]:
        """Every size, outward from the answer, where no rule says which ones the model takes."""
        if self.survey.is_patchy():
            centre = self.largest or self.first_over or 1
            end = 2 * centre + 64
            around = (size for away in range(end) for size in (centre - away, centre + away) if size < end)
            yield from self._new(around)

    def _past_the_end(self) -> Iterator[int]:
        """Where the model seems to take nothing larger."""
        if self.largest and self.next_value is None:
            yield from self._new(range(self.largest + 1, self.largest + _MAX_REFUSALS))

    def _new(self, sizes: Iterable[int]) -> Iterator[int]:
        return (size for size in sizes if 0 < size <= MAX_SIZE and size not in self.survey)
