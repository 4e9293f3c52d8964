"""Histories side by side: which run answers to which, and how their figures differ."""

import csv
import io
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from string import ascii_uppercase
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
_FIRST_COLUMNS = (
    *("a", "b", "matched_by", "a_run", "b_run", "a_shapes", "b_shapes"),
    *(f"{side}_{figure}" for figure in FIGURES for side in ("a", "b", "change")),
)

Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]
Figures = tuple[float | None, ...]  # by side


@dataclass(frozen=True)
class Difference:
    """One figure on the first side and on another. None is a figure, or a run, that a side does not have."""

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
    """Matches of runs, in the order of the first history. A run with no partner is a match of its own."""

    histories: tuple[History, ...]
    rows: Rows  # by side and match: a row of that side's history, or ABSENT
    matched_by: Literal["shapes", "order"]

    def __len__(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def sides_with_runs(self) -> list[int]:
        return [side for side, rows in enumerate(self.rows) if (rows != ABSENT).any()]

    @cached_property
    def matched(self) -> NDArray[np.bool_]:
        """Which matches have a run of every side that has any."""
        return np.asarray((self.rows[self.sides_with_runs] != ABSENT).all(axis=0))

    def shapes(self, match: int) -> tuple[str, ...]:
        """The SPEC of each side's run; empty where it has none."""
        return tuple(map(_shapes, self.histories, self.rows[:, match]))

    def values(self, figure: str, matches: slice | Rows = slice(None)) -> tuple[Numbers, ...]:
        """A figure for each match, on each side. What is absent is NaN."""
        return tuple(
            _values(history, figure, rows)
            for history, rows in zip(self.histories, self.rows[:, matches], strict=True)
        )

    def at(self, figure: str, match: int) -> Figures:
        return tuple(_number(figure, side[0]) for side in self.values(figure, slice(match, match + 1)))

    def summary(self, figure: str, matches: Rows | None = None) -> Figures:
        """The median of a timing, or the largest of another figure; by default of the runs that all have."""
        reduce = np.median if figure in TIMING_COLUMNS else np.max
        chosen = self.values(figure, np.flatnonzero(self.matched) if matches is None else matches)
        known = (side[~np.isnan(side)] for side in chosen)
        return tuple(_number(figure, reduce(side)) if len(side) else None for side in known)


def letter(side: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    return (letter(side // 26 - 1) if side >= 26 else "") + ascii_uppercase[side % 26]


def compare(*histories: History) -> Comparison:
    """Matches each side's nth run of a shape, or runs in order where no shape is common to all.

    Where no side has a run, as in logs of nvidia-smi, samples take their place.
    """
    runs = [history.rows("run") for history in histories]
    if not any(map(len, runs)):
        runs = [history.rows("sample") for history in histories]
    keys = list(map(_keys, histories, runs))
    by_shapes = any(keys) and bool(set.intersection(*(set(side) for side in keys if side)))
    places: dict[tuple[str, int], int] = {}
    columns: list[list[int]] = []
    for side in keys:
        seen: Counter[str] = Counter()
        columns.append([])
        for key in side if by_shapes else [""] * len(side):
            seen[key] += 1
            columns[-1].append(places.setdefault((key, seen[key]), len(places)))
    rows = np.full((len(histories), len(places)), ABSENT, np.intp)
    for own, column, side_runs in zip(rows, columns, runs, strict=True):
        own[column] = side_runs
    return Comparison(histories, rows, "shapes" if by_shapes else "order")


def write_csv(comparison: Comparison, names: Sequence[str], origins: Sequence[str], path: Path) -> None:
    """One row for each match. The columns of a third side and later ones follow those of A and B."""
    columns = {
        figure: [[_number(figure, value) for value in side.tolist()] for side in comparison.values(figure)]
        for figure in ("run", *FIGURES)
    }
    shapes = [comparison.shapes(match) for match in range(len(comparison))]
    table: dict[str, Iterable[object]] = dict.fromkeys(_FIRST_COLUMNS, ())
    table["matched_by"] = repeat(comparison.matched_by, len(shapes))
    for side, (name, origin) in enumerate(zip(names, origins, strict=True)):
        own = letter(side).lower()
        table[own] = repeat(guard(name), len(shapes))
        table[f"{own}_origin"] = repeat(guard(origin), len(shapes))
        table[f"{own}_shapes"] = [guard(each[side]) for each in shapes]
        for figure, values in columns.items():
            table[f"{own}_{figure}"] = values[side]
            if side and figure != "run":
                changes = map(attrgetter("change"), map(Difference, values[0], values[side]))
                table[f"{own}_change_{figure}" if side > 1 else f"change_{figure}"] = changes
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
        csv.writer(text).writerows(chain([tuple(table)], zip(*table.values(), strict=True)))
        text.detach()


def failed_shapes(first: History, other: History) -> list[str]:
    """The shapes that ran in `first`, and that `other` tried and never finished."""
    if not len(failures := other.rows("failed")):
        return []
    ran, finished = (set(_keys(history, history.rows("run"))) for history in (first, other))
    return sorted(ran.intersection(_keys(other, failures)) - finished)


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
