"""Offsets for intervals, such that no two that are alive together overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from arenascope.ir.step import ALIGNMENT
from arenascope.units import round_up

_BUCKET_STEPS = 16  # placed intervals are indexed by time, so that finding neighbours stays cheap
_CLOSE_ENOUGH = 1.005
_MAX_RETRIES = 16
_RETRIED_INTERVALS = 8000  # in all the retries together, which bounds their time
_PROMOTION = 1.7


class Interval(NamedTuple):
    nbytes: int
    first: int
    last: int
    pinned: int | None = None  # the offset that it already has


# Largest first is nearly always within a fraction of the live peak. The others catch most of the rest.
_ORDERS: tuple[Callable[[Interval], tuple[int, ...]], ...] = (
    lambda interval: (-interval.nbytes, interval.first),
    lambda interval: (-interval.nbytes, -interval.last),
    lambda interval: (-interval.nbytes * (interval.last - interval.first + 1),),
    lambda interval: (interval.first, -interval.nbytes),
    lambda interval: (-interval.last, -interval.nbytes),
)


def place(
    intervals: Sequence[Interval], block_bytes: int | None = None, floor: int = 0
) -> tuple[list[int], int]:
    """The offsets and the bytes that they span. The search stops once it is close to `floor`.

    No interval that fits a block crosses a multiple of `block_bytes`.
    """
    if block_bytes is None or floor > block_bytes:
        return _search(intervals, block_bytes, floor)
    # Blocks would steer the search even where its result fits in one, and a plan must hold on every adapter.
    unsplit = _search(intervals, None, floor)
    return unsplit if unsplit[1] <= block_bytes else _search(intervals, block_bytes, floor)


def _search(intervals: Sequence[Interval], block_bytes: int | None, floor: int) -> tuple[list[int], int]:
    best: tuple[list[int], int] | None = None
    for offsets in _placements(intervals, block_bytes, floor):
        top = max((at + interval.nbytes for at, interval in zip(offsets, intervals, strict=True)), default=0)
        if best is None or top < best[1]:
            best = offsets, top
        if best[1] <= floor * _CLOSE_ENOUGH + 16 * ALIGNMENT:
            break
    assert best is not None
    return best


def _placements(intervals: Sequence[Interval], block_bytes: int | None, floor: int) -> Iterator[list[int]]:
    def in_order(order: Callable[[Interval], tuple[int, ...]]) -> list[int]:
        return _place_in_order(intervals, [order(interval) for interval in intervals], block_bytes)

    offsets = in_order(_ORDERS[0])
    yield offsets
    yield from map(in_order, _ORDERS[1:])
    # Largest first again and again, with those that have stuck out above the floor counting as larger.
    weights = [float(interval.nbytes) for interval in intervals]
    for _ in range(1, min(_MAX_RETRIES, _RETRIED_INTERVALS // max(len(intervals), 1))):
        for index, (at, interval) in enumerate(zip(offsets, intervals, strict=True)):
            if at + interval.nbytes > floor * _CLOSE_ENOUGH:
                weights[index] *= _PROMOTION
        ranks = [(-weight, interval.first) for weight, interval in zip(weights, intervals, strict=True)]
        offsets = _place_in_order(intervals, ranks, block_bytes)
        yield offsets


def _place_in_order(
    intervals: Sequence[Interval], ranks: Sequence[tuple[float, ...]], block_bytes: int | None
) -> list[int]:
    offsets = [0] * len(intervals)
    buckets: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    for index in sorted(range(len(intervals)), key=lambda i: (intervals[i].pinned is None, ranks[i])):
        nbytes, first, last, offset = intervals[index]
        if not nbytes:
            continue
        nearby = [buckets[at] for at in range(first // _BUCKET_STEPS, last // _BUCKET_STEPS + 1)]
        if offset is None:
            taken = {entry for bucket in nearby for entry in bucket if entry[2] <= last and entry[3] >= first}
            offset = _tightest_gap(sorted(taken), nbytes, block_bytes)
        offsets[index] = offset
        entry = (offset, round_up(offset + nbytes, ALIGNMENT), first, last)
        for bucket in nearby:
            bucket.append(entry)
    return offsets


def _tightest_gap(taken: list[tuple[int, int, int, int]], nbytes: int, block_bytes: int | None) -> int:
    def within_block(start: int) -> int:
        crosses = block_bytes is not None and start % block_bytes + nbytes > block_bytes >= nbytes
        return round_up(start, block_bytes) if block_bytes and crosses else start

    best, best_room, free_from = None, 0, 0
    for start, end, _, _ in taken:
        if start - free_from >= nbytes:
            candidate = within_block(free_from)
            room = start - candidate
            if room >= nbytes and (best is None or room < best_room):
                best, best_room = candidate, room
        if end > free_from:
            free_from = end
    return within_block(free_from) if best is None else best
