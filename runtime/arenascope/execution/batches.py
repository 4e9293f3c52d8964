"""Divides a segment's dispatches among submits. It needs no device.

Short submits let a cancel through, and stay far below the two seconds after which a desktop resets its GPU.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import arenascope_shaders
from arenascope.cancellation import checked
from arenascope.ir.segment import Literal, Segment
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.units import KIB, ceil_div, round_up
from arenascope.vk.commands import Groups
from arenascope.vk.stream import TIMESTAMPS

PARAMS_BYTES = 256 * KIB
"""The parameter blocks of one submit."""

MAX_LAUNCHES = TIMESTAMPS // 2 - 1
"""Two submits are in flight, and a profile takes a timestamp after each launch."""

_WORK_PER_BYTE = 16  # a device multiplies about this much faster than it moves memory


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
    """A dispatch or a part of one; with no `dispatch`, the transfer of a `Literal` step."""

    step: int
    waits: bool  # for all launches before it
    dispatch: Dispatch | None = None
    groups: Groups = (0, 0, 0)
    base: Groups = (0, 0, 0)
    work: int = 0


@dataclass
class Batch:
    """The launches of one submit, and where each one's parameter block lies."""

    launches: list[Launch] = field(default_factory=list)
    params_offsets: list[int] = field(default_factory=list)
    params_bytes: int = 0
    work: int = 0


def batches(segment: Segment, device: Capabilities, pace: Pace, alignment: int) -> list[Batch]:
    """At least one, even with nothing to launch."""
    done = [Batch()]
    for launch in _launches(segment, device, pace):
        size = arenascope_shaders.load(launch.dispatch.shader).params_bytes if launch.dispatch else 0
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


def _launches(segment: Segment, device: Capabilities, pace: Pace) -> Iterator[Launch]:
    waits = False  # a step that launches nothing hands its barrier on
    made: dict[int, tuple[Step, list[Dispatch]]] = {}  # most steps are the same on each trip of a loop
    for index, step, barrier in checked(segment.played()):
        waits |= barrier
        if isinstance(step, Literal):
            yield Launch(index, waits)
            waits = False
            continue
        if index not in made or made[index][0] is not step:
            made[index] = step, [dispatch for dispatch in step.dispatches(device) if all(dispatch.groups)]
        dispatches = made[index][1]
        for position, dispatch in enumerate(dispatches):
            work = max(dispatch.work, _memory_work(step) // len(dispatches))
            for groups, base, share in _parts(dispatch.groups, work, pace):
                yield Launch(index, waits or position > 0, dispatch, groups, base, share)
                waits = False


def _memory_work(step: Step) -> int:
    return _WORK_PER_BYTE * sum(tensor.nbytes for tensor in step.writes)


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
