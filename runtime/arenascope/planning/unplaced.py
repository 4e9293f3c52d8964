"""A segment whose steps are settled, and the placing of its tensors."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.ir.segment import CACHE_BASE, HOST_BASE, Segment
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.ir.weight import Weight
from arenascope.planning.barriers import find_barriers
from arenascope.planning.kept import Cache
from arenascope.planning.lifetimes import Lifetime
from arenascope.planning.occupancy import Interval
from arenascope.planning.placement import place
from arenascope.planning.verifier import verify

Places = tuple[dict[Storage, int], int]  # the offsets, and the bytes that they span


class Unplaced(NamedTuple):
    steps: Sequence[Step]
    lifetimes: Sequence[Lifetime]
    floor: int  # the most that is alive at once
    feeds: dict[str, Storage]
    results: tuple[Tensor, ...]
    cache: Cache
    streamed: frozenset[Weight]


def is_validating() -> bool:
    return os.environ.get("ARENASCOPE_VALIDATION") == "1"


def on_device(
    lifetimes: Sequence[Lifetime], pinned: Mapping[Storage, int], floor: int, block_bytes: int | None
) -> Places:
    intervals = [
        Interval(x.nbytes, x.first, x.last, pinned.get(x.storages[0]), x.idle) for x in checked(lifetimes)
    ]
    starts, top = place(intervals, block_bytes, floor)
    return {s: at for x, at in zip(checked(lifetimes), starts, strict=True) for s in x.storages}, top


def placed(
    unplaced: Unplaced, carried: Mapping[Storage, int], places: Places, block_bytes: int | None
) -> Segment:
    """`places` are those in the device's arena. The host's and the cache's are added."""
    steps, cache = unplaced.steps, unplaced.cache
    offsets, required_bytes = places
    host_offsets, host_bytes = _on_host(unplaced.lifetimes, carried, block_bytes)
    cached = tuple([x.storages[0] for x in checked(unplaced.lifetimes) if x.storages[0].kind is Kind.CACHE])
    offsets = offsets | host_offsets | {s: CACHE_BASE + cache.by_name[s.name].offset for s in cached}
    for tensor in chain(unplaced.results, (tensor for step in checked(steps) for tensor in step.reads)):
        if not tensor.size and tensor.storage.weight is None:
            offsets.setdefault(tensor.storage, HOST_BASE * tensor.storage.on_host)
    segment = Segment(
        steps=tuple(steps),
        barriers=find_barriers(steps, offsets),
        offsets=offsets,
        feeds=unplaced.feeds,
        carried=tuple(carried),
        results=unplaced.results,
        required_bytes=required_bytes,
        waiting_bytes=host_bytes,
        streamed=unplaced.streamed,
        cached=cached,
    )
    if is_validating():
        verify(segment, block_bytes)
    return segment


def _on_host(
    lifetimes: Sequence[Lifetime], carried: Mapping[Storage, int], block_bytes: int | None
) -> Places:
    waiting = [x for x in checked(lifetimes) if x.storages[0].on_host]
    if not waiting:
        return {}, 0
    pinned = {storage: at - HOST_BASE for storage, at in carried.items() if storage.on_host}
    intervals = [
        Interval(x.storages[0].nbytes, x.first, x.last, pinned.get(x.storages[0]), x.idle) for x in waiting
    ]
    starts, top = place(intervals, block_bytes)
    return {s: HOST_BASE + at for x, at in zip(waiting, starts, strict=True) for s in x.storages}, top
