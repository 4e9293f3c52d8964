"""A whole run as placed segments, and its description as a public `Plan`."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType

from arenascope.cancellation import brief_collections, checked
from arenascope.ir.dtype import Array
from arenascope.ir.segment import LoopEnd, LoopStart, Segment, SlicesStart
from arenascope.ir.tensor import Kind, Shape, Storage
from arenascope.passes import Prepared
from arenascope.plan import (
    Generation,
    Layout,
    MissedFusion,
    Plan,
    PlanSlices,
    PlanStep,
    PlanTensor,
    PlanWeight,
    arena_capacity,
)
from arenascope.planning.allowance import Bound
from arenascope.planning.duration import estimated_seconds
from arenascope.planning.kept import Cache
from arenascope.planning.relocation import Move


@dataclass(frozen=True, eq=False)
class Schedule:
    prepared: Prepared
    input_shapes: dict[str, Shape]
    segments: tuple[Segment, ...]
    readbacks: tuple[Array, ...]  # what each segment but the last gave
    values_read: dict[str, Array]  # the graph inputs whose contents shaped it
    host_steps: tuple[str, ...]
    partial_from: str | None
    value_shapes: dict[str, Shape]  # of the nodes' results
    foreseen: bool = False  # it goes past a read-back that nothing ran, so it only serves as a plan
    bound: Bound | None = None  # the segments then show a run at the largest counts
    budget_bytes: int | None = None
    cache: Cache = field(default_factory=Cache)  # as the run leaves it
    state_shapes: Mapping[str, Shape] = field(default_factory=dict)  # of the states that it writes
    generation: Generation | None = None  # of which this run is the worst phase

    @property
    def working_bytes(self) -> int:
        """Of the arena beside the cache."""
        placed = max(segment.required_bytes for segment in self.segments)
        return max(placed, self.bound.required_bytes) if self.bound else placed

    @property
    def required_bytes(self) -> int:
        return arena_capacity(self.cache.required_bytes) + self.working_bytes

    @property
    def streamed_bytes(self) -> int:
        """Weights only leave the device in the course of a run, so the last segment streams the most."""
        return sum(weight.nbytes for weight in self.segments[-1].streamed)

    @property
    def constant_bytes(self) -> int:
        return self.prepared.constant_bytes - self.streamed_bytes

    @property
    def total_bytes(self) -> int:
        return self.constant_bytes + arena_capacity(self.required_bytes)

    @property
    def waiting_bytes(self) -> int:
        return arena_capacity(max(segment.waiting_bytes for segment in self.segments))

    @property
    def certain_segments(self) -> tuple[Segment, ...]:
        """Those that are the same for all data. A run is refused beforehand for them, never for a bound."""
        return self.segments[: self.bound.certain_segments] if self.bound else self.segments

    def without_bound(self) -> "Schedule":
        """Only what every run needs: partial, where this is a bound."""
        if self.bound is None:
            return self
        segments = self.certain_segments or self.segments[:1]
        return replace(self, segments=segments, partial_from=self.bound.first_count, bound=None)

    @property
    def largest_bytes(self) -> int:
        placed = [storage.nbytes for segment in self.segments for storage in checked(segment.offsets)]
        kept = [slot.nbytes for slot in self.cache.slots]
        return max([self.bound.largest_bytes if self.bound else 0, *placed, *kept])

    def to_plan(self, dimensions: Mapping[str, int]) -> Plan:
        outputs = zip(self.prepared.returned, self.segments[-1].results, strict=False)
        streamed = self.segments[-1].streamed
        weights = [
            PlanWeight(w.name, w.dtype.name, w.shape, w.nbytes, w in streamed) for w in self.prepared.weights
        ]
        return Plan(
            dimensions=dict(dimensions),
            input_shapes=dict(self.input_shapes),
            output_shapes={} if self.partial_from else {name: result.shape for name, result in outputs},
            value_shapes=MappingProxyType(ChainMap(self.value_shapes, self.input_shapes)),
            constant_bytes=self.constant_bytes,
            streamed_bytes=self.streamed_bytes,
            waiting_bytes=self.waiting_bytes,
            required_bytes=self.required_bytes,
            optimized=self.prepared.optimize,
            data_dependent=bool(self.readbacks or self.values_read or self.partial_from or self.foreseen),
            upper_bound=self.bound is not None,
            partial_from=self.partial_from,
            host_steps=self.host_steps,
            weights=tuple(weights),
            budget_bytes=self.budget_bytes,
            cache_bytes=self.cache.nbytes,
            cache_arena_bytes=arena_capacity(self.cache.required_bytes),
            generation=self.generation,
            _layout=partial(_layout, self.segments, self.cache),
            _duration=partial(estimated_seconds, self.segments),
        )


@dataclass(slots=True)
class _Stay:
    storage: Storage
    offset: int
    first: int
    last: int
    last_reader: int


@brief_collections
def _layout(segments: tuple[Segment, ...], cache: Cache) -> Layout:
    """The cache is shown at the start of the arena."""
    steps = [PlanStep("upload", ())]
    stays = [
        _Stay(storage, segments[0].offsets[storage], 0, 0, 0)
        for storage in checked(segments[0].feeds.values())
    ]
    current = {stay.storage: stay for stay in stays}
    for segment in segments:
        for move in (step for step in checked(segment.steps) if isinstance(step, Move)):
            current[move.reads[0].storage] = current.pop(move.out.storage)
        # Host values are copied in anew by each segment that needs them, perhaps to another place.
        current = {storage: current[storage] for storage in (*segment.feeds.values(), *segment.carried)}
        for stay in current.values():
            stay.last = max(stay.last, len(steps) - 1)
        for step in checked(segment.steps):
            at = len(steps)
            steps.append(PlanStep(step.primitive, step.nodes))
            read = [current[tensor.storage] for tensor in step.reads if tensor.storage in current]
            for stay in read:
                stay.last = stay.last_reader = at
            for storage in (tensor.storage for tensor in step.writes):
                if storage.kind is Kind.CACHE:
                    continue
                if storage not in current:
                    current[storage] = _Stay(storage, segment.offsets[storage], at, at, at)
                    stays.append(current[storage])
                    for stay in read:
                        if storage.nbytes and stay.storage.nbytes and stay.offset == current[storage].offset:
                            stay.last = at - 1
                current[storage].last = at
        end = len(steps) - (segment is not segments[-1])
        for result in checked(segment.results):
            if result.storage in current:
                current[result.storage].last = current[result.storage].last_reader = end
    steps.append(PlanStep("read back", ()))
    end, cache_bytes = len(steps) - 1, arena_capacity(cache.required_bytes)
    stays = [
        *[_Stay(slot.storage(), slot.offset - cache_bytes, 0, end, end) for slot in cache.slots],
        *[stay for stay in checked(stays) if not stay.storage.on_host],
    ]
    tensors = [
        PlanTensor(
            name=stay.storage.name,
            kind=stay.storage.kind.value,
            dtype=stay.storage.dtype.name,
            shape=stay.storage.shape,
            nbytes=stay.storage.nbytes,
            offset=cache_bytes + stay.offset,
            first_step=stay.first,
            last_step=stay.last,
            producer="earlier runs" if stay.storage.kind is Kind.CACHE else steps[stay.first].name,
            last_reader="later runs" if stay.storage.kind is Kind.CACHE else steps[stay.last_reader].name,
        )
        for stay in checked(stays)
    ]
    placed = {stay.storage: tensor for stay, tensor in zip(checked(stays), tensors, strict=True)}
    missed = [
        MissedFusion(
            miss.pattern, miss.node, miss.reason, tuple(placed[s] for s in miss.storages if s in placed)
        )
        for segment in segments
        for step in checked(segment.steps)
        if (miss := step.missed)
    ]
    return tuple(steps), tuple(tensors), tuple(missed), tuple(_slices(segments))


def _slices(segments: tuple[Segment, ...]) -> list[PlanSlices]:
    found, running = [], []
    for at, step in enumerate((step for segment in segments for step in checked(segment.steps)), 1):
        if isinstance(step, LoopStart):
            running.append((at, step))
        elif isinstance(step, LoopEnd):
            first, start = running.pop()
            if isinstance(start, SlicesStart):
                found.append(
                    PlanSlices(first, at, start.count, start.tensor, start.axis, start.size, start.extent)
                )
    return sorted(found, key=lambda each: each.first_step)
