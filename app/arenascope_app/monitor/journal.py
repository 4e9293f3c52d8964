"""Snapshots on disk as they happen, and finding them again after a crash."""

import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from arenascope_app.monitor.failures import FileError, os_reason
from arenascope_app.monitor.recording import Recording
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.snapshot_csv import CsvLog, read_csv

_HAS_A_RUN = re.compile(rb"\n(?:run|failed|cancelled),[^\n]*\n")
_ENOUGH_BYTES = 1 << 20


def default_folder() -> Path:
    return platformdirs.user_state_path("arenascope", appauthor=False) / "journals"


def _lock_of(path: Path) -> FileLock:
    # The system drops a lock when its process dies, however it dies. A process id could be reused.
    return FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink(missing_ok=True)
        path.with_suffix(".lock").unlink(missing_ok=True)


class Journal:
    """This process's snapshots. The file is made by the first one, and `close` removes it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.path = (
            folder or default_folder()
        ) / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.csv"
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

    def close(self) -> None:
        if self._open is not None:
            (lock, log), self._open = self._open, None
            log.close()
            lock.release()
            _remove(self.path)


@dataclass(frozen=True)
class Abandoned:
    """The journal of a process that ended without closing it."""

    path: Path
    modified: datetime

    def read(self) -> Recording:
        return replace(read_csv(self.path), name=f"Recovered from {self.modified:%Y-%m-%d %H:%M}")

    def discard(self) -> None:
        _remove(self.path)


def abandoned(folder: Path | None = None) -> list[Abandoned]:
    """The journals that no running process holds, newest first. Those without a run are removed."""
    found = []
    for path in (folder or default_folder()).glob("*.csv"):
        with suppress(Timeout, OSError):
            with _lock_of(path), path.open("rb") as file:
                start = file.read(_ENOUGH_BYTES)
            if _HAS_A_RUN.search(start) or len(start) == _ENOUGH_BYTES:
                found.append(Abandoned(path, datetime.fromtimestamp(path.stat().st_mtime).astimezone()))
            else:
                _remove(path)
    return sorted(found, key=lambda journal: journal.modified, reverse=True)
