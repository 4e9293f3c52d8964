"""An order with as few barriers as the data allows, for runs whose steps are so small that barriers count."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate

from arenascope.cancellation import checked
from arenascope.ir.segment import LoopStart
from arenascope.ir.tensor import Storage
from arenascope.planning.barriers import filled_in_parts
from arenascope.planning.lifetimes import find_lifetimes, live_peak
from arenascope.planning.unplaced import Unplaced


def in_waves(unplaced: Unplaced) -> tuple[list[int], Unplaced] | None:
    """The positions of the steps in their new order, and the segment. None if it has a loop.

    Each step runs in the first wave that it can. No bytes change hands within a wave, which costs memory.
    """
    if any(isinstance(step, LoopStart) for step in checked(unplaced.steps)):
        return None
    waves = _waves(unplaced)
    order = sorted(range(len(waves)), key=waves.__getitem__)
    steps = [unplaced.steps[at] for at in order]
    present = [x.storages[0] for x in checked(unplaced.lifetimes) if x.first < 0]
    kept = {x.storages[-1] for x in checked(unplaced.lifetimes) if x.last == len(steps)}
    counts = Counter(waves)
    starts = list(accumulate([counts[wave] for wave in range(len(counts))], initial=0))
    firsts = {at: starts[waves[old]] for at, old in enumerate(order)}
    lasts = {at: starts[waves[old] + 1] - 1 for at, old in enumerate(order)}
    lifetimes = [
        replace(x, first=firsts.get(x.first, x.first), last=lasts.get(x.last, x.last))
        for x in checked(find_lifetimes(steps, present, kept, in_place=False))
    ]
    return order, unplaced._replace(steps=steps, lifetimes=lifetimes, floor=live_peak(lifetimes, len(steps)))


def _waves(unplaced: Unplaced) -> list[int]:
    in_parts = filled_in_parts(unplaced.steps)
    written: dict[Storage, int] = {}
    read: dict[Storage, int] = {}
    waves = []
    for step in checked(unplaced.steps):
        reads, writes = ([tensor.storage for tensor in side] for side in (step.reads, step.writes))
        after = [written.get(storage, -1) for storage in reads + [s for s in writes if s not in in_parts]]
        waves.append(wave := 1 + max([*after, *[read.get(storage, -1) for storage in writes]], default=-1))
        for latest, storages in ((read, reads), (written, writes)):
            latest.update({storage: max(latest.get(storage, -1), wave) for storage in storages})
    return waves
