"""Checks a placed segment by playing it through, with none of the planner's reasoning.

Vulkan's synchronization validation does not see accesses through buffer device addresses, so this stands in.
"""

from bisect import bisect_left, bisect_right
from math import prod

import numpy as np

from arenascope.cancellation import checked
from arenascope.ir.segment import CACHE_BASE, HOST_BASE, LoopEnd, LoopStart, Segment, SlicesStart
from arenascope.ir.step import ALIGNMENT, Step
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.planning.repetition import Carry

_MOST_TRIPS_FILLED, _MOST_ELEMENTS_FILLED = 256, 1 << 26  # beyond these, only the first and last are checked


class PlanDefect(AssertionError):
    """A bug in the planner or in a primitive, never the model's fault."""


class _Contents:
    """The storages whose bytes nothing has overwritten."""

    def __init__(self, offsets: dict[Storage, int]) -> None:
        self._offsets = offsets
        self._intact: set[Storage] = set()
        self._by_address: list[Storage] = []

    def __contains__(self, storage: Storage) -> bool:
        return storage in self._intact

    def store(self, storage: Storage) -> None:
        if storage.nbytes and storage not in self._intact:
            start, row = self._offsets[storage], self._by_address
            low = bisect_right(row, start, key=lambda other: self._offsets[other] + other.nbytes)
            high = bisect_left(row, start + storage.nbytes, low, key=self._offsets.__getitem__)
            self._intact.difference_update(row[low:high])
            row[low:high] = [storage]
        self._intact.add(storage)


def verify(segment: Segment, block_bytes: int | None = None) -> None:
    views = [
        *segment.results,
        *(tensor for step in checked(segment.steps) for tensor in step.reads + step.writes),
    ]
    # What is seen only through empty views has an address, but needs no room.
    roomless = {t.storage for t in checked(views) if not t.size}
    roomless -= {t.storage for t in checked(views) if t.size}
    for storage, offset in checked(segment.offsets.items()):
        if storage in roomless:
            continue
        if storage.on_host:
            _check_place(storage, offset - HOST_BASE, segment.waiting_bytes, block_bytes)
        elif storage.kind is Kind.CACHE:
            _check_place(storage, offset - CACHE_BASE, CACHE_BASE, block_bytes)
        else:
            _check_place(storage, offset, segment.required_bytes, block_bytes)

    def clash(one: Storage, other: Storage) -> bool:
        start, other_start = segment.offsets[one], segment.offsets[other]
        return max(start, other_start) < min(start + one.nbytes, other_start + other.nbytes)

    intact = _Contents(segment.offsets)
    present = (*segment.feeds.values(), *segment.carried, *segment.cached)
    for storage in checked(present):
        intact.store(storage)
    started = set(present)
    starts: list[LoopStart] = []
    unfinished: list[tuple[Tensor, bool]] = []  # accesses since the last barrier, and whether they write
    for step, barrier in zip(checked(segment.steps), segment.barriers, strict=True):
        for tensor in step.reads + step.writes:
            _check_view(step, tensor)
        reads = [t for t in step.reads if t.size and t.storage.weight is None]
        writes = [t for t in step.writes if t.size]
        continued = [t for t in writes if t.storage in started]
        for tensor in reads + continued:
            _require(
                tensor.storage in intact, step, f"needs {tensor.storage}, which is unwritten or overwritten"
            )
        # A trip that leaves all as the first one found it stands for every trip.
        if isinstance(step, Carry) and step.state in started:
            back = segment.offsets[step.state] == segment.offsets[step.out.storage]
            _require(back, step, f"does not restore {step.state}")
        if isinstance(step, LoopStart):
            starts.append(step)
        if isinstance(step, LoopEnd):
            if isinstance(start := starts.pop(), SlicesStart):
                _check_filled(start, step)
            for final in step.on_trip(step.trips - 1):
                for tensor in final.reads + final.writes:
                    _check_view(final, tensor)
            continue
        for written in writes:
            for other in reads + writes:
                if other.storage is not written.storage and clash(other.storage, written.storage):
                    _require(_in_place(segment, step, written, other), step, f"tramples {other.storage}")
        accesses = [(t, False) for t in reads] + [(t, True) for t in writes]
        unfinished = [] if barrier else unfinished
        for view, writing in accesses:
            for other, wrote in unfinished:
                if (writing or wrote) and clash(view.storage, other.storage):
                    _require(writing and wrote and _are_apart(view, other), step, f"races on {view.storage}")
        unfinished += accesses
        for tensor in writes:
            intact.store(tensor.storage)
            started.add(tensor.storage)
    for tensor in segment.results:
        _require(
            tensor.known or not tensor.size or tensor.storage in intact, None, f"{tensor.storage} is lost"
        )


def _are_apart(one: Tensor, other: Tensor) -> bool:
    """Whether they are parts of one storage. In a huge one, only their sizes are checked."""
    size = prod(one.storage.shape)
    if one.storage is not other.storage or size > _MOST_ELEMENTS_FILLED:
        return one.storage is other.storage and one.size + other.size <= size
    elements = np.empty(size, bool)
    return not np.shares_memory(one.over(elements), other.over(elements))


def _check_filled(start: SlicesStart, end: LoopEnd) -> None:
    """Together the slices must write every element of each result, and read none of them."""
    if end.trips > _MOST_TRIPS_FILLED or any(x.size > _MOST_ELEMENTS_FILLED for x in start.stacked):
        return
    filled = {x.storage: np.zeros(x.size, bool) for x in start.stacked}
    for trip in range(end.trips):
        for step in checked(end.on_trip(trip)):
            for tensor in step.reads + step.writes:
                _check_view(step, tensor)
            _require(
                filled.keys().isdisjoint(x.storage for x in step.reads), step, "reads a result in the making"
            )
            for tensor in (x for x in step.writes if x.storage in filled):
                tensor.over(filled[tensor.storage])[...] = True
    for storage, marks in filled.items():
        _require(bool(marks.all()), start, f"leave a part of {storage} unwritten")


def _in_place(segment: Segment, step: Step, written: Tensor, operand: Tensor) -> bool:
    return (
        written is step.writes[0]
        and step.reads.count(operand) == step.overwritable.count(operand) > 0
        and segment.offsets[written.storage] == segment.offsets[operand.storage]
        and written.dtype.bits == operand.dtype.bits
        and written.same_elements(operand)
    )


def _check_place(storage: Storage, offset: int, required_bytes: int, block_bytes: int | None) -> None:
    _require(offset % ALIGNMENT == 0, None, f"{storage} is misaligned")
    _require(offset >= 0 and offset + storage.nbytes <= required_bytes, None, f"{storage} leaves the arena")
    if block_bytes and storage.nbytes <= block_bytes:
        _require(offset % block_bytes + storage.nbytes <= block_bytes, None, f"{storage} crosses a block")


def _check_view(step: Step, view: Tensor) -> None:
    spans = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
    lowest = view.offset + sum(span for span in spans if span < 0)
    highest = view.offset + sum(span for span in spans if span > 0)
    inside = lowest >= 0 and view.dtype.nbytes(highest + 1) <= view.storage.nbytes
    _require(inside or not view.size, step, f"reaches outside {view.storage}")


def _require(holds: bool, step: Step | None, complaint: str) -> None:
    if not holds:
        raise PlanDefect(f"{step.primitive} {step.nodes} {complaint}" if step else complaint)
