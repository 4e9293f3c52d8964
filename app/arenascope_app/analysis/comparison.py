"""Two histories side by side: which run answers to which, and how their figures differ."""

import csv
import io
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from arenascope import InputError
from arenascope_app.monitor.atomic import atomic_write
from arenascope_app.monitor.cells import guard
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import TIMING_COLUMNS
from arenascope_app.monitor.spec import format_spec, parse_spec

FIGURES = (
    "total_bytes",
    "constant_bytes",
    "required_bytes",
    "arena_bytes",
    "driver_usage_bytes",
    "host_bytes",
    "arena_allocations",
    "gpu_ms",
    "wall_ms",
)
"""What is compared. `total_bytes` is the weights, the arena and a provider's fixed cost together."""

ABSENT = -1

Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Difference:
    """One figure on both sides. None is a figure, or a run, that a side does not have."""

    a: float | None
    b: float | None

    @property
    def change(self) -> float | None:
        return None if self.a is None or self.b is None else round(self.b - self.a, 6)

    @property
    def ratio(self) -> float | None:
        return self.b / self.a if self.a and self.b is not None else None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Pairs of runs, in the order of the first history. A run with no partner is a pair of its own."""

    a: History
    b: History
    a_rows: Rows  # each pair's row of `a`, or ABSENT
    b_rows: Rows
    matched_by: Literal["shapes", "order"]

    def __len__(self) -> int:
        return len(self.a_rows)

    @cached_property
    def matched(self) -> NDArray[np.bool_]:
        """Which pairs have a run on both sides."""
        both: NDArray[np.bool_] = (self.a_rows != ABSENT) & (self.b_rows != ABSENT)
        return both

    def shapes(self, pair: int) -> tuple[str, str]:
        """The SPEC of each side's run; empty where it has none."""
        return _shapes(self.a, self.a_rows[pair]), _shapes(self.b, self.b_rows[pair])

    def runs(self, pair: int) -> Difference:
        """Each side's number for its run."""
        return self.difference("run", pair)

    def values(self, figure: str, pairs: slice = slice(None)) -> tuple[Numbers, Numbers]:
        """A figure for each pair, on each side. What is absent is NaN."""
        return _values(self.a, figure, self.a_rows[pairs]), _values(self.b, figure, self.b_rows[pairs])

    def difference(self, figure: str, pair: int) -> Difference:
        return Difference(*(_number(figure, side[0]) for side in self.values(figure, slice(pair, pair + 1))))

    def summary(self, figure: str) -> Difference:
        """Over the matched pairs: the median of a timing, and the largest of any other figure."""
        reduce = np.median if figure in TIMING_COLUMNS else np.max
        known = (side[self.matched & ~np.isnan(side)] for side in self.values(figure))
        return Difference(*(_number(figure, reduce(side)) if len(side) else None for side in known))


def compare(a: History, b: History) -> Comparison:
    """Pairs the nth run of a shape with the other side's nth, or runs in order where no shape is shared."""
    a_runs, b_runs = a.rows("run"), b.rows("run")
    a_keys, b_keys = _keys(a, a_runs), _keys(b, b_runs)
    by_shapes = not set(a_keys).isdisjoint(b_keys)
    if not by_shapes:
        a_keys, b_keys = [""] * len(a_keys), [""] * len(b_keys)
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for key, row in zip(b_keys, b_runs.tolist(), strict=True):
        waiting[key].append(row)
    partners = [waiting[key].popleft() if waiting[key] else ABSENT for key in a_keys]
    alone = sorted(row for rows in waiting.values() for row in rows)
    a_rows = np.concatenate([a_runs, np.full(len(alone), ABSENT, np.intp)])
    return Comparison(a, b, a_rows, np.array(partners + alone, np.intp), "shapes" if by_shapes else "order")


def write_csv(comparison: Comparison, names: Sequence[str], path: Path) -> None:
    """One row for each pair. `names` are those of the two histories. Raises FileError."""
    header = ["a", "b", "matched_by", "a_run", "b_run", "a_shapes", "b_shapes"]
    header += [f"{side}_{figure}" for figure in FIGURES for side in ("a", "b", "change")]
    columns = {figure: comparison.values(figure) for figure in ("run", *FIGURES)}
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        for pair in range(len(comparison)):
            runs, *figures = (
                Difference(_number(name, a[pair]), _number(name, b[pair])) for name, (a, b) in columns.items()
            )
            cells = [*map(guard, names), comparison.matched_by, runs.a, runs.b]
            cells += map(guard, comparison.shapes(pair))
            writer.writerow(cells + [cell for one in figures for cell in (one.a, one.b, one.change)])
        text.detach()


def _keys(history: History, rows: Rows) -> list[str]:
    codes = history.codes("shapes")[rows].tolist()
    keys = {code: _key(history.text(code)) for code in set(codes)}
    return [keys[code] for code in codes]


def _key(spec: str) -> str:
    """One spelling for the same shapes, whatever their order."""
    try:
        return format_spec(dict(sorted(parse_spec(spec).items())))
    except InputError:  # a cell that was edited in a spreadsheet
        return spec


def _shapes(history: History, row: int) -> str:
    return "" if row == ABSENT else history.text(history.codes("shapes")[row])


def _values(history: History, figure: str, rows: Rows) -> Numbers:
    if figure == "total_bytes":
        fixed = np.nan_to_num(_values(history, "fixed_bytes", rows))
        return _values(history, "constant_bytes", rows) + _values(history, "arena_bytes", rows) + fixed
    values = np.full(len(rows), np.nan)
    values[rows != ABSENT] = history.column(figure)[rows[rows != ABSENT]]
    return values


def _number(figure: str, value: float) -> float | None:
    if math.isnan(value):
        return None
    return float(value) if figure in TIMING_COLUMNS else int(value)
