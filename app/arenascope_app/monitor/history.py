"""Snapshots in the order in which they happened, stored by column."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arenascope_app.monitor.snapshot import (
    EVENTS,
    FLAG_COLUMNS,
    TEXT_COLUMNS,
    TIMING_COLUMNS,
    WHOLE_COLUMNS,
    Snapshot,
)

_NUMBERS = (*WHOLE_COLUMNS, *FLAG_COLUMNS, *TIMING_COLUMNS)
_NUMBER_TYPES = (*[int] * len(WHOLE_COLUMNS), *[bool] * len(FLAG_COLUMNS), *[float] * len(TIMING_COLUMNS))
_NUMBER_INDEX = {name: index for index, name in enumerate((*_NUMBERS, "time"))}
# These change only with the session, so a row stores one code for all of them.
_SETTING = tuple(name for name in TEXT_COLUMNS if name not in ("shapes", "message", "holder"))
_CODE_INDEX = {"event": 0, "shapes": 1, "message": 2, "holder": 3, "setting": 4}
_EPOCH = datetime.fromtimestamp(0, UTC)

_numbers_of = attrgetter(*_NUMBERS)
_setting_of = attrgetter(*_SETTING)
_PROCESS_IDS = 1 << 32


class History:
    """An append-only list of snapshots at about 300 bytes each.

    One thread appends. Others may read meanwhile, and arrays once handed out never change.
    """

    def __init__(self, snapshots: Iterable[Snapshot] = ()) -> None:
        self._length = 0
        self._numbers = np.empty((len(_NUMBER_INDEX), 256), np.float64)
        self._codes = np.empty((len(_CODE_INDEX), 256), np.int32)
        self._interned: list[Any] = list(EVENTS)
        self._code_of: dict[Any, int] = {event: code for code, event in enumerate(EVENTS)}
        self._session_starts: list[int] = []
        self._last_session: int | str | None = None
        self.extend(snapshots)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Snapshot]:
        return map(self.__getitem__, range(self._length))

    def __getitem__(self, row: int) -> Snapshot:
        row = range(self._length)[row]
        *numbers, seconds = self._numbers[:, row].tolist()
        event, shapes, message, holder, setting = map(
            self._interned.__getitem__, self._codes[:, row].tolist()
        )
        cells: dict[str, Any] = {
            name: None if math.isnan(number) else convert(number)
            for name, convert, number in zip(_NUMBERS, _NUMBER_TYPES, numbers, strict=True)
        }
        cells.update(zip(_SETTING, setting, strict=True))
        time = None if math.isnan(seconds) else _EPOCH + timedelta(milliseconds=round(seconds * 1000))
        return Snapshot(event=event, time=time, shapes=shapes, message=message, holder=holder, **cells)

    def append(self, snapshot: Snapshot) -> None:
        row = self._length
        if row == self._numbers.shape[1]:
            self._numbers, self._codes = _doubled(self._numbers), _doubled(self._codes)
        seconds = snapshot.time.timestamp() if snapshot.time else math.nan
        self._numbers[:, row] = (*_numbers_of(snapshot), seconds)
        coded = (snapshot.event, snapshot.shapes, snapshot.message, snapshot.holder, _setting_of(snapshot))
        self._codes[:, row] = [self._intern(value) for value in coded]
        is_watched = snapshot.process is not None
        session = "watched" if is_watched else snapshot.session
        if session != self._last_session or (snapshot.event == "load" and not is_watched):
            self._session_starts.append(row)
            self._last_session = session
        self._length = row + 1  # last, so that a reader never sees half a row

    def extend(self, snapshots: Iterable[Snapshot]) -> None:
        for snapshot in snapshots:
            self.append(snapshot)

    def owners(self, rows: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        """A number for each process of a watched program, also where two had one id. Otherwise 0."""
        ids, reuses = (np.nan_to_num(self.column(name)[rows]) for name in ("process", "id_reuses"))
        return ids + reuses * _PROCESS_IDS

    def thinned(self) -> "History":
        """Every other row, for a watch that would otherwise grow without end."""
        return History(map(self.__getitem__, range(0, self._length, 2)))

    def column(self, name: str) -> NDArray[np.float64]:
        """A numeric column as a read-only view. None is NaN, and `time` is in seconds since 1970."""
        length = self._length
        return _read_only(self._numbers[_NUMBER_INDEX[name], :length])

    def codes(self, name: str) -> NDArray[np.int32]:
        """`event`, `shapes`, `message`, `holder` or `setting` (model, adapter, ...) as a view of codes.

        An event's code is its place in EVENTS.
        """
        length = self._length
        return _read_only(self._codes[_CODE_INDEX[name], :length])

    def text(self, code: int) -> str:
        """What a code from `codes` stands for."""
        return str(self._interned[code])

    def rows(self, event: str, start: int = 0) -> NDArray[np.intp]:
        """The rows from `start` on that hold this event."""
        return np.flatnonzero(self.codes("event")[start:] == self._code_of[event]) + start

    def sessions(self) -> list[range]:
        """The rows of each session, oldest first. Those of a watched program interleave, and count as one."""
        starts = self._session_starts.copy()
        return [range(start, stop) for start, stop in zip(starts, [*starts[1:], self._length], strict=False)]

    def _intern(self, value: object) -> int:
        code = self._code_of.setdefault(value, len(self._interned))
        if code == len(self._interned):
            self._interned.append(value)
        return code


def _doubled(table: NDArray[Any]) -> NDArray[Any]:
    grown = np.empty((table.shape[0], 2 * table.shape[1]), table.dtype)
    grown[:, : table.shape[1]] = table
    return grown


def _read_only(view: NDArray[Any]) -> NDArray[Any]:
    view.flags.writeable = False
    return view
