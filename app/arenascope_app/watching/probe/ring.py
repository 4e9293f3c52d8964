"""Records from one process to the watcher, through a file of fixed size that both have mapped.

A pipe could fill and block, or break and raise a signal. Here a record that finds no room is only counted.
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
        # Touch all its pages at once: one by one, in a memory file system, they would look like a leak.
        self._map[:: mmap.PAGESIZE]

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

    def write(self, record: bytes) -> bool:
        written, framed = self._counts[_WRITTEN], len(record).to_bytes(4, "little") + record
        if written + len(framed) - self._counts[_READ] > CAPACITY:
            self._counts[_DROPPED] += 1
            return False
        start = written % CAPACITY
        fits = min(len(framed), CAPACITY - start)
        self._map[_HEADER + start : _HEADER + start + fits] = framed[:fits]
        if fits < len(framed):
            self._map[_HEADER : _HEADER + len(framed) - fits] = framed[fits:]
        self._counts[_WRITTEN] = written + len(framed)
        return True

    def read(self) -> bytes:
        """What is new, for `split`."""
        read, written = self._counts[_READ], self._counts[_WRITTEN]
        start, length = read % CAPACITY, written - read
        fits = min(length, CAPACITY - start)
        new = (
            self._map[_HEADER + start : _HEADER + start + fits] + self._map[_HEADER : _HEADER + length - fits]
        )
        self._counts[_READ] = written
        return new

    def close(self) -> None:
        self._counts.release()
        self._map.close()


def split(framed: bytes) -> list[bytes]:
    records, place = [], 0
    while place < len(framed):
        stop = place + 4 + int.from_bytes(framed[place : place + 4], "little")
        records.append(framed[place + 4 : stop])
        place = stop
    return records
