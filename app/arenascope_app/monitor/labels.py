"""Labels each run of one session as its rows arrive, and keeps the tallies that the verdict rests on."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import EVENTS, ONNX_RUNTIME
from arenascope_app.monitor.trends import Rises


class Label(IntEnum):
    NONE = 0
    FIRST_USE = 1
    GREW = 2
    REUSED = 3
    SETTLED = 4
    UNEXPLAINED = 5


class _Row(NamedTuple):
    """The figures that a label depends on. A missing one is NaN, which makes every comparison false."""

    arena_bytes: float
    device_allocations: float
    live_allocations: float
    staging_bytes: float
    constant_bytes: float
    required_bytes: float
    retained_bytes: float
    data_dependent: float


_HELD = ("live_allocations", "staging_bytes", "constant_bytes")
_COUNTERS = ("arena_bytes", "device_allocations", *_HELD)
_RUN = EVENTS.index("run")


@dataclass
class _Baseline:
    """What was in use at the start of comparable runs of ONNX Runtime."""

    first: float
    high: float
    row: int
    largest_neighbour: tuple[float, float]  # the needs of such a run and of the one before it
    fell: bool = False


class SessionWatch:
    def __init__(self, history: History, start: int) -> None:
        self._history = history
        self.start = self.stop = start
        self.runtime = history[start].runtime
        self.labels = bytearray()
        self.counts = np.zeros(len(Label), np.int64)
        self.rises = {name: Rises() for name in (*_COUNTERS, "retained_bytes")}
        self.runs = 0
        self.last_run_row: int | None = None
        self.growth_rows: list[int] = []  # where the arena grew for a larger need
        self.high_row = start  # where the arena last reached a new high
        self.novel_row = start  # the last new shape, growth or trim: after it caches have no reason to fill
        self.level_rows: list[int] = []  # new shapes that began with no more in use than earlier ones
        self._arena = self._allocations = math.nan
        self._high: dict[str, float] = {}
        self._visits: dict[object, int] = {}
        self._needs: dict[object, float] = {}
        self._baselines: dict[object, _Baseline] = {}
        self._previous_need = self._largest_need = 0.0

    def settled_after(self, row: int, at_most: int) -> int:
        """How many runs have settled since that row, counted no further than needed."""
        found, offset = 0, row - self.start
        while found < at_most and (offset := self.labels.find(Label.SETTLED, max(offset + 1, 0))) >= 0:
            found += 1
        return found

    def advance(self, stop: int) -> None:
        """Take in the rows up to `stop`. A repeat at which no counter moved is settled without a visit."""
        if stop <= self.stop:
            return
        new = slice(self.stop, stop)
        is_run = self._history.codes("event")[new] == _RUN
        shapes = self._history.codes("shapes")[new]
        columns = {name: self._history.column(name)[new] for name in _Row._fields}
        notable = ~is_run | (columns["data_dependent"] == 1) | (self.runtime == ONNX_RUNTIME)
        notable[0] = True
        run_offsets = np.flatnonzero(is_run)
        notable[run_offsets[np.unique(shapes[run_offsets], return_index=True)[1]]] = True
        notable[1:] |= ~is_run[:-1]
        for name in _COUNTERS:
            notable[1:] |= np.abs(np.diff(columns[name])) > 0

        labels = np.where(is_run, Label.SETTLED, Label.NONE).astype(np.uint8)
        offsets = np.flatnonzero(notable)
        figures = map(
            _Row._make, zip(*(column[offsets].tolist() for column in columns.values()), strict=True)
        )
        for offset, row in zip(offsets.tolist(), figures, strict=True):
            if is_run[offset]:
                labels[offset] = self._label(self.stop + offset, int(shapes[offset]), row)
            elif row.arena_bytes < self._arena:
                self.novel_row = self.stop + offset
            if not math.isnan(row.arena_bytes):
                self._arena, self._allocations = row.arena_bytes, row.device_allocations
        if len(run_offsets):
            self.runs += len(run_offsets)
            self.last_run_row = self.stop + int(run_offsets[-1])
        self.labels += labels.tobytes()
        self.counts += np.bincount(labels, minlength=len(Label))
        self.stop = stop

    def _label(self, at: int, shape: int, row: _Row) -> Label:
        is_first_use = not self._visits or self._arena == 0
        # Where shapes depend on data, the same inputs' shapes with another need are another plan.
        key = (shape, row.required_bytes) if row.data_dependent == 1 else shape
        visit = self._visits[key] = self._visits.get(key, 0) + 1
        grew = row.arena_bytes > self._arena
        is_new_high = self._excess("arena_bytes", row.arena_bytes) > 0
        if is_new_high:
            self.high_row = at
        if visit == 1 or grew:
            self.novel_row = at

        if self.runtime == ONNX_RUNTIME:
            # At a shape's second visit it takes one block for the intermediates, and keeps to that.
            is_repeat = visit > 2
            is_needed = not is_repeat or is_first_use
            unexplained = self._watch_retained(at, key, visit, row)
        else:
            is_repeat = visit > 1
            is_needed = is_first_use or not (row.required_bytes <= self._arena or (is_repeat and is_new_high))
            unexplained = self._watch_held(at, row, excused=not is_repeat or is_new_high)
            if row.device_allocations > self._allocations and not grew and not is_first_use:
                self.rises["device_allocations"].add(at, at - 1, row.device_allocations - self._allocations)
                unexplained = True
        if grew and not is_needed:
            self.rises["arena_bytes"].add(at, at - 1, row.arena_bytes - self._arena)

        if unexplained or (grew and not is_needed):
            return Label.UNEXPLAINED
        if is_first_use:
            return Label.FIRST_USE
        if grew:
            self.growth_rows.append(at)
            return Label.GREW
        return Label.SETTLED if is_repeat else Label.REUSED

    def _excess(self, name: str, value: float) -> float:
        """How far `value` is above the highest so far, which it then becomes."""
        if math.isnan(value):
            return 0
        high = self._high.get(name, value)
        self._high[name] = max(high, value)
        return value - high

    def _watch_held(self, at: int, row: _Row, *, excused: bool) -> bool:
        """A new plan or a larger arena may take more buffers. Nothing may add to the weights."""
        unexplained = False
        for name in _HELD:
            excess = self._excess(name, getattr(row, name))
            if excess > 0 and (name == "constant_bytes" or not excused):
                self.rises[name].add(at, at - 1, excess)
                unexplained = True
        return unexplained

    def _watch_retained(self, at: int, key: object, visit: int, row: _Row) -> bool:
        """Compare what is in use at the start of a run with the runs that are like it.

        First visits have no block for their shape, so they are all alike. Later ones are alike by shape.
        """
        retained = row.retained_bytes
        if math.isnan(retained):
            return False
        need = self._needs.setdefault(key, row.required_bytes - retained)
        neighbours = (need, self._previous_need)
        self._previous_need, self._largest_need = need, max(self._largest_need, need)
        baseline = self._baselines.setdefault(
            key if visit > 1 else None, _Baseline(retained, retained, at, neighbours)
        )
        # A caller that holds the last outputs until the next run returns retains more after a larger run.
        # That can never add up to more than the inputs and outputs of the largest.
        is_larger = any(
            now > before for now, before in zip(neighbours, baseline.largest_neighbour, strict=True)
        )
        is_bounded = retained - baseline.first <= 2 * self._largest_need
        excused = is_bounded and (is_larger or (visit == 1 and baseline.fell))
        unexplained = retained > baseline.high and not excused
        if unexplained:
            self.rises["retained_bytes"].add(at, baseline.row, retained - baseline.high)
        if retained > baseline.high:
            self.level_rows.clear()
        elif visit == 1 and at != baseline.row:
            self.level_rows.append(at)
        if retained < baseline.high:
            baseline.fell = True
            self.rises["retained_bytes"].swing = 2 * self._largest_need
        baseline.high, baseline.row = max(baseline.high, retained), at
        baseline.largest_neighbour = (
            max(need, baseline.largest_neighbour[0]),
            max(neighbours[1], baseline.largest_neighbour[1]),
        )
        return unexplained
