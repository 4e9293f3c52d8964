"""Lines from one process to the watcher, through a file of fixed size that both have mapped.

A pipe could fill and block, or break and raise a signal. Here a line that finds no room is only counted.
"""

from __future__ import annotations

import mmap
import os
from pathlib import Path

SUFFIX = ".ring"
CAPACITY = 2 << 20
_WRITTEN, _READ, _DROPPED = range(3)
_HEADER = 64


class Ring:
    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._map = mmap.mmap(file.fileno(), _HEADER + CAPACITY)
        self._counts = memoryview(self._map)[:_HEADER].cast("Q")

    @classmethod
    def create(cls, folder: Path) -> Ring:
        draft = folder / f"{os.getpid()}-{os.urandom(4).hex()}"
        # Written out in full, so that a full disk is an error now and not a signal at some later store.
        with draft.open("xb") as file:
            for _ in range((_HEADER + CAPACITY) // 4096 + 1):
                file.write(b"\0" * 4096)
        return cls(draft.rename(draft.with_suffix(SUFFIX)))

    @property
    def dropped(self) -> int:
        return self._counts[_DROPPED]

    def write(self, line: bytes) -> bool:
        written = self._counts[_WRITTEN]
        if written + len(line) - self._counts[_READ] > CAPACITY:
            self._counts[_DROPPED] += 1
            return False
        start = written % CAPACITY
        fits = min(len(line), CAPACITY - start)
        self._map[_HEADER + start : _HEADER + start + fits] = line[:fits]
        self._map[_HEADER : _HEADER + len(line) - fits] = line[fits:]
        self._counts[_WRITTEN] = written + len(line)
        return True

    def read(self) -> bytes:
        """The lines that are new."""
        read, written = self._counts[_READ], self._counts[_WRITTEN]
        start, length = read % CAPACITY, written - read
        fits = min(length, CAPACITY - start)
        lines = (
            self._map[_HEADER + start : _HEADER + start + fits] + self._map[_HEADER : _HEADER + length - fits]
        )
        self._counts[_READ] = written
        return lines

    def close(self) -> None:
        self._counts.release()
        self._map.close()
