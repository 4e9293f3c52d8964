"""The schedules that a session ran last."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from arenascope import planning
from arenascope.inputs.binding import Binding
from arenascope.ir.dtype import Array
from arenascope.plan import Plan

_MAX_PLANS = 64
_MAX_STEPS = 50_000  # of all plans together, as their host memory follows their steps


@dataclass(frozen=True, eq=False)
class CachedPlan:
    """Several may share a `key`, the feeds' shapes and types, where they depend on values."""

    key: Hashable
    binding: Binding
    schedule: planning.Schedule
    plan: Plan


def same_values(one: Array, other: Array) -> bool:
    """Bit for bit, so that a NaN equals itself."""
    return one.shape == other.shape and one.tobytes() == other.tobytes()


class PlanCache:
    """The least recently used go first, but the latest always stays."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, list[CachedPlan]] = {}
        self._steps: OrderedDict[CachedPlan, int] = OrderedDict()

    def find(self, key: Hashable, feeds: Mapping[str, Array]) -> list[CachedPlan]:
        """Those whose planning read only values that `feeds` share. They differ in their read-backs."""
        return [
            cached
            for cached in self._by_key.get(key, ())
            if all(same_values(value, feeds[name]) for name, value in cached.schedule.values_read.items())
        ]

    def touch(self, cached: CachedPlan) -> None:
        self._steps.move_to_end(cached)

    def add(self, cached: CachedPlan) -> list[CachedPlan]:
        """Returns those that had to go."""
        self._by_key.setdefault(cached.key, []).append(cached)
        self._steps[cached] = sum(len(segment.steps) + 1 for segment in cached.schedule.segments)
        evicted = []
        while len(self._steps) > _MAX_PLANS or (
            len(self._steps) > 1 and sum(self._steps.values()) > _MAX_STEPS
        ):
            oldest, _ = self._steps.popitem(last=False)
            self._by_key[oldest.key].remove(oldest)
            if not self._by_key[oldest.key]:
                del self._by_key[oldest.key]
            evicted.append(oldest)
        return evicted
