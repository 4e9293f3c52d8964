"""Lowers a graph and places it, a segment at a time."""

import os
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from arenascope.cancellation import checked
from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import Array
from arenascope.ir.segment import HOST_BASE, Segment
from arenascope.ir.tensor import Bounds, Kind, Storage, Tensor, TensorList
from arenascope.kernels.builder import Builder, NeedsDeviceError
from arenascope.ops.growth import UnboundedError, require
from arenascope.passes import Prepared
from arenascope.plan import arena_capacity
from arenascope.planning.allowance import Allowance
from arenascope.planning.arrangement import Arrangement, arrange, in_order
from arenascope.planning.barriers import find_barriers
from arenascope.planning.ceiling import Ceiling
from arenascope.planning.foresight import Foresight
from arenascope.planning.lifetimes import Lifetime, find_lifetimes, spent_at_peak
from arenascope.planning.lowering import Lowering
from arenascope.planning.placement import Interval, place
from arenascope.planning.relocation import with_moves
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
from arenascope.planning.streaming import Streaming
from arenascope.planning.target import Target
from arenascope.planning.verifier import verify

Execute = Callable[[Segment], Array]

# Gaps up to this size are not worth the copies that would close them.
_TOLERATED_WASTE = 1.02
_TOLERATED_BYTES = 4096


class _ExecutionError(Exception):
    """Carries an error of `execute` past the operator that asked for the value, which is not to blame."""


def schedule(prepared: Prepared, run: Run, target: Target, execute: Execute | None) -> Schedule:
    """The same shapes, values and read-backs always give the same segments. See `Planner.plan`."""
    begin = partial(_Scheduler, prepared, run, target, execute)
    try:
        with np.errstate(all="ignore"):
            scheduler = begin(bounding=execute is None)
            try:
                viewing = scheduler.run(run.bounds, copy_parts=False)
            except (UnboundedError, InputError, ModelError):
                # What fails at the largest counts may still run at others.
                if not scheduler.has_supposed:
                    raise
                return begin().run(run.bounds, copy_parts=False)
            # After a read-back it is too late for another try.
            one_piece = len(viewing.segments) == 1 and not (viewing.partial_from or viewing.bound)
            if not (scheduler.views_hold_spent_bytes and one_piece):
                return viewing
            copying = begin().run({}, copy_parts=True)
            return min(
                viewing, copying, key=lambda each: (each.streamed_bytes, each.segments[0].required_bytes)
            )
    except _ExecutionError as carrier:
        error = carrier.args[0]
    raise error


class _Scheduler:
    def __init__(
        self,
        prepared: Prepared,
        run: Run,
        target: Target,
        execute: Execute | None,
        *,
        bounding: bool = False,
    ) -> None:
        self._prepared = prepared
        self._values, self._chosen = run.values, run.chosen
        self._block_bytes, self._budget_bytes = target.block_bytes, target.budget_bytes
        self._streamed = target.streamed
        self._execute = execute
        self._b = Builder(self._read_back)
        self._feeds: dict[str, Storage] = {}
        for value in checked(prepared.graph.inputs):
            if value.dtype is None:
                raise ModelError(f"The input '{value.name}' has no element type. Export the model again.")
            self._feeds[value.name] = Storage(
                value.name, value.dtype, tuple(run.shapes[value.name]), Kind.INPUT
            )
            self._feeds[value.name].on_host = value.name in prepared.on_host
        self._segments: list[Segment] = []
        self._carried: dict[Storage, int] = {}
        self._required_bytes = 0
        self._readbacks: list[Array] = []
        self._seen: dict[Storage, Array | None] = {}  # whole storages that a session has read back
        self._values_read: dict[str, Array] = {}
        self.views_hold_spent_bytes = False
        self._foresight = Foresight(run.chosen, self._read_input)
        self._foreseen = False
        self._ceiling = Ceiling(self._b, prepared, self._chosen_value) if bounding else None
        self._b.read_sizing = self._read_sizing if bounding else None

    @property
    def has_supposed(self) -> bool:
        """Whether it has taken a count at its largest."""
        return self._ceiling is not None and self._ceiling.allowance is not None

    def run(self, bounds: Mapping[str, Bounds], *, copy_parts: bool) -> Schedule:
        b, partial_from, bound = self._b, None, None
        for name, feed in checked(self._feeds.items()):
            b.note_bounds(Tensor(feed, feed.shape), bounds.get(name))
        lowering = Lowering(self._prepared, b, copy_parts=copy_parts, ceiling=self._ceiling)
        try:
            outputs = lowering.run([Tensor(feed, feed.shape) for feed in self._feeds.values()])
        except NeedsDeviceError:
            require(not self.has_supposed)
            partial_from = b.nodes[0]
        else:
            named = zip(self._prepared.graph.outputs, outputs, strict=True)
            self._close([self._as_output(value.name, tensor) for value, tensor in checked(named)], set())
            if self._ceiling and (allowance := self._ceiling.allowance):
                require(self._values_read.keys() <= self._chosen)  # other values could take another way
                allowance.add(x.nbytes for x in outputs if x.storage.weight is not None)
                bound = allowance.bound(self._block_bytes)
        # They refer back here, and a search must not wait for the collector to free its plans.
        del self._b, self._foresight, self._ceiling
        return Schedule(
            self._prepared,
            {name: feed.shape for name, feed in self._feeds.items()},
            tuple(self._segments),
            tuple(self._readbacks),
            self._values_read,
            tuple(b.host_steps),
            partial_from,
            lowering.shapes,
            self._foreseen or bound is not None,
            bound,
            self._budget_bytes,
        )

    def _as_output(self, name: str, tensor: Tensor) -> Tensor:
        if isinstance(tensor, TensorList):
            raise ModelError(
                f"The output '{name}' is a sequence. Export the model with tensors as its outputs."
            )
        self._b.begin((name,), name)
        among_weights = tensor.storage.weight is not None and not tensor.known
        tensor = self._b.copy(tensor) if among_weights else self._b.contiguous(tensor)
        if not tensor.known and tensor.storage.kind is not Kind.INPUT:
            tensor.storage.kind, tensor.storage.name = Kind.OUTPUT, name
        return tensor

    def _read_input(self, name: str) -> Array:
        if name not in self._values_read:
            self._values_read[name] = np.array(self._values[name], order="C")
        return self._values_read[name]

    def _input_value(self, tensor: Tensor, names: Container[str]) -> Array | None:
        at_hand = tensor.storage.kind is Kind.INPUT and tensor.storage.name in names
        return tensor.over(self._read_input(tensor.storage.name).reshape(-1)) if at_hand else None

    def _chosen_value(self, tensor: Tensor) -> Array | None:
        return self._input_value(tensor, self._chosen)

    def _read_back(self, tensor: Tensor) -> Array:
        value = self._input_value(tensor, self._values)
        if value is None and (value := self._after_segment(tensor)) is None:
            raise NeedsDeviceError
        return value

    def _read_sizing(self, tensors: Sequence[Tensor]) -> list[Array | None]:
        """In the segments of a session. A count from generated inputs would say nothing of other data."""
        assert self._ceiling is not None
        values = [
            self._b.value(x)
            if self._b.is_free(x)
            else self._chosen_value(x)
            if x.storage.kind is Kind.INPUT
            else self._after_segment(x)
            for x in tensors
        ]
        if any(value is None for value in values):
            if not self.has_supposed:
                feeds = () if self._segments else self._feeds.values()
                self._ceiling.allowance = Allowance(self._segments, self._carried, feeds, self._b)
            self._ceiling.note_count()
        return values

    def _after_segment(self, tensor: Tensor) -> Array | None:
        """Without a session there is a value only if it follows from the caller's inputs."""
        storage = tensor.storage
        if storage in self._seen:
            return None if (flat := self._seen[storage]) is None else tensor.over(flat)
        result = self._b.contiguous(tensor)
        steps, segment = self._b.steps, self._close([result], self._b.needed())
        if self._execute is None:
            value = None if self.has_supposed else self._foresight.value(result, steps)
            self._foreseen |= value is not None
        else:
            try:
                value = np.array(self._execute(segment), order="C").reshape(tensor.shape)
            except Exception as error:
                raise _ExecutionError(error) from None
            self._readbacks.append(value)
        if tensor.is_whole:
            self._seen[storage] = None if value is None else value.reshape(-1)
        return value

    def _close(self, results: list[Tensor], needed: set[Storage]) -> Segment:
        """Turn the steps collected so far into a segment that leaves `results` and `needed` intact."""
        steps, self._b.steps = self._b.steps, []
        kept = {
            storage for storage in needed | {result.storage for result in results} if storage.data is None
        }
        feeds = {} if self._segments else self._feeds
        present = [*feeds.values(), *self._carried]
        arranged = arrange(steps, present, kept, optimize=self._prepared.optimize)
        if self._budget_bytes is not None:
            arranged = self._with_streaming(arranged, present, kept, self._budget_bytes)
        _, steps, lifetimes, floor = arranged
        if self._prepared.optimize and not self._segments:
            self.views_hold_spent_bytes = spent_at_peak(steps, lifetimes, kept) > floor * (
                _TOLERATED_WASTE - 1
            )
        offsets, required_bytes = self._place(lifetimes, self._carried, floor)
        wasteful = required_bytes > max(floor * _TOLERATED_WASTE + _TOLERATED_BYTES, self._required_bytes)
        if wasteful and self._carried and self._prepared.optimize:
            moving, pinned = with_moves(steps, lifetimes, self._carried)
            moved = find_lifetimes(moving, pinned, kept, in_place=True)
            if (placed := self._place(moved, pinned, floor))[1] < required_bytes:
                steps, lifetimes, self._carried, (offsets, required_bytes) = moving, moved, pinned, placed
        self._required_bytes = max(self._required_bytes, required_bytes)
        host_offsets, host_bytes = self._place_on_host(lifetimes)
        offsets |= host_offsets
        for tensor in chain(results, (tensor for step in checked(steps) for tensor in step.reads)):
            if not tensor.size and tensor.storage.weight is None:
                offsets.setdefault(tensor.storage, HOST_BASE * tensor.storage.on_host)
        segment = Segment(
            steps=tuple(steps),
            barriers=find_barriers(steps, offsets),
            offsets=offsets,
            feeds=feeds,
            carried=tuple(self._carried),
            results=tuple(results),
            required_bytes=required_bytes,
            waiting_bytes=host_bytes,
            streamed=self._streamed,
        )
        if os.environ.get("ARENASCOPE_VALIDATION") == "1":
            verify(segment, self._block_bytes)
        self._segments.append(segment)
        self._carried = {s: offsets[s] for x in checked(lifetimes) for s in x.storages[-1:] if s in kept}
        return segment

    def _with_streaming(
        self, plain: Arrangement, present: list[Storage], kept: set[Storage], budget_bytes: int
    ) -> Arrangement:
        def arena_bytes(arranged: Arrangement) -> int:
            placed = self._place(arranged.lifetimes, self._carried, arranged.peak)[1]
            return arena_capacity(max(placed, self._required_bytes))

        ordered = partial(in_order, present=present, kept=kept, in_place=self._prepared.optimize)
        streaming = Streaming(self._prepared.weights, self._streamed, budget_bytes, ordered, arena_bytes)
        arranged, self._streamed = streaming.within_budget(plain)
        return arranged

    def _place_on_host(self, lifetimes: Sequence[Lifetime]) -> tuple[dict[Storage, int], int]:
        waiting = [x for x in checked(lifetimes) if x.storages[0].on_host]
        if not waiting:
            return {}, 0
        pinned = {storage: at - HOST_BASE for storage, at in self._carried.items() if storage.on_host}
        intervals = [
            Interval(x.storages[0].nbytes, x.first, x.last, pinned.get(x.storages[0]), x.idle)
            for x in waiting
        ]
        starts, top = place(intervals, self._block_bytes)
        return {s: HOST_BASE + at for x, at in zip(waiting, starts, strict=True) for s in x.storages}, top

    def _place(
        self, lifetimes: Sequence[Lifetime], pinned: Mapping[Storage, int], floor: int
    ) -> tuple[dict[Storage, int], int]:
        intervals = [
            Interval(x.nbytes, x.first, x.last, pinned.get(x.storages[0]), x.idle) for x in checked(lifetimes)
        ]
        starts, required_bytes = place(intervals, self._block_bytes, floor)
        return {
            s: at for x, at in zip(checked(lifetimes), starts, strict=True) for s in x.storages
        }, required_bytes
