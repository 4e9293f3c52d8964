"""A placed plan, as the session runs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.ir.weight import Weight

HOST_BASE = 1 << 512
"""The offset at which the host's arena starts. No shape makes the device's reach it."""

CACHE_BASE = 1 << 511
"""Likewise for the cache."""

StepsAt = Callable[..., tuple[Sequence[Step], dict[Storage, int]] | None]


class Derivation(NamedTuple):
    """`steps_at(*numbers)` gives a segment's steps and offsets again, or None. It can be traced."""

    steps_at: StepsAt
    numbers: tuple[int, ...]


@dataclass(eq=False, kw_only=True)
class Literal(Step):
    """Copies a storage's host `data` into the arena. The session records it as a transfer."""

    primitive = "literal"

    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)


@dataclass(eq=False, kw_only=True)
class LoopStart(Step):
    """The steps from here to its `LoopEnd` are the first of its trips. It claims what they fill."""

    primitive = "scan"

    stacked: tuple[Tensor, ...]

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return ()

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return self.stacked

    def dispatches(self, device: Capabilities) -> Iterable[Dispatch]:
        return ()


@dataclass(eq=False, kw_only=True)
class SlicesStart(LoopStart):
    """Each of `count` trips takes `size` of the `extent` positions along `axis` of the result `tensor`."""

    primitive = "slices"

    count: int
    tensor: str
    axis: int
    size: int
    extent: int


@dataclass(eq=False, kw_only=True)
class LoopEnd(Step):
    """The steps of each trip differ only in where their views start. `lasting` is needed by the next."""

    primitive = "next trip"

    lasting: tuple[Tensor, ...]
    trips: int
    on_trip: Callable[[int], Sequence[Step]]

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self.lasting

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Segment:
    """Steps that run without the host. A plan has one, and one more for each read-back of a device result.

    Offsets are into one linear arena. Where that is split into blocks, no storage crosses a multiple of the
    block size. Storages of no bytes have an offset too, and no step writes only such storages.
    """

    steps: tuple[Step, ...]
    barriers: tuple[bool, ...]  # for each step, whether it must wait for those before it
    offsets: dict[Storage, int]  # of every storage here that is no weight
    feeds: dict[str, Storage]  # graph inputs to upload first; only the first segment has any
    carried: tuple[Storage, ...]  # written by earlier segments and still needed: growth must keep them
    results: tuple[Tensor, ...]  # to hand to the host afterwards: `known`, or contiguous in the arena
    required_bytes: int
    waiting_bytes: int = 0  # of the host's arena
    streamed: frozenset[Weight] = frozenset()  # the weights that are on the host while it runs
    cached: tuple[Storage, ...] = ()  # they hold state before it and after it
    derivation: Derivation | None = None

    def played(self) -> Iterator[tuple[int, Step, bool]]:
        """Each step as it runs, on every trip: its position in `steps`, and whether it must wait."""
        return self._played(self.steps, 0, waits=False)

    def _played(self, steps: Sequence[Step], first: int, *, waits: bool) -> Iterator[tuple[int, Step, bool]]:
        for index, step in enumerate(steps, first):
            if not isinstance(step, LoopEnd):
                yield index, step, self.barriers[index] or (waits and index == first)
                continue
            for trip in range(1, step.trips):
                body = step.on_trip(trip)
                yield from self._played(body, index - len(body), waits=True)
