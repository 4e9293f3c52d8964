"""Steps that are planned for one trip and played for all: those of a long Scan, or of slices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from arenascope.ir.segment import LoopEnd, LoopStart
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Reinterpretation
from arenascope.planning.substitution import with_tensors


@dataclass(eq=False, kw_only=True)
class Carry(Reinterpretation):
    """Ends a trip. Its result lies in the bytes of `state`, where the next trip looks for it."""

    primitive = "carry"

    state: Storage


class Track(NamedTuple):
    """A tensor that is read or written in parts, and how far a trip's lies from the one shown to the body."""

    whole: Tensor
    shift: Callable[[int], int]


@dataclass(eq=False, kw_only=True)
class Repeat(Step):
    """One step to fusion and ordering. Its body sees each of the `tracks` through a stand-in storage."""

    primitive = "scan"

    trips: int
    body: Sequence[Step]
    tracks: Mapping[Storage, Track]

    def __post_init__(self) -> None:
        self._carries = [step for step in self.body if isinstance(step, Carry)]
        self._listed = listed(self.body)
        self._moving = [not self.tracks.keys().isdisjoint(_storages(step)) for step in self._listed]
        written = dict.fromkeys([tensor.storage for step in self._listed for tensor in step.writes])
        self._stacked = tuple([self.tracks[storage].whole for storage in written if storage in self.tracks])
        self._reads = tuple(
            [
                self.tracks[tensor.storage].whole if tensor.storage in self.tracks else tensor
                for step in self.body
                for tensor in step.reads
                if tensor.storage not in written
            ]
        )

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self._reads

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (*self._stacked, *[carry.out for carry in self._carries])

    def listed(self) -> Iterator[Step]:
        """The first trip, between two marks that keep alive what every trip needs."""
        states = {carry.state for carry in self._carries}
        lasting = (*[tensor for tensor in self.reads if tensor.storage not in states], *self.writes)
        yield self._start(self._stacked)
        yield from self.on_trip(0)
        yield LoopEnd(nodes=self.nodes, lasting=lasting, trips=self.trips, on_trip=self.on_trip)

    def on_trip(self, trip: int) -> list[Step]:
        steps = zip(self._listed, self._moving, strict=True)
        return [self._moved(step, trip) if moving else step for step, moving in steps]

    def _start(self, stacked: tuple[Tensor, ...]) -> LoopStart:
        return LoopStart(nodes=self.nodes, stacked=stacked)

    def _moved(self, step: Step, trip: int) -> Step:
        def shifted(x: Tensor) -> Tensor:
            track = self.tracks.get(x.storage)
            return (
                Tensor(track.whole.storage, x.shape, x.strides, x.offset + track.shift(trip)) if track else x
            )

        def inner_trip(inner: int) -> list[Step]:
            assert isinstance(step, LoopEnd)
            steps = step.on_trip(inner)
            return [s if self.tracks.keys().isdisjoint(_storages(s)) else self._moved(s, trip) for s in steps]

        moved = with_tensors(step, shifted)
        return replace(moved, on_trip=inner_trip) if isinstance(moved, LoopEnd) else moved


def listed(steps: Sequence[Step]) -> list[Step]:
    """With the first trip of each `Repeat` in its place."""
    return [each for step in steps for each in (step.listed() if isinstance(step, Repeat) else (step,))]


def _storages(step: Step) -> list[Storage]:
    return [tensor.storage for tensor in step.reads + step.writes]
