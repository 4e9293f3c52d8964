"""Whether one plan fits, and by how much it does or does not."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from arenascope.errors import InputError
from arenascope.plan import Plan
from arenascope.planning import Schedule
from arenascope.stats import Adapter
from arenascope.units import MIB, format_bytes

Limit = Literal["budget", "model", "device"]
Cost = Callable[[Plan], int]


@dataclass(frozen=True)
class Verdict:
    """`load` is 1 where a plan just fits. `live_load` is the same for its live tensors, without any gaps."""

    limit: Limit | None
    why: str
    load: float
    live_load: float
    structure: int  # equal for plans that have the same kinds of steps


@dataclass(frozen=True)
class Budget:
    """With an `adapter`, its memory and its largest allocation bind too. `cost` replaces a plan's total."""

    nbytes: int
    adapter: Adapter | None = None
    cost: Cost | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.nbytes, numbers.Real) or not 0 <= self.nbytes < math.inf:
            raise InputError(f"The budget must be a number of bytes, 0 or more, not {self.nbytes!r}.")

    @property
    def room(self) -> int:
        # A software adapter draws on the host's memory, whatever heap it reports.
        if self.adapter and self.adapter.kind != "software":
            return min(int(self.nbytes), self.adapter.memory_bytes)
        return int(self.nbytes)

    def judge(self, plan: Plan, schedule: Schedule) -> Verdict:
        if self.cost:
            total, parts = self.cost(plan), ""
            needed, room = total, self.room
        else:
            total = plan.total_bytes
            parts = f" ({format_bytes(plan.constant_bytes)} weights, {format_bytes(plan.arena_bytes)} arena)"
            # In bytes that are not yet rounded up, so that the load of nearby sizes shows the way to 1.
            needed, room = plan.required_bytes, (self.room - plan.constant_bytes) // MIB * MIB
        largest = max([schedule.largest_bytes, *(weight.nbytes for weight in plan.weights)])
        block = self.adapter.max_allocation_bytes if self.adapter and not self.cost else math.inf
        load, live_load = (
            max(max(nbytes, 1) / max(room, 1), largest / block) for nbytes in (needed, max(plan.live_bytes))
        )
        limit: Limit | None = None
        why = ""
        if total > self.room:
            limit = "device" if self.room < int(self.nbytes) else "budget"
            what = "the adapter's" if limit == "device" else "the budget of"
            why = f"needs {format_bytes(total - self.room)} more than {what} {format_bytes(self.room)}{parts}"
        elif self.adapter and largest > block:
            rule = f"{self.adapter.name} allocates at most {format_bytes(int(block))} at once"
            limit, why = "device", f"has a tensor of {format_bytes(largest)}, and {rule}"
        return Verdict(limit, why, load, live_load, hash(frozenset(plan.steps)))
