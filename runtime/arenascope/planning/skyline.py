"""Placement from the bottom up, whose time does not depend on how many intervals are alive together."""

import heapq
from bisect import bisect_right
from collections.abc import Sequence

from arenascope.cancellation import check_cancelled, checked, checked_sort
from arenascope.ir.step import ALIGNMENT
from arenascope.planning.occupancy import Interval, within_block
from arenascope.units import round_up


def stack_up(intervals: Sequence[Interval], block_bytes: int | None, *, backwards: bool) -> list[int]:
    """Lays on the lowest stretch of time the earliest interval that fits there, and of those the longest.

    A stretch that none fits is raised to its lower neighbour. `backwards` reverses time.
    """
    begin, end = min(x.first for x in checked(intervals)), max(x.last for x in checked(intervals))
    spans = [
        (end - x.last, end - x.first) if backwards else (x.first - begin, x.last - begin)
        for x in checked(intervals)
    ]
    offsets = [x.pinned or 0 for x in checked(intervals)]
    free = [index for index, x in enumerate(checked(intervals)) if x.nbytes and x.pinned is None]
    waiting = _Waiting(spans, free, end - begin + 1)
    ground = max((x.pinned + x.nbytes for x in checked(intervals) if x.pinned is not None), default=0)
    skyline = _Skyline(end - begin + 1, round_up(ground, ALIGNMENT))
    for _ in free:
        while True:
            check_cancelled()
            height, first, last = skyline.lowest()
            if (index := waiting.take(first, last)) is not None:
                break
            skyline.level(first)
        nbytes = intervals[index].nbytes
        offsets[index] = within_block(height, nbytes, block_bytes)
        skyline.lift(first, *spans[index], round_up(offsets[index] + nbytes, ALIGNMENT))
    return offsets


class _Skyline:
    """Stretches of time, each with the height up to which the arena is spent."""

    def __init__(self, steps: int, ground: int) -> None:
        self._stretches: dict[int, tuple[int, int, int]] = {}  # height, first and last, by first
        self._firsts: dict[int, int] = {}  # by last
        self._heap: list[tuple[int, int, int]] = []
        self._put(ground, 0, steps - 1)

    def lowest(self) -> tuple[int, int, int]:
        while self._stretches.get(self._heap[0][1]) is not self._heap[0]:
            check_cancelled()
            heapq.heappop(self._heap)
        return self._heap[0]

    def lift(self, stretch: int, first: int, last: int, top: int) -> None:
        height, start, end = self._remove(stretch)
        self._put(top, first, last)
        if start < first:
            self._put(height, start, first - 1)
        if last < end:
            self._put(height, last + 1, end)

    def level(self, stretch: int) -> None:
        _, first, last = self._remove(stretch)
        self._put(min(height for height, _, _ in self._beside(first, last)), first, last)

    def _beside(self, first: int, last: int) -> list[tuple[int, int, int]]:
        return [
            self._stretches[at] for at in (self._firsts.get(first - 1), last + 1) if at in self._stretches
        ]

    def _put(self, height: int, first: int, last: int) -> None:
        for other_height, other_first, other_last in self._beside(first, last):
            if other_height == height:
                self._remove(other_first)
                first, last = min(first, other_first), max(last, other_last)
        self._stretches[first], self._firsts[last] = (height, first, last), first
        heapq.heappush(self._heap, self._stretches[first])

    def _remove(self, first: int) -> tuple[int, int, int]:
        stretch = self._stretches.pop(first)
        del self._firsts[stretch[2]]
        return stretch


class _Waiting:
    """The intervals without a place, under a binary tree over their starts that knows the earliest end."""

    def __init__(self, spans: Sequence[tuple[int, int]], indices: list[int], steps: int) -> None:
        self._never = steps
        self._leaves = 1 << steps.bit_length()
        self._earliest_end = [self._never] * (2 * self._leaves)
        self._starting: dict[int, list[tuple[int, int]]] = {}
        for index in checked(checked_sort(indices, spans.__getitem__)):
            self._starting.setdefault(spans[index][0], []).append((spans[index][1], index))
        for first in checked(self._starting):
            self._update(first)

    def take(self, first: int, last: int) -> int | None:
        ends, node = self._earliest_end, first + self._leaves
        while ends[node] > last:
            while node & 1:
                node >>= 1
            if not node:
                return None
            node += 1
        while node < self._leaves:
            node = 2 * node + (ends[2 * node] > last)
        starting = self._starting[node - self._leaves]
        _, index = starting.pop(bisect_right(starting, (last + 1,)) - 1)
        self._update(node - self._leaves)
        return index

    def _update(self, first: int) -> None:
        ends, node = self._earliest_end, first + self._leaves
        end = self._starting[first][0][0] if self._starting[first] else self._never
        while node and ends[node] != end:
            ends[node] = end
            end = min(end, ends[node ^ 1])
            node >>= 1
