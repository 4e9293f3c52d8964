"""Schedules that were made lately, or that a session still holds."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Bounds
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.target import Target

_MAX_SCHEDULES = 64
_MAX_STEPS = 50_000  # of all schedules together, as their host memory follows their steps


def same_values(one: Array, other: Array) -> bool:
    """Bit for bit, so that a NaN equals itself."""
    return one.shape == other.shape and one.tobytes() == other.tobytes()


class RecentSchedules:
    """Keeps schedules alive. The least recently used go first, but the latest always stays."""

    def __init__(self) -> None:
        self._steps: OrderedDict[Schedule, int] = OrderedDict()

    def use(self, schedule: Schedule) -> list[Schedule]:
        """Returns those that had to go."""
        if schedule in self._steps:
            self._steps.move_to_end(schedule)
            return []
        self._steps[schedule] = sum(len(segment.steps) + 1 for segment in schedule.segments)
        evicted = []
        while len(self._steps) > _MAX_SCHEDULES or (
            len(self._steps) > 1 and sum(self._steps.values()) > _MAX_STEPS
        ):
            evicted.append(self._steps.popitem(last=False)[0])
        return evicted


class _Entry(NamedTuple):
    schedule: "weakref.ref[Schedule]"
    bounds: Mapping[str, Bounds]  # those that it was checked against
    at_hand: Hashable | None  # the inputs that had values, where others could have spared a read-back


class ScheduleCache:
    """It finds whatever is alive, so a search's many plans do not push out those that a session runs."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[_Entry]] = {}
        self._swept = 0  # the keys that were left when the dead ones last went
        self._recent = RecentSchedules()
        self._lock = threading.Lock()

    def find(self, run: Run, target: Target, *, executing: bool) -> list[Schedule]:
        """Those that planning `run` could give. They differ only in their read-backs."""
        return [
            schedule
            for entry in self._entries.get(_key(run, target), ())
            if (schedule := entry.schedule()) is not None
            and not ((schedule.partial_from or schedule.foreseen) if executing else schedule.readbacks)
            and (not run.bounds or run.bounds == entry.bounds)
            and (entry.at_hand is None or entry.at_hand == _at_hand(run))
            and all(
                name in run.values and same_values(value, run.values[name])
                for name, value in schedule.values_read.items()
            )
        ]

    def touch(self, schedule: Schedule) -> None:
        with self._lock:
            self._recent.use(schedule)

    def add(self, run: Run, target: Target, schedule: Schedule) -> None:
        at_hand = _at_hand(run) if schedule.readbacks or schedule.partial_from or schedule.foreseen else None
        with self._lock:
            self._recent.use(schedule)
            # A new dictionary, so that `find` needs no lock.
            entries, key = self._entries.copy(), _key(run, target)
            if len(entries) >= self._swept + _MAX_SCHEDULES:
                entries = {each: group for each, group in entries.items() if _alive(group)}
                self._swept = len(entries)
            entries[key] = [*_alive(entries.get(key, [])), _Entry(weakref.ref(schedule), run.bounds, at_hand)]
            self._entries = entries


def _alive(entries: list[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if entry.schedule()]


def _at_hand(run: Run) -> Hashable:
    return frozenset(run.values), run.chosen


def _key(run: Run, target: Target) -> Hashable:
    return target, tuple(run.shapes.values()), run.cache, run.held
