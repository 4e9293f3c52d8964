"""The series that the timeline draws, and how each is read from a history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from arenascope_app.gui import glossary
from arenascope_app.gui.kit.legend import LegendEntry, Mark
from arenascope_app.gui.timeline.envelope import Floats
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import EVENTS

Read = Callable[[History, int, int], Floats]


@dataclass(frozen=True)
class Series:
    """Of a `mark`, `read` gives the height at which to draw it and NaN where there is none."""

    title: str
    color: str
    read: Read
    look: Literal["line", "dash", "mark"] = "line"
    mark: Mark = "line"
    tooltip: str = ""
    towers: bool = False  # can be so far above the arena that it would flatten the chart
    width: int = 2  # more for a line that others often lie on
    fill: float = 0.0  # how strongly the area under a line is tinted
    term: str = ""  # of the glossary, in place of a tooltip

    def legend_entry(self, runtime: str) -> LegendEntry:
        tooltip = glossary.tooltip(self.term, runtime) if self.term else self.tooltip
        return LegendEntry(self.title, self.color, self.mark, tooltip, optional=self.look != "mark")


def _counter(key: str, color: str, *, title: str = "", fill: float = 0.0) -> Series:
    def read(history: History, start: int, stop: int) -> Floats:
        return history.column(key)[start:stop]

    return Series(title or glossary.TERMS[key].title, color, read, term=key, fill=fill)


def _room_for_arena(history: History, start: int, stop: int) -> Floats:
    limit, weights, fixed = (
        history.column(key)[start:stop] for key in ("memory_limit", "constant_bytes", "fixed_bytes")
    )
    return limit - weights - np.nan_to_num(fixed)


def _growth(history: History, start: int, stop: int) -> Floats:
    arena = history.column("arena_bytes")
    before = arena[start - 1 : stop - 1] if start else np.append(np.nan, arena[:stop])[:-1]
    # A first allocation is no growth, and nor is a new session's.
    return np.where((arena[start:stop] > before) & (before > 0), arena[start:stop], np.nan)


def _event(name: str) -> Read:
    def read(history: History, start: int, stop: int) -> Floats:
        return np.where(history.codes("event")[start:stop] == EVENTS.index(name), 0.0, np.nan)

    return read


HOST = _counter("host_bytes", "host", title="Host")
LIMIT = Series(
    "Limit less weights",
    "limit",
    _room_for_arena,
    "dash",
    "dash",
    "The most that the arena may grow to under the memory limit.",
)
SESSION_STARTS = Series("Session start", "disabled", _event("load"), "mark")

BYTES = (
    _counter("arena_bytes", "arena", fill=0.09),
    _counter("required_bytes", "required", fill=0.3),
    _counter("cache_bytes", "cache", fill=0.3),
    replace(_counter("constant_bytes", "weights"), towers=True),
    _counter("retained_bytes", "retained"),
    replace(_counter("driver_usage_bytes", "driver", title="Driver"), towers=True),
    HOST,
    LIMIT,
    Series("Growth", "arena", _growth, "mark", "triangle", "The arena grew at this run."),
    Series("Failed", "danger", _event("failed"), "mark", "cross", "The run failed. Its row says why."),
    Series("Cancelled", "muted", _event("cancelled"), "mark", "dot", "The run was cancelled."),
)
BYTES_OF_A_PROCESS = (
    _counter("driver_usage_bytes", "driver", title="GPU memory"),
    _counter("host_bytes", "host"),
    _counter("held_bytes", "required", fill=0.3),
    replace(_counter("predicted_arena_bytes", "arena"), look="dash", mark="dash"),
    *BYTES[-2:],
)
COUNTS = (
    _counter("device_allocations", "device_allocations", title="Device"),
    _counter("arena_allocations", "arena_allocations", title="Arena"),
    replace(_counter("live_allocations", "live_allocations", title="Live"), width=4),
    _counter("held_runs", "required"),
    _counter("live_sessions", "device_allocations"),
)
