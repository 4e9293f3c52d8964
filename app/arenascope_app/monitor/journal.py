"""Snapshots on disk as they happen, and finding them again after a crash."""

import csv
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from arenascope_app.monitor.cells import unguard
from arenascope_app.monitor.failures import FileError, os_reason
from arenascope_app.monitor.history_file import HistoryFile
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.snapshot_csv import CsvLog, read_csv

MAX_KEPT = 30

_KEPT = "kept"
_RUN_ROW = re.compile(rb"\n(?:run|failed|cancelled|sample),[^\n]*\n")
_ENOUGH_BYTES = 1 << 20


def default_folder() -> Path:
    return platformdirs.user_state_path("arenascope", appauthor=False) / "journals"


def _lock_of(path: Path) -> FileLock:
    # The system drops a lock when its process dies, however it dies. A process id could be reused.
    return FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink(missing_ok=True)


def _has_a_run(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_ENOUGH_BYTES)
    return len(start) == _ENOUGH_BYTES or _RUN_ROW.search(start) is not None


def _put_away(path: Path, *, keep: bool) -> None:
    """Take a journal out of those that are offered back. If it cannot be kept, it stays where it is."""
    with suppress(OSError):
        if not keep or not _has_a_run(path):
            path.unlink()
        elif path.parent.name != _KEPT:
            (path.parent / _KEPT).mkdir(exist_ok=True)
            path.replace(path.parent / _KEPT / path.name)
            for old in kept(path.parent)[MAX_KEPT:]:
                _remove(old.path)
    _remove(path.with_suffix(".lock"))


class Journal:
    """This process's snapshots. The file is made by the first one."""

    def __init__(self, folder: Path | None = None) -> None:
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.csv"
        self.path = (folder or default_folder()) / name
        self._open: tuple[FileLock, CsvLog] | None = None

    def write(self, snapshot: Snapshot) -> None:
        if self._open is None:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                lock = _lock_of(self.path)
                lock.acquire()
            except OSError as error:
                raise FileError(
                    f"Cannot keep a recovery file in {self.path.parent}: {os_reason(error)}. "
                    "Export the history to keep it."
                ) from error
            self._open = lock, CsvLog(self.path)
        self._open[1].write(snapshot)

    def close(self, keep: bool = False) -> None:
        """Remove the file, or with `keep` move it to where `kept` finds it."""
        if self._open is not None:
            (lock, log), self._open = self._open, None
            log.close()
            lock.release()
            _put_away(self.path, keep=keep)


@dataclass(frozen=True)
class Abandoned:
    """The journal of a process that has ended."""

    path: Path
    modified: datetime

    @property
    def model(self) -> str:
        """The name of the first model in it, or nothing where that cannot be read."""
        with (
            suppress(OSError, csv.Error),
            self.path.open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            return unguard(next(csv.DictReader(file), {}).get("model") or "")
        return ""

    def read(self) -> HistoryFile:
        return replace(read_csv(self.path), name=f"{self.model} of {self.modified:%Y-%m-%d %H:%M}".strip())

    def keep(self) -> None:
        _put_away(self.path, keep=True)

    def discard(self) -> None:
        _put_away(self.path, keep=False)


def abandoned(folder: Path | None = None) -> list[Abandoned]:
    """The journals that were never closed and that no running process holds, newest first."""
    found = []
    for journal in _journals(folder or default_folder()):
        with suppress(Timeout, OSError):
            with _lock_of(journal.path):
                has_a_run = _has_a_run(journal.path)
            if has_a_run:
                found.append(journal)
            else:
                journal.discard()
    return found


def kept(folder: Path | None = None) -> list[Abandoned]:
    """The last MAX_KEPT journals that were put away to keep, newest first."""
    return _journals((folder or default_folder()) / _KEPT)


def _journals(folder: Path) -> list[Abandoned]:
    found = []
    for path in folder.glob("*.csv"):
        with suppress(OSError):  # another instance has just taken it
            found.append(Abandoned(path, datetime.fromtimestamp(path.stat().st_mtime, UTC).astimezone()))
    return sorted(found, key=lambda journal: journal.modified, reverse=True)
