"""The shapes that a history has run, and what they took."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from arenascope import InputError
from arenascope_app.monitor.history import History
from arenascope_app.monitor.spec import Shapes, parse_spec


@dataclass(frozen=True)
class Measured:
    dimensions: Mapping[str, int]
    needed_bytes: int  # weights plus what the run required; capacity left by larger runs is not its doing


def shapes_run(history: History, limit: int) -> tuple[Shapes, ...]:
    """The shapes of the last `limit` runs, in order."""
    codes = history.codes("shapes")[history.rows("run")[-limit:]]
    return tuple(parse_spec(history.text(code)) for code in codes)


def measured_runs(
    histories: Iterable[History], held: Mapping[str, int], *, whole_arena: bool = False
) -> tuple[Measured, ...]:
    """The last run of each shape that has the `held` dimensions.

    With `whole_arena` all that the arena holds counts, and so only the runs at which it grew.
    """
    found: dict[str, Measured] = {}
    for history in histories:
        rows = history.rows("run")
        if whole_arena:
            grew = np.diff(history.column("arena_bytes"), prepend=0) > 0
            rows = rows[grew[rows]]
        rows = rows[::-1]
        _, newest = np.unique(history.codes("shapes")[rows], return_index=True)
        for snapshot in map(history.__getitem__, rows[newest].tolist()):
            try:
                sizes = {
                    name: size for name, size in parse_spec(snapshot.shapes).items() if isinstance(size, int)
                }
            except InputError:
                continue
            needed = snapshot.arena_bytes if whole_arena else snapshot.required_bytes
            if held.items() <= sizes.items() and needed is not None:
                outside = (snapshot.constant_bytes or 0) + (snapshot.fixed_bytes or 0)
                found[snapshot.shapes] = Measured(sizes, outside + needed)
    return tuple(found.values())
