"""Chooses among the fusions and orders of some steps the one with the lowest live peak."""

from collections.abc import Collection, Sequence

from arenascope.cancellation import checked
from arenascope.fusion import fuse, joined_in_place, without_dead_steps
from arenascope.ir.segment import Literal
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.planning.lifetimes import Lifetime, find_lifetimes, live_peak
from arenascope.planning.ordering import thrifty_order
from arenascope.planning.repetition import Carry, Repeat


def arrange(
    steps: Sequence[Step], present: list[Storage], kept: set[Storage], *, optimize: bool
) -> tuple[list[Step], list[Lifetime], int]:
    """The steps of a segment, their lifetimes, and their peak."""

    def candidate(order: Sequence[Step]) -> tuple[list[Step], list[Lifetime], int]:
        complete = _completed(order)
        lifetimes = find_lifetimes(complete, present, kept, in_place=optimize)
        return complete, lifetimes, live_peak(lifetimes, len(complete))

    return min(map(candidate, _orders(steps, kept) if optimize else [steps]), key=lambda each: each[2])


def arrange_trip(steps: Sequence[Step], carries: Sequence[Carry], tracks: Collection[Storage]) -> list[Step]:
    """The steps of a repeated body, which its `carries` follow. `tracks` are read or written row by row."""
    written = {tensor.storage for step in checked(steps) for tensor in step.writes}
    around = {t.storage for step in checked([*steps, *carries]) for t in step.reads} - written | {*tracks}
    lasting = around - {carry.state for carry in carries}

    def peak(order: Sequence[Step]) -> int:
        trip = [*order, *carries]
        kept = lasting | {carry.out.storage for carry in carries}
        present = around | {carry.state for carry in carries}
        return live_peak(find_lifetimes(trip, present, kept, in_place=True), len(trip))

    return list(
        min(_orders(steps, lasting | {carry.reads[0].storage for carry in carries}, tracks), key=peak)
    )


def _orders(
    steps: Sequence[Step], kept: Collection[Storage], by_rows: Collection[Storage] = ()
) -> list[Sequence[Step]]:
    # Fusion prolongs some operands. In the rare graph where that raises the peak, it is dropped.
    steps = without_dead_steps(steps, kept)
    fused = fuse(steps, kept)
    variants = dict.fromkeys(map(tuple, (joined_in_place(fused, kept, by_rows), fused)))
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
        if isinstance(step, Repeat):
            complete += step.listed()
        else:
            complete.append(step)
    return complete
