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


def measured_runs(histories: Iterable[History], held: Mapping[str, int]) -> tuple[Measured, ...]:
    """The last run of each shape that has the `held` dimensions."""
    found: dict[str, Measured] = {}
    for history in histories:
        rows = history.rows("run")[::-1]
        _, newest = np.unique(history.codes("shapes")[rows], return_index=True)
        for snapshot in map(history.__getitem__, rows[newest].tolist()):
            try:
                sizes = {
                    name: size for name, size in parse_spec(snapshot.shapes).items() if isinstance(size, int)
                }
            except InputError:
                continue
            if held.items() <= sizes.items() and snapshot.required_bytes is not None:
                found[snapshot.shapes] = Measured(
                    sizes, (snapshot.constant_bytes or 0) + snapshot.required_bytes
                )
    return tuple(found.values())
