"""Chooses among the fusions and orders of some steps the one with the lowest live peak."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.fusion import fuse, joined_in_place, without_dead_steps
from arenascope.ir.segment import Literal
from arenascope.ir.step import Step
from arenascope.ir.symbolic import preferences
from arenascope.ir.tensor import Storage, Tensor
from arenascope.planning.lifetimes import Lifetime, find_lifetimes, live_peak
from arenascope.planning.ordering import thrifty_order
from arenascope.planning.repetition import Carry, listed


class Arrangement(NamedTuple):
    order: Sequence[Step]  # before host values are copied in and repeats are listed
    steps: list[Step]
    lifetimes: list[Lifetime]
    peak: int


def arrange(
    steps: Sequence[Step], present: list[Storage], kept: set[Storage], *, optimize: bool
) -> Arrangement:
    """The steps of a segment."""
    orders = _orders(steps, kept) if optimize else [steps]
    arrangements = [in_order(each, present, kept, in_place=optimize) for each in orders]
    with preferences():
        return min(arrangements, key=lambda each: each.peak)


def in_order(
    order: Sequence[Step], present: list[Storage], kept: set[Storage], *, in_place: bool
) -> Arrangement:
    steps = listed(_completed(order))
    lifetimes = find_lifetimes(steps, present, kept, in_place=in_place)
    with preferences():
        return Arrangement(order, steps, lifetimes, live_peak(lifetimes, len(steps)))


def arrange_trip(steps: Sequence[Step], carries: Sequence[Carry], tracks: Collection[Storage]) -> list[Step]:
    """The steps of a repeated body, which its `carries` follow. `tracks` are read or written row by row."""
    written = {tensor.storage for step in checked(steps) for tensor in step.writes}
    around = {t.storage for step in checked([*steps, *carries]) for t in step.reads} - written | {*tracks}
    lasting = around - {carry.state for carry in carries}

    def peak(order: Sequence[Step]) -> int:
        trip = listed([*order, *carries])
        kept = lasting | {carry.out.storage for carry in carries}
        present = around | {carry.state for carry in carries}
        return live_peak(find_lifetimes(trip, present, kept, in_place=True), len(trip))

    handed_on = {carry.reads[0].storage for carry in carries}
    return list(min(_orders(steps, lasting | handed_on, tracks), key=peak))


def _orders(
    steps: Sequence[Step], kept: Collection[Storage], by_rows: Collection[Storage] = ()
) -> list[Sequence[Step]]:
    # Fusion prolongs some operands. In the rare graph where that raises the peak, it is dropped.
    steps = without_dead_steps(steps, kept)
    fused = list(fuse(steps, kept).values())
    variants = dict.fromkeys(map(tuple, (joined_in_place(fused, kept, by_rows), fused)))
    with preferences():
        orders = [order for each in variants for order in (each, thrifty_order(each, kept))]
    return list(dict.fromkeys(map(tuple, [*orders, steps])))


def _completed(steps: Sequence[Step]) -> list[Step]:
    """Each host value that a step reads is copied into the arena just before its first use."""
    copied: set[Storage] = set()
    complete: list[Step] = []
    for step in checked(steps):
        for tensor in step.reads:
            storage = tensor.storage
            if storage.data is not None and storage.weight is None and tensor.size and storage not in copied:
                copied.add(storage)
                complete.append(Literal(out=Tensor(storage, storage.shape), nodes=step.nodes))
        complete.append(step)
    return complete
