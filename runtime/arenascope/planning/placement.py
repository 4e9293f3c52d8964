"""Offsets for intervals, such that no two that are alive together overlap."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from arenascope.cancellation import check_cancelled, checked, checked_sort
from arenascope.ir.step import ALIGNMENT
from arenascope.planning.occupancy import Interval, Occupancy, tree_places, within_block
from arenascope.planning.skyline import stack_up
from arenascope.units import round_up

_CLOSE_ENOUGH = 1.005
_MAX_RETRIES = 16
_RETRIED_INTERVALS = 8000  # in all the retries together, which bounds their time
_MAX_SQUEEZES = 16
_PROMOTION = 1.7
_RANGES_PER_INTERVAL = 512  # that one order may look at on average, which keeps its time linear

Order = Callable[[Interval], tuple[int, ...]]

# Largest first is nearly always within a fraction of the live peak. The others catch most of the rest.
_ORDERS: tuple[Order, ...] = (
    lambda interval: (-interval.nbytes, interval.first),
    lambda interval: (-interval.nbytes, -interval.last),
    lambda interval: (-interval.nbytes * (interval.last - interval.first + 1),),
    lambda interval: (interval.first, -interval.nbytes),
    lambda interval: (-interval.last, -interval.nbytes),
)


class _CrowdedError(Exception):
    """Thousands of intervals of mixed sizes are alive together, and the gaps are too many to compare."""


def place(
    intervals: Sequence[Interval], block_bytes: int | None = None, floor: int = 0
) -> tuple[list[int], int]:
    """The offsets and the bytes that they span. The search stops once it is close to `floor`.

    No interval that fits a block crosses a multiple of `block_bytes`.
    """
    if block_bytes is None or floor > block_bytes:
        return _Search(intervals, block_bytes, floor).run()
    # Blocks would steer the search even where its result fits in one, and a plan must hold on every adapter.
    unsplit = _Search(intervals, None, floor).run()
    return unsplit if unsplit[1] <= block_bytes else _Search(intervals, block_bytes, floor).run()


class _Search:
    def __init__(self, intervals: Sequence[Interval], block_bytes: int | None, floor: int) -> None:
        self._intervals = intervals
        self._block_bytes = block_bytes
        self._floor = floor
        self._places = tree_places(intervals)
        self._best: tuple[list[int], int] = [], 0

    def run(self) -> tuple[list[int], int]:
        for offsets in self._placements():
            top = max(self._tops(offsets), default=0)
            if not self._best[0] or top < self._best[1]:
                self._best = offsets, top
            if self._best[1] <= self._floor * _CLOSE_ENOUGH + 16 * ALIGNMENT or top <= self._least:
                break
        return self._best

    @cached_property
    def _least(self) -> int:
        """No placement is lower. Where tensors are tiny, their padding puts this far above the floor."""
        changes = [0] * (max(x.last for x in checked(self._intervals)) + 3)
        for x in checked(self._intervals):
            for first, last in x.spans:
                changes[first + 1] += round_up(x.nbytes, ALIGNMENT)
                changes[last + 2] -= round_up(x.nbytes, ALIGNMENT)
        return max(accumulate(changes)) - max(-x.nbytes % ALIGNMENT for x in checked(self._intervals))

    def _tops(self, offsets: list[int]) -> list[int]:
        return [at + x.nbytes for at, x in zip(offsets, checked(self._intervals), strict=True)]

    def _placements(self) -> Iterator[list[int]]:
        try:
            yield (largest_first := self._in_order(_ORDERS[0]))
            yield from map(self._in_order, _ORDERS[1:])
            yield from self._retried(largest_first)
            if self._block_bytes is not None:
                yield from self._squeezed()
        except _CrowdedError:
            for backwards in (False, True):
                yield stack_up(self._intervals, self._block_bytes, backwards=backwards)

    def _retried(self, offsets: list[int]) -> Iterator[list[int]]:
        """Largest first again and again, with those that stuck out above the floor counting as larger."""
        weights = [float(x.nbytes) for x in checked(self._intervals)]
        for _ in range(1, self._rounds(_MAX_RETRIES)):
            self._promote(weights, offsets, self._floor * _CLOSE_ENOUGH)
            yield (offsets := self._heaviest_first(weights))

    def _squeezed(self) -> Iterator[list[int]]:
        """With blocks the floor is often out of reach, so these rounds aim just below the best so far.

        They fill the blocks like bins, the last one cut off at that aim. What is left over goes earlier.
        """
        weights = [float(x.nbytes) for x in checked(self._intervals)]
        for _ in range(self._rounds(_MAX_SQUEEZES)):
            aim = int(self._best[1] / _CLOSE_ENOUGH)
            yield (offsets := self._heaviest_first(weights, aim))
            self._promote(weights, offsets, aim)

    def _rounds(self, most: int) -> int:
        return min(most, _RETRIED_INTERVALS // max(len(self._intervals), 1))

    def _promote(self, weights: list[float], offsets: list[int], above: float) -> None:
        for index, top in enumerate(self._tops(offsets)):
            if top > above:
                weights[index] *= _PROMOTION

    def _heaviest_first(self, weights: list[float], aim: int | None = None) -> list[int]:
        return self._ranked([(-w, x.first) for w, x in zip(weights, self._intervals, strict=True)], aim)

    def _in_order(self, order: Order) -> list[int]:
        return self._ranked([order(x) for x in checked(self._intervals)])

    def _ranked(self, ranks: Sequence[tuple[float, ...]], aim: int | None = None) -> list[int]:
        """The pinned intervals, then each of the others by its rank into the tightest gap."""
        intervals = self._intervals
        offsets = [0] * len(intervals)
        occupancy = Occupancy()
        allowance = _RANGES_PER_INTERVAL * len(intervals)
        for index in checked_sort(range(len(intervals)), lambda i: (intervals[i].pinned is None, ranks[i])):
            check_cancelled()
            nbytes, offset = intervals[index].nbytes, intervals[index].pinned
            if not nbytes:
                continue
            if offset is None:
                starts, ends = occupancy.taken(self._places[index])
                if (allowance := allowance - len(starts)) < 0:
                    raise _CrowdedError
                if aim is not None and self._block_bytes is not None:
                    offset = _tightest_piece([*starts, aim], ends, nbytes, self._block_bytes)
                if offset is None:
                    offset = _tightest_gap(starts, ends, nbytes, self._block_bytes)
            offsets[index] = offset
            occupancy.take(self._places[index], offset, round_up(offset + nbytes, ALIGNMENT))
        return offsets


def _tightest_gap(starts: list[int], ends: list[int], nbytes: int, block_bytes: int | None) -> int:
    best, best_room = None, 0
    for free_from, start in zip([0, *ends], starts, strict=False):
        if start - free_from >= nbytes:
            candidate = within_block(free_from, nbytes, block_bytes)
            room = start - candidate
            if room >= nbytes and (best is None or room < best_room):
                best, best_room = candidate, room
    return within_block(ends[-1] if ends else 0, nbytes, block_bytes) if best is None else best


def _tightest_piece(starts: list[int], ends: list[int], nbytes: int, block_bytes: int) -> int | None:
    """Of the gaps below the last of `starts`, each cut where it passes into another block."""
    pieces = []
    for low, start in zip([0, *ends], starts, strict=True):
        if (high := min(start, starts[-1])) - low >= nbytes:
            second_block, last_block = low - low % block_bytes + block_bytes, high - high % block_bytes
            for at in (low, second_block, max(last_block, low)):
                if (room := min(high - at, block_bytes - at % block_bytes)) >= nbytes:
                    pieces.append((room, at))
    return min(pieces)[1] if pieces else None
