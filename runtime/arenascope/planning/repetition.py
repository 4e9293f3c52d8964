"""The steps of a Scan that is planned for one trip and played for all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

from arenascope.ir.segment import LoopEnd, LoopStart
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Reinterpretation


@dataclass(eq=False, kw_only=True)
class Carry(Reinterpretation):
    """Ends a trip. Its result lies in the bytes of `state`, where the next trip looks for it."""

    primitive = "carry"

    state: Storage


class Track(NamedTuple):
    """A scanned or stacked tensor, with the trips on its first axis, and the trip that the body was shown."""

    rows: Tensor
    shown: int


@dataclass(eq=False, kw_only=True)
class Repeat(Step):
    """One step to fusion and ordering. Its body sees each of the `tracks` through a stand-in storage."""

    primitive = "scan"

    trips: int
    body: Sequence[Step]
    tracks: Mapping[Storage, Track]

    def __post_init__(self) -> None:
        self._carries = [step for step in self.body if isinstance(step, Carry)]
        self._moving = [not self.tracks.keys().isdisjoint(_storages(step)) for step in self.body]
        written = dict.fromkeys([tensor.storage for step in self.body for tensor in step.writes])
        self._stacked = tuple([self.tracks[storage].rows for storage in written if storage in self.tracks])
        self._reads = tuple(
            [
                self.tracks[tensor.storage].rows if tensor.storage in self.tracks else tensor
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
        yield LoopStart(nodes=self.nodes, stacked=self._stacked)
        yield from self.on_trip(0)
        yield LoopEnd(nodes=self.nodes, lasting=lasting, trips=self.trips, on_trip=self.on_trip)

    def on_trip(self, trip: int) -> list[Step]:
        done: dict[int, Any] = {}  # by identity, so that what was shared stays shared

        def moved(part: Any) -> Any:
            if id(part) not in done:
                done[id(part)] = rebuilt(part)
            return done[id(part)]

        def rebuilt(part: Any) -> Any:
            if isinstance(part, Tensor) and part.storage in self.tracks:
                rows, shown = self.tracks[part.storage]
                offset = part.offset + (trip - shown) * rows.strides[0]
                return Tensor(rows.storage, part.shape, part.strides, offset)
            if isinstance(part, tuple | list):
                return getattr(part, "_make", type(part))(map(moved, part))
            if is_dataclass(part) and not isinstance(part, type):
                old = {field.name: getattr(part, field.name) for field in fields(part)}
                new = {name: moved(value) for name, value in old.items() if moved(value) is not value}
                return replace(part, **new) if new else part
            return part

        return [moved(step) if moving else step for step, moving in zip(self.body, self._moving, strict=True)]


def _storages(step: Step) -> list[Storage]:
    return [tensor.storage for tensor in step.reads + step.writes]
