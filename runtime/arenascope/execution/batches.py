"""Divides a segment's dispatches among submits.

Short submits let a cancel through, and stay far below the two seconds after which a desktop resets its GPU.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.execution.packing import Packed
from arenascope.ir.segment import Segment
from arenascope.ir.step import Step
from arenascope.units import KIB, ceil_div, round_up
from arenascope.vk.commands import Groups
from arenascope.vk.stream import TIMESTAMPS

PARAMS_BYTES = 256 * KIB
"""The parameter blocks of one submit."""

MAX_LAUNCHES = TIMESTAMPS // 2 - 1
"""Two submits are in flight, and a profile takes a timestamp after each launch."""

Pack = Callable[[Step, int], Sequence[Packed]]


class Pace(NamedTuple):
    """The work of one submit, and the fewest workgroups that keep the device busy."""

    work: int
    min_groups: int


def pace_of(adapter_kind: str) -> Pace:
    """A tenth of a second or so on a slow adapter of that kind."""
    if adapter_kind == "software":
        return Pace(200_000_000, 16)
    return Pace(100_000_000_000, 4096) if adapter_kind == "discrete" else Pace(10_000_000_000, 512)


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
        for position, packed in enumerate(made[index][1]):
            for groups, base, share in _parts(packed.groups, packed.work, pace):
                yield Launch(index, position, waits or position > 0, packed, groups, base, share)
                waits = False


def _parts(groups: Groups, work: int, pace: Pace) -> Iterator[tuple[Groups, Groups, int]]:
    """Slices of a long dispatch along its outermost axis, whose count `group_index()` does not use."""
    if work <= pace.work:
        yield groups, (0, 0, 0), work
        return
    axis = 2 if groups[2] > 1 else 1 if groups[1] > 1 else 0
    length = groups[axis]
    count = max(1, min(ceil_div(work, pace.work), length, math.prod(groups) // pace.min_groups))
    for part in range(count):
        sizes, base = list(groups), [0, 0, 0]
        base[axis] = length * part // count
        sizes[axis] = length * (part + 1) // count - base[axis]
        yield (sizes[0], sizes[1], sizes[2]), (base[0], base[1], base[2]), work // count
