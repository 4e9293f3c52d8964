"""A log of `nvidia-smi --query-gpu=... --format=csv` as a history, with a session for each card."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from arenascope_app.monitor.cells import Numbers, Times, is_blank
from arenascope_app.monitor.failures import FileError
from arenascope_app.monitor.history import History
from arenascope_app.monitor.history_file import HistoryFile
from arenascope_app.monitor.snapshot import UNKNOWN_RUNTIME, Snapshot
from arenascope_app.monitor.spec import excerpt
from arenascope_app.monitor.table import Table, find_header
from arenascope_app.monitor.text_files import open_text

_USED = ("memory.used [MiB]", "memory.used", "used_gpu_memory [MiB]", "used_memory [MiB]")
_TOTAL = ("memory.total [MiB]", "memory.total")
_NAME = ("name", "gpu_name", "process_name")
_IDENTITY = ("index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id", "serial", "pid")
_UNIT = re.compile(r"\s*MiB\s*$", re.I)
_MAX_CARDS = 16


def is_gpu_log(text: str) -> bool:
    return find_header(text, _USED) is not None


def read_gpu_log(path: Path, on_row: Callable[[], object] = lambda: None) -> HistoryFile:
    """Raises FileError."""
    cards: dict[tuple[object, ...], list[Snapshot]] = defaultdict(list)
    unread = 0
    with open_text(path) as file:
        table = Table(file, path.name, _USED, "the column memory.used")
        reader = _Reader(table)
        for line, cells in table.rows:
            sample = None if line == table.cut_off_line else reader.sample(line, cells)
            if sample is None:
                unread += 1
            else:
                identity = tuple(cells[place].strip() for place in reader.identity)
                cards[*identity, sample.adapter, sample.driver_budget_bytes].append(sample)
            on_row()
    if not cards:
        raise FileError(f"{path.name} has no row with a figure for the memory in use.")
    series = [own for rows in cards.values() for own in ([rows] if reader.identity else _by_turn(rows))]
    history = History(
        replace(sample, session=session, run=number)
        for session, samples in enumerate(series, 1)
        for number, sample in enumerate(samples, 1)
    )
    notes = [f"{unread:,} rows have no figure or are cut off, and are left out."] if unread else []
    return HistoryFile(history, path.name, tuple(notes))


def _by_turn(samples: list[Snapshot]) -> list[list[Snapshot]]:
    """Equal cards in a log without their index: they take turns, and a round is over long before the next."""
    times = [sample.time.timestamp() for sample in samples[: 4 * _MAX_CARDS] if sample.time]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    ends = [place + 1 for place, gap in enumerate(gaps) if 4 * gap > max(gaps)]
    is_regular = len(ends) > 2 and ends == [ends[0] * turn for turn in range(1, len(ends) + 1)]
    # Times that a spreadsheet has cut to the second or the minute look like rounds too, but do not differ.
    count = ends[0] if is_regular and any(time % 1 for time in times) else 1
    return [samples[first::count] for first in range(count)]


class _Reader:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.identity = self._places(_IDENTITY)
        self._used, self._total, self._name, self._time = (
            self._places(names)[:1] for names in (_USED, _TOTAL, _NAME, ("timestamp",))
        )
        self._numbers = Numbers(
            _UNIT.sub("", cells[place]) for _, cells in table.sample for place in self._used + self._total
        )
        self._times = Times(cells[place] for _, cells in table.sample for place in self._time)

    def _places(self, names: tuple[str, ...]) -> list[int]:
        return [place for name in names if (place := self._table.column(name)) is not None]

    def sample(self, line: int, cells: list[str]) -> Snapshot | None:
        used, time = self._bytes(line, cells, self._used), None
        if used is None:
            return None
        with suppress(ValueError, IndexError):
            time = self._times.read(cells[self._time[0]].strip())
        return Snapshot(
            event="sample",
            time=time,
            driver_usage_bytes=used,
            driver_budget_bytes=self._bytes(line, cells, self._total),
            runtime=UNKNOWN_RUNTIME,
            adapter="".join(cells[place].strip() for place in self._name),
            model=self._table.name,
        )

    def _bytes(self, line: int, cells: list[str], places: list[int]) -> int | None:
        cell = _UNIT.sub("", cells[places[0]]).strip() if places else ""
        if is_blank(cell) or cell.startswith("["):  # [N/A], [Insufficient Permissions]
            return None
        try:
            return self._numbers.whole(cell) << 20
        except ValueError as error:
            column = self._table.header[places[0]].strip()
            raise self._table.error(line, f"{column} {excerpt(cell)} {error}.") from None
