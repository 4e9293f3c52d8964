"""ONNX Runtime's arena, as arithmetic: which chunk a request gets, and when a region is added."""

from __future__ import annotations

from bisect import bisect_left, insort
from dataclasses import dataclass

MIB = 1 << 20
_GRAIN = 256
_ADDRESS_SPACE = 1 << 80


def rounded(nbytes: int) -> int:
    return -(-nbytes // _GRAIN) * _GRAIN


@dataclass(frozen=True)
class ArenaRules:
    """The settings that shape the arena, at ONNX Runtime's defaults."""

    exact_growth: bool = False  # kSameAsRequested
    first_region_bytes: int = MIB
    regrowth_bytes: int = 2 * MIB  # the first region after a shrinkage
    longest_step_bytes: int = 1024 * MIB
    most_waste_bytes: int = 128 * MIB
    limit_bytes: int | None = None
    shrinks: bool = False  # after every run


class ArenaFullError(Exception):
    """The arena's limit leaves no room for a request."""


@dataclass(slots=True, eq=False)
class Chunk:
    address: int
    nbytes: int
    stream: int = 0  # a chunk stays with the stream that used it until the run ends
    used: bool = False
    reserved: bool = False
    before: Chunk | None = None
    after: Chunk | None = None


class Arena:
    def __init__(self, rules: ArenaRules) -> None:
        self.held_bytes = 0
        self.in_use_bytes = 0
        self._rules = rules
        self._step = rounded(min(rules.first_region_bytes, rules.limit_bytes or rules.first_region_bytes))
        self._regions: list[Chunk] = []  # the first chunk of each
        self._free: list[tuple[int, int, Chunk]] = []
        self._floor = _ADDRESS_SPACE

    def take(self, nbytes: int, stream: int = 0, *, reserved: bool = False) -> Chunk:
        if reserved:
            self.held_bytes += nbytes
            self.in_use_bytes += nbytes
            return Chunk(0, nbytes, used=True, reserved=True)
        nbytes = rounded(nbytes)
        chunk = self._tightest(nbytes, stream) or self._grow(nbytes)
        spare = chunk.nbytes - nbytes
        if spare >= nbytes or spare >= self._rules.most_waste_bytes:
            rest = Chunk(chunk.address + nbytes, spare, chunk.stream, before=chunk, after=chunk.after)
            if chunk.after:
                chunk.after.before = rest
            chunk.after, chunk.nbytes = rest, nbytes
            self._list(rest)
        chunk.used, chunk.stream = True, stream
        self.in_use_bytes += chunk.nbytes
        return chunk

    def give_back(self, chunk: Chunk) -> None:
        self.in_use_bytes -= chunk.nbytes
        if chunk.reserved:
            self.held_bytes -= chunk.nbytes
            return
        chunk.used = False
        after, before = chunk.after, chunk.before
        if after and not after.used and after.stream == chunk.stream:
            self._unlist(after)
            _absorb(chunk, after)
        if before and not before.used and before.stream == chunk.stream:
            self._unlist(before)
            _absorb(before, chunk)
            chunk = before
        self._list(chunk)

    def release_streams(self) -> None:
        self._free.clear()
        for first in self._regions:
            chunk: Chunk | None = first
            while chunk:
                chunk.stream = 0
                if not chunk.used:
                    while chunk.after and not chunk.after.used:
                        _absorb(chunk, chunk.after)
                    self._list(chunk)
                chunk = chunk.after

    def shrink(self) -> None:
        """Return the regions that are wholly free. A doubling arena keeps its first."""
        for first in self._regions[0 if self._rules.exact_growth else 1 :]:
            if not first.used and first.after is None:
                self._unlist(first)
                self._regions.remove(first)
                self.held_bytes -= first.nbytes
        self._step = self._rules.regrowth_bytes

    def _tightest(self, nbytes: int, stream: int) -> Chunk | None:
        for position in range(bisect_left(self._free, (nbytes,)), len(self._free)):
            if self._free[position][2].stream in (0, stream):
                return self._free.pop(position)[2]
        return None

    def _grow(self, nbytes: int) -> Chunk:
        rules = self._rules
        room = _ADDRESS_SPACE if rules.limit_bytes is None else rules.limit_bytes - self.held_bytes
        room -= room % _GRAIN
        if nbytes > room:
            raise ArenaFullError
        if rules.exact_growth:
            size = nbytes
        elif nbytes > self._step:
            while nbytes > self._step:
                self._step *= 2
            size = self._step
        else:
            size = self._step
            self._step = min(2 * size, rules.longest_step_bytes)
        size = min(size, room)
        # Of equal chunks the lowest is taken, and systems hand out large blocks from the top down.
        self._floor -= size
        self._regions.append(Chunk(self._floor, size))
        self.held_bytes += size
        return self._regions[-1]

    def _list(self, chunk: Chunk) -> None:
        insort(self._free, (chunk.nbytes, chunk.address, chunk))

    def _unlist(self, chunk: Chunk) -> None:
        del self._free[bisect_left(self._free, (chunk.nbytes, chunk.address))]


def _absorb(chunk: Chunk, following: Chunk) -> None:
    chunk.nbytes += following.nbytes
    chunk.after = following.after
    if following.after:
        following.after.before = chunk
