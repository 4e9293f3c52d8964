"""The shared parts, on their own."""

import threading

import pytest
from PySide6.QtCore import QObject

from arenascope_app.gui.kit.axes import BytesAxis, CountAxis
from arenascope_app.gui.kit.table import Column, Table, bytes_column
from arenascope_app.gui.kit.tasks import LatestTask
from support.window import cells, wait_for


def labels(axis, low, high, pixels):
    ((step, values),) = axis.tickValues(low, high, pixels)
    return axis.tickStrings(values, 1, step)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0, 4.3 * 2**20, ["0", "1 MiB", "2 MiB", "3 MiB", "4 MiB"]),
        (0, 11 * 2**30, ["0", "4 GiB", "8 GiB"]),
        (0, 2, ["0", "1 B", "2 B"]),
        (2**30, 2**30 + 3 * 2**20, ["1,024 MiB", "1,025 MiB", "1,026 MiB", "1,027 MiB"]),
    ],
)
def test_bytes_ticks_are_round_in_binary_units(qtbot, low, high, expected):
    assert labels(BytesAxis("left"), low, high, 120) == expected


def test_count_ticks_are_whole_and_at_least_two(qtbot):
    assert labels(CountAxis("left"), -0.2, 2.2, 400) == ["0", "1", "2"]
    assert labels(CountAxis("left"), -0.2, 4.4, 30) == ["0", "4"]


def test_a_table_sorts_by_value_with_missing_figures_last(qtbot):
    table = Table("Sizes", [Column("Name", lambda row: row[0]), bytes_column("Size", lambda row: row[1])])
    qtbot.addWidget(table)
    table.set_rows([("a", 900), ("b", None), ("c", 2**33), ("d", 2048)])
    table.sort_by(1, descending=True)
    assert cells(table, "Size") == ["8 GiB", "2 KiB", "900 B", "–"]


def test_only_the_latest_job_is_delivered_and_the_one_between_never_runs(qtbot):
    owner, started = QObject(), threading.Event()
    task, ran, outcomes, release = LatestTask(owner), [], [], threading.Event()

    def first(cancel):
        started.set()
        assert release.wait(30)
        ran.append(("first", cancel.is_set()))

    task.start(first, outcomes.append, outcomes.append)
    assert started.wait(30)
    task.start(lambda _: ran.append("second"), outcomes.append, outcomes.append)
    task.start(lambda _: 1 / 0, outcomes.append, lambda error: outcomes.append(type(error)))
    release.set()
    wait_for(lambda: not task.busy)
    task.close()
    assert ran == [("first", True)] and outcomes == [ZeroDivisionError]
