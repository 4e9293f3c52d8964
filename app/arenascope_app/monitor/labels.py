"""Labels each run of one session as its rows arrive, and notes where the work was new."""

import math
from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import EVENTS, OUR_RUNTIME


class Label(IntEnum):
    NONE = 0
    FIRST_USE = 1
    GREW = 2
    REUSED = 3
    SETTLED = 4
    UNEXPLAINED = 5


class Work(IntFlag):
    """What was new at a run."""

    SHAPES = 1
    NEED = 2  # the arena had a reason to grow
    ANYTHING = 4  # caches and buffers had a reason to fill


class _Row(NamedTuple):
    """The figures that a label depends on. A missing one is NaN, which makes every comparison false."""

    arena_bytes: float
    device_allocations: float
    live_allocations: float
    staging_bytes: float
    constant_bytes: float
    streamed_bytes: float
    waiting_bytes: float
    required_bytes: float
    retained_bytes: float
    data_dependent: float
    make_fit: float
    memory_limit: float
    output_bytes: float
    callers: float
    runs_in_flight: float
    held_runs: float
    live_sessions: float
    other_changes: float


_BUFFERS = ("live_allocations", "staging_bytes", "constant_bytes")
_COUNTERS = ("arena_bytes", "device_allocations", *_BUFFERS)
_RUN, _DECODING = EVENTS.index("run"), EVENTS.index("decoding")


@dataclass
class _Past:
    """What one process has done so far."""

    arena: float = math.nan
    allocations: float = math.nan
    streamed: float = math.nan
    other_changes: float = 0
    visits: dict[object, int] = field(default_factory=dict)
    highs: dict[object, float] = field(default_factory=dict)
    firsts: dict[object, float] = field(default_factory=dict)
    streaks: dict[object, int] = field(default_factory=dict)

    def is_high(self, name: object, value: float) -> bool:
        """Whether `value` is above the highest so far, which it then becomes."""
        if math.isnan(value):
            return False
        high = self.highs.get(name, value)
        self.highs[name] = max(high, value)
        return value > high


class SessionLabels:
    def __init__(self, history: History, start: int) -> None:
        self._history = history
        self.start = self.stop = start
        self.labels = bytearray()
        self._work = bytearray()
        self._pasts: dict[float, _Past] = {}

    def labels_at(self, rows: NDArray[np.intp]) -> NDArray[np.uint8]:
        return np.frombuffer(bytes(self.labels), np.uint8)[rows - self.start]

    def is_new(self, rows: NDArray[np.intp], what: Work) -> NDArray[np.bool_]:
        return (np.frombuffer(bytes(self._work), np.uint8)[rows - self.start] & what.value).astype(bool)

    def advance(self, stop: int) -> None:
        """Take in the rows up to `stop`. A repeat at which no counter moved is settled without a visit."""
        if stop <= self.stop:
            return
        new = slice(self.stop, stop)
        is_ours = self._history[self.start].runtime == OUR_RUNTIME
        is_run = self._history.codes("event")[new] == _RUN
        shapes, settings = (self._history.codes(name)[new] for name in ("shapes", "setting"))
        columns = {name: self._history.column(name)[new] for name in _Row._fields}
        notable = ~is_run | (columns["data_dependent"] == 1) | (columns["make_fit"] == 1) | (not is_ours)
        notable[0] = True
        run_offsets = np.flatnonzero(is_run)
        notable[run_offsets[np.unique(shapes[run_offsets], return_index=True)[1]]] = True
        notable[1:] |= ~is_run[:-1]
        for name in (*_COUNTERS, "other_changes"):
            notable[1:] |= np.abs(np.diff(columns[name])) > 0
        notable &= self._history.codes("event")[new] != _DECODING  # its run's own row is yet to come

        labels = np.where(is_run, Label.SETTLED, Label.NONE).astype(np.uint8)
        work = np.zeros(len(labels), np.uint8)
        offsets = np.flatnonzero(notable)
        figures = map(
            _Row._make, zip(*(column[offsets].tolist() for column in columns.values()), strict=True)
        )
        owners = self._history.owners(new)[offsets].tolist()
        for offset, process, row in zip(offsets.tolist(), owners, figures, strict=True):
            past = self._pasts.get(process) or self._pasts.setdefault(process, _Past())
            if row.other_changes > past.other_changes:  # they share the process, and perhaps the arena
                past = self._pasts[process] = _Past(other_changes=row.other_changes)
            if is_run[offset]:
                key = int(settings[offset]), int(shapes[offset])
                labels[offset], work[offset] = (_label_ours if is_ours else _label_theirs)(past, key, row)
            if not math.isnan(row.arena_bytes):
                past.arena, past.allocations = row.arena_bytes, row.device_allocations
        self.labels += labels.tobytes()
        self._work += work.tobytes()
        self.stop = stop


def _work_of(*, shapes: bool, need: bool, anything: bool) -> int:
    return shapes | need << 1 | anything << 2


def _label_ours(past: _Past, shapes: object, row: _Row) -> tuple[Label, int]:
    # Under make_fit the weights move between host and device, and all is then allocated anew.
    has_moved, past.streamed = abs(row.streamed_bytes - past.streamed) > 0, row.streamed_bytes
    is_first_use = not past.visits or past.arena == 0 or has_moved
    # Where shapes depend on data, the same inputs' shapes with another need are another plan.
    key = (shapes, row.required_bytes) if row.data_dependent == 1 else shapes
    if row.make_fit == 1:  # and there the plan goes with the room
        key = shapes, row.required_bytes, row.memory_limit > 0 and row.memory_limit
    is_repeat = key in past.visits
    past.visits[key] = 1
    grew, is_high = row.arena_bytes > past.arena, past.is_high("arena_bytes", row.arena_bytes)
    is_needed = is_first_use or not (row.required_bytes <= past.arena or (is_repeat and is_high))
    may_fill = not is_repeat or is_high or has_moved
    # A new plan or a larger arena may take more buffers. Nothing may add to the weights.
    risen = [name for name in _BUFFERS if past.is_high(name, getattr(row, name))]
    host_grew = past.is_high("waiting_bytes", row.waiting_bytes) and not is_repeat
    allocated = row.device_allocations > past.allocations and not (grew or host_grew or is_first_use)
    adds_weights = "constant_bytes" in risen and not has_moved
    if (risen and not may_fill) or adds_weights or allocated or (grew and not is_needed):
        label = Label.UNEXPLAINED
    elif is_first_use or grew:
        label = Label.FIRST_USE if is_first_use else Label.GREW
    else:
        label = Label.SETTLED if is_repeat else Label.REUSED
    return label, _work_of(shapes=not is_repeat, need=is_needed, anything=may_fill)


def _label_theirs(past: _Past, shapes: object, row: _Row) -> tuple[Label, int]:
    if math.isnan(row.arena_bytes) and math.isnan(row.held_runs):
        return Label.NONE, 0
    is_first_use = not past.visits
    visit = past.visits[shapes] = past.visits.get(shapes, 0) + 1
    # At a shape's second visit ONNX Runtime takes one block for the intermediates, and keeps to that.
    is_repeat = visit > 2
    more = [past.is_high(name, getattr(row, name)) for name in ("callers", "runs_in_flight", "output_bytes")]
    is_needed = past.is_high("required_bytes", row.required_bytes) or not is_repeat or any(more)
    grew = past.is_high("arena_bytes", row.arena_bytes)

    # Each caller may hold the outputs of its last run until the next one returns.
    callers, outputs = past.highs.get("callers", 1), past.highs.get("output_bytes", row.required_bytes)
    kind = (shapes if visit > 1 else None, row.runs_in_flight if row.runs_in_flight > 0 else 0)
    gain = row.retained_bytes - past.firsts.setdefault(kind, row.retained_bytes)
    is_high = past.is_high(kind, row.retained_bytes)
    streak = past.streaks[kind] = past.streaks.get(kind, 0) + 1 if is_high and not any(more) else 0
    keeps_bytes = is_high and (gain > callers * outputs or streak > 2)
    keeps_runs = past.is_high("held_runs", row.held_runs) and row.held_runs > 2 * callers * row.live_sessions
    if keeps_bytes or keeps_runs or (grew and not is_needed):
        label = Label.UNEXPLAINED
    elif is_first_use or grew:
        label = Label.FIRST_USE if is_first_use else Label.GREW
    else:
        label = Label.SETTLED if is_repeat else Label.REUSED
    return label, _work_of(shapes=visit == 1, need=is_needed, anything=is_needed or grew)
