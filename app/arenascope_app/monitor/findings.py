"""What each figure of one process says about a leak, in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from arenascope import format_bytes
from arenascope_app.monitor.history import History
from arenascope_app.monitor.labels import SessionLabels, Work
from arenascope_app.monitor.levels import without_new_work
from arenascope_app.monitor.retained import judge_retained
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.trends import Floats, Trend, rises_at_rest, rises_cut_short, trend

Rows = NDArray[np.intp]
Weight = Literal["leak", "doubt", "fine"]

LEAST_READINGS = 12
_MIB = 1 << 20
_LEAST_READING_PER_RUN = 1024  # a history takes 300 bytes a run in our process, and a program's log as much
_HEAP_RUNS = 200  # with the arena off or shrinking, freed blocks can pile up in the heap for 60 runs
_MOST_RUNS_HELD = 8  # by one caller, as far as larger work is taken to explain a rise
_MOST_SCRATCH = 16  # times the outputs, that an allocator may touch as they grow

_NAMES = {
    "held_runs": "The number of runs with an output still held",
    "live_sessions": "The number of open sessions",
    "retained_bytes": "Memory still in use when a run starts",
    "arena_bytes": "The arena",
    "live_allocations": "The number of live allocations",
    "staging_bytes": "Staging memory",
    "constant_bytes": "The weights' memory",
    "device_allocations": "The count of device allocations",
    "driver_usage_bytes": "Driver usage",
    "host_bytes": "Host memory",
}


@dataclass(frozen=True)
class Finding:
    column: str
    weight: Weight
    text: str
    rows: tuple[int, ...] = ()
    compared: int = 0  # runs that showed no rise against an earlier one, whatever their shapes


class Examination:
    """The figures of one process at `rows`, which are its runs or else samples taken from outside."""

    def __init__(self, history: History, labels: SessionLabels, rows: Rows) -> None:
        self._history, self._labels, self._rows = history, labels, rows
        self._last = history[int(rows[-1])]
        self._unit = "run" if self._last.event == "run" else "sample"

    def findings(self) -> Iterator[Finding]:
        yield from self._held_by_the_program()
        if self._last.runtime == OUR_RUNTIME:
            yield from self._counters()
        elif len(rows := self._known("retained_bytes")):
            yield from self._retained(rows)
        else:
            yield from self._kept("arena_bytes", Work.ANYTHING)
        for column in ("driver_usage_bytes", "host_bytes"):
            if len(rows := self._known(column)):
                yield self._reading(column, rows)

    def _known(self, column: str) -> Rows:
        return np.asarray(self._rows[~np.isnan(self._history.column(column)[self._rows])], np.intp)

    def _at(self, column: str, rows: Rows, missing: float = 0) -> Floats:
        return np.nan_to_num(self._history.column(column)[rows], nan=missing)

    def _callers(self, rows: Rows) -> Floats:
        return np.maximum.accumulate(self._at("callers", rows, 1))

    def _counters(self) -> Iterator[Finding]:
        yield from self._kept("arena_bytes", Work.NEED)
        yield from self._kept("live_allocations", Work.ANYTHING, always=True)
        yield from self._kept("staging_bytes", Work.ANYTHING)
        yield from self._kept("constant_bytes", Work.NEED if self._last.make_fit else Work(0))
        if len(rows := self._known("device_allocations")):
            arena = self._at("arena_bytes", rows)
            is_arena = self._labels.is_new(rows, Work.NEED) | (np.diff(arena, prepend=0) > 0)
            is_arena |= np.diff(self._at("arena_allocations", rows), prepend=0) > 0
            found = trend(without_new_work(self._at("device_allocations", rows), is_arena))
            # This count never falls, so it cannot tell a buffer that is kept from one that is replaced.
            if found.course in ("rising", "unclear"):
                yield self._finding("device_allocations", rows, found, "doubt")

    def _kept(self, column: str, excuse: Work, *, always: bool = False) -> Iterator[Finding]:
        if len(rows := self._known(column)):
            found = trend(without_new_work(self._at(column, rows), self._labels.is_new(rows, excuse)))
            if always or found.course != "level":
                yield self._finding(column, rows, found)

    def _held_by_the_program(self) -> Iterator[Finding]:
        """These are counts, so larger shapes do not move them. Only more callers can."""
        for column in ("held_runs", "live_sessions"):
            if not len(rows := self._known(column)):
                continue
            levels, callers = self._at(column, rows), self._callers(rows)
            models = np.zeros(len(rows))
            models[np.unique(self._history.codes("setting")[rows], return_index=True)[1]] = 1
            if column == "live_sessions":
                levels = without_new_work(levels, models > 0)
            found = trend(levels)
            has_more_callers = callers[-1] > callers[max(found.first - 1, 0)]
            each = min(math.ceil(levels[found.first] / callers[found.first]), _MOST_RUNS_HELD)
            if (
                has_more_callers
                and found.gain <= each * (callers[-1] + 1)
                and not rises_at_rest(levels, callers)
            ):
                found = Trend("level")
            if column == "held_runs" or found.course != "level":
                yield self._finding(column, rows, found, compared=len(rows) - 1)

    def _retained(self, rows: Rows) -> Iterator[Finding]:
        found = judge_retained(self._history, rows, self._labels.is_new(rows, Work.SHAPES))
        if found is None:
            return
        if found.is_drowned:
            text = "The memory in use goes up and down by more than a leak of the outputs would add."
            yield Finding("retained_bytes", "doubt", text)
        else:
            weight: Weight | None = "doubt" if found.may_be_work else None
            yield self._finding("retained_bytes", found.rows, found.trend, weight, compared=found.compared)

    def _reading(self, column: str, rows: Rows) -> Finding:
        """Memory as the system reports it, which allocators and caches move as well."""
        if len(rows) < LEAST_READINGS:
            text = f"{self._name(column)} is not judged yet: that takes {LEAST_READINGS} {self._unit}s."
            return Finding(column, "fine", text)
        knows_heap = column == "host_bytes" and len(self._known("free_heap_bytes")) >= LEAST_READINGS
        # Pages are touched, and buffers freed, up to two runs after the work that called for them.
        news = np.cumsum(np.convolve(self._labels.is_new(self._rows, Work.ANYTHING), [True] * 3))
        rows = self._known("free_heap_bytes") if knows_heap else rows
        is_new = np.diff(news[np.searchsorted(self._rows, rows)], prepend=0) > 0
        readings = self._at(column, rows)
        on_host = self._last.adapter_kind == "software" or self._last.adapter == "CPUExecutionProvider"
        if column == "host_bytes":  # these are resident, but nothing holds them
            readings = (
                readings - self._at("mapped_bytes", rows) - knows_heap * self._at("free_heap_bytes", rows)
            )
        if self._last.runtime == OUR_RUNTIME and (column == "driver_usage_bytes" or on_host):
            readings = readings - self._at("arena_bytes", rows)
        is_watched = self._last.held_runs is not None
        least = _MIB if column == "driver_usage_bytes" else 2 * _MIB if is_watched else 8 * _MIB
        least = max(least, _LEAST_READING_PER_RUN * len(self._rows) // 2)
        levels = without_new_work(readings, is_new)
        found = trend(levels, least, is_noisy=True)
        if found.course == "unclear" and found.gain < 8 * _MIB:
            found = Trend("level")
        if self._unit == "sample" and found.course != "rising":
            rises = rises_cut_short(levels, max(least, 8 * _MIB), LEAST_READINGS)
            if len(rises) > 1:  # a leak in a program that is started again, or memory that is freed in turns
                return self._finding(column, rows, rises[-1], "doubt", "and fell back, as it had before")
            if rises:
                return self._finding(column, rows, rises[0], None, "and fell back only after that")
        if found.course in ("rising", "unclear"):
            is_blind = column == "host_bytes" and self._last.runtime == ONNX_RUNTIME and not knows_heap
            return self._finding(
                column, rows, found, "doubt" if is_blind and len(rows) < _HEAP_RUNS else None
            )
        # Below the threshold, or behind new shapes, a steady rise is neither a leak nor evidence against one.
        faint = trend(levels, max(least / 4, _LEAST_READING_PER_RUN * len(self._rows) // 2), is_noisy=True)
        if faint.course == "rising" and is_watched:
            return self._finding(column, rows, faint, "doubt")
        raw = trend(readings, least, is_noisy=True)
        if (
            raw.course == "rising"
            and not trend(self._at("output_bytes", rows)).gain * _MOST_SCRATCH > raw.gain
        ):
            return self._finding(column, rows, raw, "doubt", "but new shapes were filling caches")
        return self._finding(column, rows, found, compared=int((~is_new).sum()))

    def _name(self, column: str) -> str:
        is_theirs = self._last.runtime != OUR_RUNTIME
        return "GPU memory" if column == "driver_usage_bytes" and is_theirs else _NAMES[column]

    def _finding(
        self,
        column: str,
        rows: Rows,
        found: Trend,
        weight: Weight | None = None,
        but: str = "",
        compared: int = 0,
    ) -> Finding:
        name, is_run = self._name(column), self._unit == "run"
        if found.course == "level":
            text = f"{name} shows no lasting rise{' that the work does not explain' if is_run else ''}."
            if found.swing >= 1 and column == "retained_bytes":
                text += f" Its ups and downs of {format_bytes(found.swing)} would hide a smaller one."
            return Finding(column, "fine", text, compared=compared)
        ends = int(rows[found.first]), int(rows[found.last])
        first, last = (self._history[row] for row in ends)
        places = np.searchsorted(self._rows, ends)
        # A watched program's sessions each count their own runs, so there they are counted together.
        numbers = places + 1 if first.process is not None else (first.run, last.run)
        when = f"from {self._unit} {numbers[0]:,} to {self._unit} {numbers[1]:,}"
        if first.process is not None and np.ptp(self._history.column("session")[self._rows]):
            when += " of all sessions together"
        gain = _amount(column, found.gain)
        if found.course == "over":
            text = f"{name} rose by {gain} {when}, and shows no lasting rise since."
            return Finding(column, "fine", text, ends, compared)
        weight = weight or ("leak" if found.course == "rising" else "doubt")
        if not but and is_run:
            but = (
                "which the work does not explain"
                if weight == "leak"
                else "perhaps more than the work explains"
            )
        rate = f"{_amount(column, found.steady / (places[1] - places[0]))} a {self._unit}"
        if not is_run and first.time and last.time and last.time > first.time:
            rate = f"{_amount(column, found.steady / (last.time - first.time).total_seconds())} a second"
        amount = f"about {rate}" if found.course == "rising" else gain
        return Finding(column, weight, f"{name} rose by {amount} {when}{but and ', '}{but}.", ends)


def _amount(column: str, amount: float) -> str:
    if column.endswith("_bytes"):
        return format_bytes(amount)
    return f"{amount:,.0f}" if amount >= 10 else f"{amount:.2g}"
