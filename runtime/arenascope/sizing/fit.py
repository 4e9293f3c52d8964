"""Finds the largest size of one dimension that stays inside a memory budget."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from arenascope.errors import Error, InputError, ModelError, disagreeing_sizes
from arenascope.inputs.defaults import COMMON_SIZES
from arenascope.inputs.expression import MAX_SIZE
from arenascope.inputs.resolver import Case
from arenascope.plan import Plan
from arenascope.sizing.growth import Growth
from arenascope.sizing.sizer import Sizer
from arenascope.sizing.validity import find_step, last_valid
from arenascope.stats import Adapter
from arenascope.units import MIB, format_bytes

Limit = Literal["budget", "model", "device"]

_FLAT_UP_TO = 2**31 - 1  # a dimension that has cost nothing up to here is followed no further
_MAX_SCANNED = 1024  # sizes between two steps that are tried one by one


@dataclass(frozen=True)
class Fit:
    """`largest` fits and `next_value`, the next size that the model takes, does not.

    `largest` is None where nothing fits, and `next_value` where the model takes nothing larger. `plan` is
    that of `largest`, and None if there is none.
    """

    dimension: str
    largest: int | None
    limited_by: Limit
    next_value: int | None
    reason: str
    plan: Plan | None


@dataclass(frozen=True)
class _Trial:
    """What came of one size. It fits if nothing limits it, and has no plan if the model refuses it."""

    plan: Plan | None = None
    limit: Limit | None = None
    why: str = ""
    error: Error | None = None


def find_fit(sizer: Sizer, case: Case, budget_bytes: int, vary: str, adapter: Adapter | None) -> Fit:
    if not isinstance(budget_bytes, numbers.Real) or not 0 <= budget_bytes < math.inf:
        raise InputError(f"The budget must be a number of bytes, 0 or more, not {budget_bytes!r}.")
    budget = int(budget_bytes)
    line = Growth(sizer, case, [vary])
    if line.fixed_by:
        raise InputError(
            f"The value given for {line.fixed_by[0]} fixes {vary}. Leave that value out to vary it."
        )

    def attempt(size: int) -> _Trial:
        try:
            (binding, _), schedule = line.schedule(size)
        except (InputError, ModelError) as error:
            return _Trial(limit="model", why=str(error), error=error)
        plan = schedule.to_plan(binding.dimensions)
        if plan.partial:
            raise InputError(
                f"No fit can be planned: from node {plan.partial_from} on, the memory depends on the data, "
                "so a plan covers only part of the run. Run a sweep of sizes under a memory limit instead."
            )
        return _judge(plan, schedule.largest_bytes, budget, adapter)

    search = _Search(vary, attempt, _room(budget, adapter))
    candidates = (sizer.resolver.defaults().sizes.get(vary, 1), line.start, *COMMON_SIZES)
    good = next((size for size in candidates if size and search.is_valid(size)), None)
    if good is None:
        sizer.schedule(case)  # another dimension is at fault, and this says which
        good = line.start
    return search.run(good)


def _room(budget: int, adapter: Adapter | None) -> int:
    # A software adapter draws on the host's memory, whatever heap it reports.
    return min(budget, adapter.memory_bytes) if adapter and adapter.kind != "software" else budget


def _judge(plan: Plan, largest_bytes: int, budget: int, adapter: Adapter | None) -> _Trial:
    def over(limit_bytes: int, what: str) -> str:
        excess = format_bytes(plan.total_bytes - limit_bytes)
        return (
            f"needs {excess} more than {what} {format_bytes(limit_bytes)} "
            f"({format_bytes(plan.constant_bytes)} weights, {format_bytes(plan.arena_bytes)} arena)"
        )

    if (room := _room(budget, adapter)) < min(plan.total_bytes, budget):
        return _Trial(plan, "device", over(room, "the adapter's"))
    if plan.total_bytes > budget:
        return _Trial(plan, "budget", over(budget, "the budget of"))
    largest = max([largest_bytes, *(weight.nbytes for weight in plan.weights)])
    if adapter and largest > adapter.max_allocation_bytes:
        most = format_bytes(adapter.max_allocation_bytes)
        why = f"has a tensor of {format_bytes(largest)}, and {adapter.name} allocates at most {most} at once"
        return _Trial(plan, "device", why)
    return _Trial(plan)


class _Search:
    def __init__(self, name: str, attempt: Callable[[int], _Trial], room: int) -> None:
        self._name = name
        self._attempt = attempt
        self._room = room
        self._trials: dict[int, _Trial] = {}

    def is_valid(self, size: int) -> bool:
        return self._trial(size).plan is not None

    def run(self, good: int) -> Fit:
        step = find_step(self.is_valid, good)
        smallest = good if self._fits(good) else self._smallest(good, step)
        if not self._fits(smallest):
            trial = self._trial(smallest)
            reason = f"Nothing fits: {self._name}={smallest}, the smallest, {trial.why}."
            return Fit(self._name, None, trial.limit or "budget", smallest, reason, None)

        largest = self._climb(smallest, step) if step else smallest
        while largest < _FLAT_UP_TO or not self._is_flat(smallest, largest):
            following = self._next_valid(largest, step or 1)
            if following is None:
                why = self._trial(min(largest + (step or 1), MAX_SIZE)).why
                reason = f"The model takes no {self._name} above {largest}. {why}".strip()
                return self._fit(largest, "model", None, reason)
            trial = self._trial(following)
            if trial.limit:
                return self._fit(largest, trial.limit, following, f"{self._name}={following} {trial.why}.")
            largest = following
        reason = f"The memory does not depend on {self._name}: it is the same at {smallest} as at {largest}."
        return self._fit(largest, "model", None, reason)

    def _fit(self, largest: int, limit: Limit, following: int | None, reason: str) -> Fit:
        return Fit(self._name, largest, limit, following, reason, self._trial(largest).plan)

    def _trial(self, size: int) -> _Trial:
        if size not in self._trials:
            self._trials[size] = self._attempt(size)
        return self._trials[size]

    def _fits(self, size: int) -> bool:
        return self._trial(size).limit is None

    def _required(self, size: int) -> int | None:
        plan = self._trial(size).plan
        return plan.required_bytes if plan else None

    def _is_flat(self, low: int, high: int) -> bool:
        return self._required(low) == self._required(high)

    def _smallest(self, good: int, step: int | None) -> int:
        """The smallest valid size above 0, or any that fits."""
        if step is None or good <= 1:
            return good
        lowest = (good - 1) % step + 1
        smallest = lowest if self.is_valid(lowest) else last_valid(self.is_valid, good, lowest, step)
        if self._fits(smallest) or step > _MAX_SCANNED:
            return smallest
        return next(filter(self.is_valid, range(max(smallest - step + 1, 1), smallest + 1)))

    def _next_valid(self, size: int, step: int) -> int | None:
        between = range(size + 1, size + step) if step <= _MAX_SCANNED else ()
        candidates = [*between, size + step]
        if found := next((each for each in candidates if each <= MAX_SIZE and self.is_valid(each)), None):
            return found
        # Size 1 broadcasts against anything, so the one other valid size may lie further off.
        hints = disagreeing_sizes(self._trial(min(size + step, MAX_SIZE)).error)
        return next((hint for hint in hints if size < hint <= MAX_SIZE and self.is_valid(hint)), None)

    def _climb(self, start: int, step: int) -> int:
        """The last size that fits in strides of `step` from `start`, which does."""
        on_grid = [size for size in self._trials if size >= start and (size - start) % step == 0]
        high = min((size for size in on_grid if not self._fits(size)), default=None)
        below = sorted(size for size in on_grid if self._fits(size) and (high is None or size < high))
        low, other = below[-1], below[0]
        interpolate = True
        while high is None or high - low > step:
            if high is None:
                flat = self._is_flat(start, low)
                top = _FLAT_UP_TO + step - 1 if flat else MAX_SIZE
                if low + step > top:
                    break
                # Squaring crosses any range in a few plans where memory barely grows.
                guess = min(self._estimate(other, low) or low * low, top)
                guess = guess if interpolate else min(max(guess + (guess - low), low + step), top)
            elif interpolate and self._trial(high).limit != "model":
                guess = self._estimate(low, high) or (low + high) // 2
            else:
                guess = math.isqrt(low * high) if high > 8 * low else (low + high) // 2
            size = low + max((guess - low) // step, 1) * step
            size = size if high is None else min(size, high - step)
            gap = math.inf if high is None else high - low
            if self._fits(size):
                low, other = size, low
            else:
                high = size
            # An estimate that does not halve the range is followed by a step that does.
            interpolate = not interpolate or (high is not None and high - low <= gap / 2)
        return low

    def _estimate(self, first: int, second: int) -> int | None:
        """Where the line through two planned sizes meets the budget."""
        plan, need = self._trial(first).plan, self._required(second)
        if plan is None or need is None or need <= plan.required_bytes:
            return None
        target = (self._room - plan.constant_bytes) // MIB * MIB
        return first + (target - plan.required_bytes) * (second - first) // (need - plan.required_bytes)
