import math
import tracemalloc

import pytest

from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import Snapshot
from support.histories import REFERENCE, simulate


def test_snapshots_come_back_as_they_went_in():
    rows = [*simulate(range(1, 600)), Snapshot(event="failed", message="run", arena_bytes=2**52 + 1)]
    history = History(rows)
    assert list(history) == rows
    assert history[-1] == rows[-1]
    with pytest.raises(IndexError):
        history[len(rows)]


def test_a_column_is_a_read_only_view_that_later_rows_leave_alone():
    history = History(simulate(REFERENCE))
    arena = history.column("arena_bytes")
    history.extend(simulate([1] * 1000))
    assert arena.tolist() == [0, *[2**20] * 3, *[2**22] * 3]
    assert math.isnan(history.column("gpu_ms")[0])
    with pytest.raises(ValueError, match="read-only"):
        arena[0] = 1


def test_sessions_and_events_are_found():
    history = History([*simulate([1, "trim", 2]), *simulate([3]), Snapshot(event="failed", session=2)])
    assert history.sessions() == [range(4), range(4, 6), range(6, 7)]
    assert history.rows("run").tolist() == [1, 3, 5]
    assert history.rows("run", 2).tolist() == [3, 5]


def test_a_row_takes_under_400_bytes():
    rows = simulate([1, 2] * 2047)
    tracemalloc.start()
    history = History(rows)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(history) < 400
