"""Divides a segment's dispatches among submits.

Short submits let a cancel through, and stay far below the two seconds after which a desktop resets its GPU.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.execution.packing import Packed
from arenascope.ir.segment import Segment
from arenascope.ir.step import MAX_GROUPS, Step
from arenascope.units import KIB, ceil_div, round_up
from arenascope.vk.commands import Groups
from arenascope.vk.stream import TIMESTAMPS

PARAMS_BYTES = 256 * KIB
"""The parameter blocks of one submit."""

MAX_LAUNCHES = TIMESTAMPS // 2 - 1
"""Two submits are in flight, and a profile takes a timestamp after each launch."""

Pack = Callable[[Step, int], Sequence[Packed]]


class Pace(NamedTuple):
    """The work of one submit, and the fewest workgroups in a part of a dispatch: fewer take no less time.

    A dispatch of up to twice the work stays whole if its halves would have fewer than `busy_groups`.
    """

    work: int
    min_groups: int
    busy_groups: int = 0  # so many fill the largest adapter of the kind


def pace_of(adapter_kind: str) -> Pace:
    """A tenth of a second or so on a slow adapter of that kind."""
    if adapter_kind == "software":
        return Pace(200_000_000, 4)
    return Pace(100_000_000_000, 64, 4096) if adapter_kind == "discrete" else Pace(10_000_000_000, 16)


class Launch(NamedTuple):
    """A dispatch or a part of one, or a transfer. It is number `position` among those of its step."""

    step: int
    position: int
    waits: bool  # for all launches before it
    packed: Packed
    groups: Groups
    base: Groups
    work: int


@dataclass
class Batch:
    """The launches of one submit, and where each one's parameter block lies."""

    launches: list[Launch] = field(default_factory=list)
    params_offsets: list[int] = field(default_factory=list)
    params_bytes: int = 0
    work: int = 0


def batches(segment: Segment, pack: Pack, pace: Pace, alignment: int) -> list[Batch]:
    """At least one, even with nothing to launch."""
    done = [Batch()]
    for launch in _launches(segment, pack, pace):
        size = len(launch.packed.block) if launch.packed.shader else 0
        batch = done[-1]
        if batch.launches and (
            batch.work + launch.work > pace.work
            or batch.params_bytes + size > PARAMS_BYTES
            or len(batch.launches) == MAX_LAUNCHES
        ):
            done.append(batch := Batch())
        batch.launches.append(launch)
        batch.params_offsets.append(batch.params_bytes)
        batch.params_bytes += round_up(size, alignment)
        batch.work += launch.work
    return done


def _launches(segment: Segment, pack: Pack, pace: Pace) -> Iterator[Launch]:
    waits = False  # a step that launches nothing hands its barrier on
    made: dict[int, tuple[Step, Sequence[Packed]]] = {}  # most steps are the same on each trip of a loop
    for index, step, barrier in checked(segment.played()):
        waits |= barrier
        if index not in made or made[index][0] is not step:
            made[index] = step, pack(step, index)
        waits |= len(made[index][1]) > 1  # the relay may still be in use
        for position, packed in enumerate(made[index][1]):
            for groups, base, share in _parts(packed.groups, packed.work, pace):
                yield Launch(index, position, waits or position > 0, packed, groups, base, share)
                waits = False


def _parts(groups: Groups, work: int, pace: Pace) -> Iterator[tuple[Groups, Groups, int]]:
    """The size, base and work of each slice of a dispatch.

    Only the outermost axis can be cut, as `group_index()` uses the counts of the others. So a long grid of
    several rows is first laid out anew, in rows that are short enough.
    """
    total = math.prod(groups)
    if work <= pace.work or (work <= 2 * pace.work and total < 2 * pace.busy_groups):
        yield groups, (0, 0, 0), work
        return
    most = max(total * pace.work // work, pace.min_groups)
    if total == groups[0]:
        for first, count in _shares(total, most):
            yield (count, 1, 1), (first, 0, 0), work * count // total
        return
    rows_in_part = ceil_div(most, MAX_GROUPS)
    rows = min(ceil_div(total, most // rows_in_part), MAX_GROUPS)
    for first, count in _shares(rows, rows_in_part):
        yield (ceil_div(total, rows), count, 1), (0, first, 0), work * count // rows


def _shares(length: int, most: int) -> list[tuple[int, int]]:
    """The start and size of even shares."""
    count = ceil_div(length, most)
    ends = [length * share // count for share in range(count + 1)]
    return [(start, end - start) for start, end in pairwise(ends)]
