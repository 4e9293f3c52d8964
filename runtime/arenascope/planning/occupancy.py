"""Which bytes are taken at any time during an interval, without a visit to each interval that takes them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from arenascope.cancellation import checked

Span = tuple[int, int]  # the first and the last step


class Interval(NamedTuple):
    nbytes: int
    first: int
    last: int
    pinned: int | None = None  # the offset that it already has
    idle: tuple[Span, ...] = ()  # in order: when others may use its bytes

    @property
    def spans(self) -> list[Span]:
        if not self.idle:
            return [(self.first, self.last)]
        starts = [self.first, *[last + 1 for _, last in self.idle]]
        return list(zip(starts, [*[first - 1 for first, _ in self.idle], self.last], strict=True))


class Place(NamedTuple):
    """Where an interval lies in a binary tree over time, whose nodes are numbered as in a heap."""

    above_start: list[int]  # the nodes from its first moment up to the root, if they cover any interval
    covered: list[int]  # the fewest nodes that make up all its moments


def tree_places(intervals: Sequence[Interval]) -> list[Place]:
    """Steps in which nothing ends before something else starts are one moment, which keeps the tree low."""
    spans = [x.spans for x in checked(intervals)]
    starts = {first for each in checked(spans) for first, _ in each}
    ends = {last for each in checked(spans) for _, last in each}
    moments, moment, ended = {}, 0, False
    for step in checked(range(min(starts, default=0), max(ends, default=0) + 1)):
        if ended and step in starts:
            moment, ended = moment + 1, False
        moments[step] = moment
        ended = ended or step in ends
    height = moment.bit_length()
    known: dict[Span, Place] = {}

    def place_of(first: int, last: int) -> Place:
        low, high = span = moments[first] + (1 << height), moments[last] + (1 << height) + 1
        if span not in known:
            known[span] = place = Place([], [])
            while low < high:
                if low & 1:
                    place.covered.append(low)
                if high & 1:
                    place.covered.append(high - 1)
                low, high = (low + 1) >> 1, high >> 1
        return known[span]

    def joined(parts: list[Place]) -> Place:
        return Place([n for p in parts for n in p.above_start], [n for p in parts for n in p.covered])

    parts = [[place_of(*span) for span in each] for each in checked(spans)]
    used = {node for place in checked(known.values()) for node in place.covered}
    for (leaf, _), place in checked(known.items()):
        place.above_start.extend([node for level in range(height + 1) if (node := leaf >> level) in used])
    return [each[0] if len(each) == 1 else joined(each) for each in checked(parts)]


class Occupancy:
    """Two intervals meet if one starts during the other, so each node of the tree keeps two sets of bytes.

    A set is the sorted edges of its ranges. Ranges that touch are one, so a full arena is a few numbers.
    """

    def __init__(self) -> None:
        self._starting: dict[int, list[int]] = defaultdict(list)  # of intervals that start under the node
        self._covering: dict[int, list[int]] = defaultdict(list)  # of those that last all through it

    def take(self, place: Place, start: int, end: int) -> None:
        for node in place.above_start:
            _add(self._starting[node], start, end)
        for node in place.covered:
            _add(self._covering[node], start, end)

    def taken(self, place: Place) -> tuple[list[int], list[int]]:
        """The starts and ends of the ranges, each sorted. Bytes are free from an end to the next start."""
        edges: list[int] = []
        for ranges in filter(None, map(self._starting.get, place.covered)):
            edges += ranges
        for ranges in filter(None, map(self._covering.get, place.above_start)):
            edges += ranges
        return sorted(edges[::2]), sorted(edges[1::2])


def _add(edges: list[int], start: int, end: int) -> None:
    low, high = bisect_left(edges, start), bisect_right(edges, end)
    if low != high or not low & 1:
        # An odd position lies in a range or at its edge, which then goes on.
        edges[low:high] = (start, end)[low & 1 : 2 - (high & 1)]


def within_block(start: int, nbytes: int, block_bytes: int | None) -> int:
    """`start`, or that of the next block if the bytes fit a block and would cross into it."""
    if block_bytes is not None and start % block_bytes + nbytes > block_bytes >= nbytes:
        return start - start % block_bytes + block_bytes
    return start
