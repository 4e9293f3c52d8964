"""What each watched figure of a session says about a leak, in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from arenascope import format_bytes
from arenascope_app.monitor.history import History
from arenascope_app.monitor.labels import SessionWatch
from arenascope_app.monitor.snapshot import EVENTS
from arenascope_app.monitor.trends import MIN_SAMPLES, Drift, Rises, drift

_MAX_SAMPLES = 2048
_MIB = 1 << 20

_COUNTER_NAMES = {
    "retained_bytes": "Memory still in use when a run starts",
    "arena_bytes": "The arena",
    "live_allocations": "The number of live allocations",
    "staging_bytes": "Staging memory",
    "constant_bytes": "The weights' memory",
    "device_allocations": "The count of device allocations",
}
# With each reading, the least gain that stands out from its allocator's own ups and downs.
_READINGS = {"driver_usage_bytes": ("Driver usage", _MIB), "host_bytes": ("Host memory", 8 * _MIB)}


@dataclass(frozen=True)
class Finding:
    column: str
    weight: Literal["leak", "doubt", "fine"]
    text: str
    rows: tuple[int, ...] = ()


def counter_findings(history: History, watch: SessionWatch) -> Iterator[Finding]:
    assert watch.last_run_row is not None
    last = history[watch.last_run_row]
    for column, name in _COUNTER_NAMES.items():
        rises = watch.rises[column]
        if rises.count:
            yield _rises_finding(history, column, rises, watch.last_run_row)
        elif column == "live_allocations" and last.live_allocations is not None:
            yield Finding(
                column, "fine", f"{name} is {last.live_allocations}, and no repeated run added to it."
            )
        elif column == "retained_bytes" and last.retained_bytes is not None:
            yield Finding(column, "fine", f"{name} did not rise between comparable runs.")


def _rises_finding(history: History, column: str, rises: Rises, last_row: int) -> Finding:
    name, course = _COUNTER_NAMES[column], rises.course(last_row)
    first, last = history[rises.first_row].run, history[rises.last_row].run
    rows = tuple(sorted({rises.first_row, rises.last_row}))
    when = f"at run {first}" if rises.count == 1 else f"at {rises.count:,} runs from {first} to {last}"
    if course == "over":
        return Finding(column, "fine", f"{name} rose {when} and has held since.", rows)
    # This count never falls, so by itself it cannot tell a buffer that is kept from one that is replaced.
    if course == "unclear" or column == "device_allocations":
        return Finding(column, "doubt", f"{name} rose {when} with no larger need.", rows)
    amount = format_bytes(rises.per_run) if column.endswith("_bytes") else f"{rises.per_run:.2g}"
    return Finding(column, "leak", f"{name} rose {when} with no larger need, by about {amount} a run.", rows)


def reading_findings(history: History, watch: SessionWatch) -> Iterator[Finding]:
    assert watch.last_run_row is not None
    last = history[watch.last_run_row]
    steady, everything = _samples(history, watch, watch.novel_row + 1), _samples(history, watch, watch.start)
    for column, (name, least_gain) in _READINGS.items():
        if getattr(last, column) is None:
            continue
        holds_arena = column == "driver_usage_bytes" or last.adapter_kind == "software"
        settled, lately, overall = (
            _drift(history, column, rows, least_gain, holds_arena=holds_arena)
            for rows in (steady, steady[len(steady) * 3 // 4 :], everything)
        )
        if settled and settled.rising:
            yield _drift_finding(history, column, "leak", settled, "while the same shapes repeated")
        elif lately and lately.rising:
            yield _drift_finding(history, column, "doubt", lately, "after holding level")
        elif settled:
            first, stop = history[settled.first_row].run, history[settled.last_row].run
            moved = f"it moved by {format_bytes(settled.gain)} between runs {first} and {stop}"
            yield Finding(column, "fine", f"{name} shows no steady rise: {moved}.")
        elif overall and overall.rising:
            yield _drift_finding(history, column, "doubt", overall, "but new shapes were filling caches")
        else:
            yield Finding(
                column, "fine", f"{name} is not judged yet: that takes {MIN_SAMPLES} repeats of a shape."
            )


def _samples(history: History, watch: SessionWatch, start: int) -> NDArray[np.intp]:
    """A bounded spread of the runs, from `start` on, that had the most frequent shapes."""
    count = min(watch.stop - start, _MAX_SAMPLES)
    rows = np.linspace(start, watch.stop - 1, max(count, 0)).round().astype(np.intp)
    rows = rows[history.codes("event")[rows] == EVENTS.index("run")]
    if len(rows):
        shapes = history.codes("shapes")[rows]
        codes, counts = np.unique(shapes, return_counts=True)
        rows = rows[shapes == codes[counts.argmax()]]
    return np.asarray(rows, np.intp)


def _drift(
    history: History, column: str, rows: NDArray[np.intp], least_gain: int, *, holds_arena: bool
) -> Drift | None:
    readings = history.column(column)[rows]
    if holds_arena:
        readings = readings - np.nan_to_num(history.column("arena_bytes")[rows])
    known = ~np.isnan(readings)
    return drift(rows[known], readings[known], least_gain)


def _drift_finding(
    history: History, column: str, weight: Literal["leak", "doubt"], found: Drift, circumstance: str
) -> Finding:
    first, last = history[found.first_row].run, history[found.last_row].run
    text = (
        f"{_READINGS[column][0]} rose by about {format_bytes(found.per_run)} a run "
        f"from run {first} to run {last}, {circumstance}."
    )
    return Finding(column, weight, text, (found.first_row, found.last_row))
