"""The snapshot CSV, the one stored format: for export, live logs and recovery. docs/csv.md describes it."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

from arenascope_app.monitor.atomic import atomic_write, claim
from arenascope_app.monitor.cells import LostDigitsError, Numbers, Times, guard, is_blank, read_flag, unguard
from arenascope_app.monitor.failures import FileError, os_reason
from arenascope_app.monitor.history import History
from arenascope_app.monitor.history_file import HistoryFile
from arenascope_app.monitor.snapshot import (
    COLUMNS,
    EVENTS,
    FLAG_COLUMNS,
    ONNX_RUNTIME,
    OUR_RUNTIME,
    TEXT_COLUMNS,
    TIMING_COLUMNS,
    WHOLE_COLUMNS,
    Snapshot,
)
from arenascope_app.monitor.spec import excerpt
from arenascope_app.monitor.table import Table, fold
from arenascope_app.monitor.text_files import LEGACY_ENCODING, open_text
from arenascope_app.streams import is_closed_pipe

REQUIRED_COLUMNS = ("event", "arena_bytes")

_cells_of = attrgetter(*COLUMNS)
_guard = lru_cache(maxsize=256)(guard)
_TIME = COLUMNS.index("time")
_TEXTS = [COLUMNS.index(name) for name in TEXT_COLUMNS]
_TIMINGS = [COLUMNS.index(name) for name in TIMING_COLUMNS]
_FLAGS = [COLUMNS.index(name) for name in FLAG_COLUMNS]


def _line(cells: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode("utf-8", "backslashreplace")


def _row(snapshot: Snapshot) -> bytes:
    cells = list(_cells_of(snapshot))
    cells[_TIME] = snapshot.time and snapshot.time.isoformat(timespec="milliseconds")
    for index in _TEXTS:
        cells[index] = _guard(cells[index])
    for index in _TIMINGS:  # always three decimals: where the comma is the decimal mark, 1.12 is a date
        cells[index] = None if cells[index] is None else f"{cells[index]:.3f}"
    for index in _FLAGS:
        cells[index] = None if cells[index] is None else str(cells[index]).lower()
    return _line(cells)


def write_csv(snapshots: Iterable[Snapshot], file: BinaryIO) -> None:
    file.write(_line(COLUMNS))
    file.writelines(map(_row, snapshots))


def export_csv(history: Iterable[Snapshot], path: Path) -> None:
    """Write the whole history, or raise FileError and leave what was at `path` as it is."""
    with atomic_write(path) as file:
        write_csv(history, file)


class CsvLog:
    """Hands each snapshot to the system as it comes, so that a crash of this process loses none.

    An existing file is replaced only by the first snapshot. A path that cannot be written, or that another
    log is still writing, is refused at once.
    """

    def __init__(self, target: Path | BinaryIO) -> None:
        self._path = target if isinstance(target, Path) else None
        self._is_new = self._path is not None and not self._path.exists()
        self._started = False
        try:
            self._file: BinaryIO = target.open("ab") if isinstance(target, Path) else target
        except OSError as error:
            raise self._refusal(error) from error
        if self._path is not None and self._path.is_file() and not claim(self._file):
            self._file.close()
            raise FileError(
                f"Cannot write snapshots to {self._path}: another Arenascope is still writing it. "
                "Name another file, or wait until that one has finished."
            )

    def write(self, snapshot: Snapshot) -> None:
        try:
            if not self._started:
                if self._path is not None and self._path.is_file():
                    self._file.truncate(0)
                self._started = True
                self._file.write(_line(COLUMNS))
            self._file.write(_row(snapshot))
            self._file.flush()
        except OSError as error:
            if is_closed_pipe(error) and (self._path is None or isinstance(error, BrokenPipeError)):
                raise BrokenPipeError from error
            raise self._refusal(error) from error

    def close(self) -> None:
        if self._path is not None:
            with suppress(OSError):  # every row was flushed, so `write` has reported this already
                self._file.close()
                if self._is_new and not self._started:
                    self._path.unlink()

    def _refusal(self, error: OSError) -> FileError:
        return FileError(f"Cannot write snapshots to {self._path or 'the output'}: {os_reason(error)}.")


def read_csv(path: Path, on_row: Callable[[], object] = lambda: None) -> HistoryFile:
    """Read a snapshot CSV, also as a spreadsheet has saved it again. Raises FileError."""
    with open_text(path) as file:
        table = Table(file, path.name, COLUMNS, "the columns of a history (event, run, arena_bytes, ...)")
        reader = _Reader(table)
        history = History()
        for snapshot in reader.snapshots():
            history.append(snapshot)
            on_row()
        notes = reader.notes()
        if file.encoding == LEGACY_ENCODING:
            notes.append("The file is not in UTF-8. Names were read as Western European text.")
    if not len(history):
        raise FileError(" ".join([f"{path.name} has a header but no snapshots.", *notes]))
    if reader.out_of_order_line is not None:
        history = _in_order(history, table, reader.out_of_order_line)
        notes.append("The rows were out of order, and have been put back by session and run.")
    return HistoryFile(history, path.name, tuple(notes))


def _in_order(history: History, table: Table, line: int) -> History:
    """Undo a sort in a spreadsheet, which would make a verdict meaningless."""
    snapshots = sorted(history, key=_place)
    if all(row.process is not None and row.time for row in snapshots):
        snapshots.sort(key=attrgetter("time"))
    places = [(*_place(row), row.event == "sample") for row in snapshots if row.event != "trim"]
    if len(set(places)) < len(places):
        raise table.error(line, "the runs are out of order, and some appear twice. Sort the rows by time.")
    return History(snapshots)


def _place(row: Snapshot) -> tuple[int, int, bool, float]:
    """A generation's tokens come before the row of its run, and a trim after it."""
    return row.session, row.run, row.event == "trim", row.tokens or 0 if row.event == "decoding" else math.inf


class _Reader:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._places = {name: place for name in COLUMNS if (place := table.column(name)) is not None}
        if missing := [name for name in REQUIRED_COLUMNS if name not in self._places]:
            raise FileError(f"{table.name} is not a history: it has no column {' or '.join(missing)}.")
        numbers = Numbers(self._sample(*WHOLE_COLUMNS, *TIMING_COLUMNS))
        parsers: dict[str, Callable[[str], Any]] = {
            "time": Times(self._sample("time")).read,
            **dict.fromkeys(WHOLE_COLUMNS, numbers.whole),
            **dict.fromkeys(TIMING_COLUMNS, numbers.real),
            **dict.fromkeys(FLAG_COLUMNS, read_flag),
        }
        if self._timings_lost_their_point():
            parsers |= dict.fromkeys(TIMING_COLUMNS, _refuse_timing)
        self._columns = [
            (name, place, lru_cache(maxsize=256)(_cell_reader(name, parsers.get(name))))
            for name, place in self._places.items()
            if name != "event"
        ]
        self._problems: dict[str, tuple[str, int]] = {}  # for each column: the first one, and how many
        self.out_of_order_line: int | None = None

    def _sample(self, *names: str) -> Iterator[str]:
        places = [self._places[name] for name in names if name in self._places]
        return (cells[place] for _, cells in self._table.sample for place in places)

    def _timings_lost_their_point(self) -> bool:
        """Where the comma is the decimal mark, a spreadsheet may take our 1.116 for 1116 and save that."""
        timings = [cell for cell in self._sample(*TIMING_COLUMNS) if cell]
        is_ours = "api_version" in self._places  # a file made by hand may well have whole milliseconds
        return is_ours and bool(timings) and all(cell.isdigit() for cell in timings)

    def snapshots(self) -> Iterator[Snapshot]:
        previous: Snapshot | None = None
        latest_runs: dict[int, int] = {}
        for line, cells in self._table.rows:
            if line == self._table.cut_off_line:
                break
            event = cells[self._places["event"]].strip().lower()
            if event not in EVENTS:
                self._note(
                    "event", f"Line {line}: the event {excerpt(event)} is unknown, so the row is left out"
                )
                continue
            fields = self._fields(line, cells)
            session, run = (previous.session, previous.run) if previous else (0, 0)
            fields.setdefault("session", session + (event == "load" or previous is None))
            same = previous is not None and event != "load" and fields["session"] == session
            fields.setdefault("run", run * same + (event not in ("load", "trim")))
            went_back = fields["run"] < run if same else event != "load" and fields["session"] < session
            if "process" in fields and event != "sample":  # a watched program's sessions take turns
                went_back = fields["run"] < latest_runs.get(fields["session"], 0)
                latest_runs[fields["session"]] = fields["run"]
            if went_back:
                self.out_of_order_line = self.out_of_order_line or line
            previous = Snapshot(event=event, **fields)
            yield previous

    def _fields(self, line: int, cells: list[str]) -> dict[str, Any]:
        fields = {}
        for name, place, read in self._columns:
            try:
                if (value := read(cells[place])) is not None:
                    fields[name] = value
            except ValueError as error:
                problem = f"{name} {excerpt(cells[place])} {error}"
                if name not in ("time", *TIMING_COLUMNS) and not isinstance(error, LostDigitsError):
                    raise self._table.error(line, f"{problem}.") from None
                self._note(name, f"Line {line}: {problem}, so it is left empty")
        return fields

    def _note(self, column: str, problem: str) -> None:
        first, count = self._problems.get(column, (problem, 0))
        self._problems[column] = first, count + 1

    def notes(self) -> list[str]:
        notes = [
            f"{first} (and {count - 1:,} more like it)." if count > 1 else f"{first}."
            for first, count in self._problems.values()
        ]
        if self._table.cut_off_line is not None:
            notes.append(
                f"The row that starts on line {self._table.cut_off_line} is cut off and is left out."
            )
        return notes


def _refuse_timing(_: str) -> float:
    raise ValueError("has lost its decimal point in a spreadsheet")


def _cell_reader(name: str, parse: Callable[[str], Any] | None) -> Callable[[str], Any]:
    if parse is not None:
        return lambda cell: None if is_blank(cell) else parse(cell)
    if name in ("model", "message"):
        return unguard
    if name == "runtime":  # the verdict reads a history by the rules of its runtime
        known = {fold(runtime): runtime for runtime in (OUR_RUNTIME, ONNX_RUNTIME)}
        return lambda cell: known.get(fold(cell), unguard(cell.strip()) or None)
    return lambda cell: unguard(cell.strip()) or None
