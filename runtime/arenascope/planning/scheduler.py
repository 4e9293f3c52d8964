"""Lowers a graph and places it, a segment at a time."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from arenascope.cancellation import checked
from arenascope.errors import ModelError
from arenascope.ir.dtype import Array
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Bounds, Kind, Shape, Storage, Tensor, TensorList
from arenascope.kernels.builder import Builder, NeedsDeviceError
from arenascope.passes import Prepared
from arenascope.planning.arrangement import arrange
from arenascope.planning.barriers import find_barriers
from arenascope.planning.lifetimes import Lifetime, find_lifetimes, spent_at_peak
from arenascope.planning.lowering import Lowering
from arenascope.planning.placement import Interval, place
from arenascope.planning.relocation import with_moves
from arenascope.planning.run import Run
from arenascope.planning.schedule import Schedule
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
    begin = partial(_Scheduler, prepared, run.shapes, run.values, target.block_bytes, execute)
    try:
        with np.errstate(all="ignore"):
            scheduler = begin()
            viewing = scheduler.run(run.bounds, copy_parts=False)
            # After a read-back it is too late for another try.
            if not scheduler.views_hold_spent_bytes or len(viewing.segments) > 1 or viewing.partial_from:
                return viewing
            copying = begin().run({}, copy_parts=True)
            return min(viewing, copying, key=lambda each: each.segments[0].required_bytes)
    except _ExecutionError as carrier:
        error = carrier.args[0]
    raise error


class _Scheduler:
    def __init__(
        self,
        prepared: Prepared,
        input_shapes: Mapping[str, Shape],
        values: Mapping[str, Array],
        block_bytes: int | None,
        execute: Execute | None,
    ) -> None:
        self._prepared = prepared
        self._values = values
        self._block_bytes = block_bytes
        self._execute = execute
        self._b = Builder(self._read_back)
        self._feeds: dict[str, Storage] = {}
        for value in checked(prepared.graph.inputs):
            if value.dtype is None:
                raise ModelError(f"The input '{value.name}' has no element type. Export the model again.")
            self._feeds[value.name] = Storage(
                value.name, value.dtype, tuple(input_shapes[value.name]), Kind.INPUT
            )
        self._segments: list[Segment] = []
        self._carried: dict[Storage, int] = {}
        self._required_bytes = 0
        self._readbacks: list[Array] = []
        self._seen: dict[Storage, Array] = {}  # whole storages that have been read back
        self._values_read: dict[str, Array] = {}
        self.views_hold_spent_bytes = False

    def run(self, bounds: Mapping[str, Bounds], *, copy_parts: bool) -> Schedule:
        b, partial_from = self._b, None
        for name, feed in checked(self._feeds.items()):
            b.note_bounds(Tensor(feed, feed.shape), bounds.get(name))
        lowering = Lowering(self._prepared, b, copy_parts=copy_parts)
        try:
            outputs = lowering.run([Tensor(feed, feed.shape) for feed in self._feeds.values()])
        except NeedsDeviceError:
            partial_from = b.nodes[0]
        else:
            named = zip(self._prepared.graph.outputs, outputs, strict=True)
            self._close([self._as_output(value.name, tensor) for value, tensor in checked(named)], set())
        del self._b  # it refers back here, and a search must not wait for the collector to free its plans
        return Schedule(
            self._prepared,
            {name: feed.shape for name, feed in self._feeds.items()},
            tuple(self._segments),
            tuple(self._readbacks),
            self._values_read,
            tuple(b.host_steps),
            partial_from,
            lowering.shapes,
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

    def _read_back(self, tensor: Tensor) -> Array:
        storage = tensor.storage
        if storage.kind is Kind.INPUT and storage.name in self._values:
            if storage.name not in self._values_read:
                self._values_read[storage.name] = np.array(self._values[storage.name], order="C")
            return tensor.over(self._values_read[storage.name].reshape(-1))
        if storage in self._seen:
            return tensor.over(self._seen[storage])
        segment = self._close([self._b.contiguous(tensor)], self._b.needed())
        if self._execute is None:
            raise NeedsDeviceError
        try:
            value = np.array(self._execute(segment), order="C").reshape(tensor.shape)
        except Exception as error:
            raise _ExecutionError(error) from None
        self._readbacks.append(value)
        if tensor.is_whole:
            self._seen[storage] = value.reshape(-1)
        return value

    def _close(self, results: list[Tensor], needed: set[Storage]) -> Segment:
        """Turn the steps collected so far into a segment that leaves `results` and `needed` intact."""
        steps, self._b.steps = self._b.steps, []
        kept = {
            storage for storage in needed | {result.storage for result in results} if storage.data is None
        }
        feeds = {} if self._segments else self._feeds
        steps, lifetimes, floor = arrange(
            steps, [*feeds.values(), *self._carried], kept, optimize=self._prepared.optimize
        )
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
        for tensor in chain(results, (tensor for step in checked(steps) for tensor in step.reads)):
            if not tensor.size and tensor.storage.weight is None:
                offsets.setdefault(tensor.storage, 0)
        segment = Segment(
            steps=tuple(steps),
            barriers=find_barriers(steps, offsets),
            offsets=offsets,
            feeds=feeds,
            carried=tuple(self._carried),
            results=tuple(results),
            required_bytes=required_bytes,
        )
        if os.environ.get("ARENASCOPE_VALIDATION") == "1":
            verify(segment, self._block_bytes)
        self._segments.append(segment)
        self._carried = {s: offsets[s] for x in checked(lifetimes) for s in x.storages[-1:] if s in kept}
        return segment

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
