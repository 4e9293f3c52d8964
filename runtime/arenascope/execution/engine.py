"""All that a session holds on its device, and the running of one segment there."""

import struct
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.errors import InputError
from arenascope.execution.arena import Arena, CacheArena, SharedArena
from arenascope.execution.packing import Offsets, step_name
from arenascope.execution.recording import FAULT_BYTES, STAGED_AT, RecordedSegment, Recorder, Submit
from arenascope.execution.transfers import Span, Transfers, slot_loads
from arenascope.execution.weights import Progress, WeightStore
from arenascope.ir.dtype import Array, device_bytes, host_array
from arenascope.ir.segment import CACHE_BASE, HOST_BASE, Segment
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.ir.weight import Weight
from arenascope.plan import arena_capacity
from arenascope.planning.kept import Cache
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer, Ledger, Purpose
from arenascope.vk.stream import Stream

_MAX_RECORDINGS = 256
_MAX_CHANGING = 6


@dataclass
class RunState:
    """One run's options, and its times so far. `step_ms` is kept only for a profile."""

    profile: bool = False
    gpu_ms: float = 0.0
    plan_ms: float = 0.0
    step_ms: list[float] = field(default_factory=list)


class Engine:
    """`cleanup` releases it. The device is idle between calls, provided that `recover` follows a failure."""

    def __init__(self, device: Device, ledger: Ledger, arena: SharedArena, cleanup: ExitStack) -> None:
        block_bytes = device.physical.adapter.max_allocation_bytes
        self._ledger = ledger
        self._recordings: OrderedDict[tuple[Segment, bool], RecordedSegment] = OrderedDict()
        self._changing: list[tuple[Segment, RecordedSegment]] = []  # the latest first
        cleanup.callback(self._recordings.clear)
        cleanup.callback(self._changing.clear)
        arena.join(cleanup)
        cleanup.callback(ledger.close)
        self._stream = Stream(device, cleanup)
        self._transfers = Transfers(ledger, self._stream, cleanup)
        self.weights = WeightStore(ledger, self._transfers, block_bytes)
        self.arena = arena
        self.host_arena = Arena(ledger, block_bytes, Purpose.WAITING)
        self.cache = CacheArena(ledger, block_bytes)
        self._locate = partial(_locate, self.weights, arena, self.host_arena, self.cache)
        self._recorder = Recorder(device, ledger, self._stream, self._transfers, self._locate)
        self._epochs = arena.epoch, self.cache.epoch

    @property
    def held_bytes(self) -> int:
        return self._ledger.device_bytes

    def load(self, weights: Sequence[Weight], progress: Progress | None, *, on_host: bool = False) -> None:
        """In place of any others."""
        self._forget_all()
        self.weights.unload()
        self.weights.load(weights, progress, on_host=on_host)
        self._stream.wait()

    def recover(self) -> None:
        self._stream.drain()

    def trim(self) -> None:
        """The cache stays."""
        self._forget_all()
        self.arena.free()
        self.host_arena.free()

    def move_weights(self, segment: Segment) -> None:
        """Weights come back only before a run's first segment, when the arena can make way for them."""
        if segment.carried:
            self._forget_all()
        else:
            self.trim()
        self.weights.stream(segment.streamed)

    def begin_conversation(self, layout: Cache, states: Mapping[str, Array]) -> None:
        self.cache.lay_out(layout)
        self.cache.is_intact = False
        for slot in layout.slots:
            if not (state := states[slot.name]).size:
                continue
            room = [(0, size - given) for size, given in zip(slot.shape, state.shape, strict=True)]
            padded = device_bytes(np.pad(state, room) if room else state, slot.dtype)
            span = Span(padded, slot.nbytes, *self.cache.locate(slot.offset))
            self._transfers.upload(slot_loads([span]), lambda array: array)
        self._stream.wait()

    def set_aside(self, layout: Cache, largest: Segment, room: int) -> None:
        """All that a generation needs. What is too much is freed first."""
        if arena_capacity(layout.required_bytes) != self.cache.capacity:
            self.cache.free()
        if largest.streamed != self.weights.streamed:
            self.move_weights(largest)
        needed = self.held_bytes + arena_capacity(layout.required_bytes) - self.cache.capacity
        if largest.required_bytes > self.arena.capacity or needed > room:
            self.grow(largest)
        self.cache.lay_out(layout)

    def at_size(self, segment: Segment, size: int) -> RecordedSegment:
        """For the next `run` of a segment that is derived from one size. It may be called during another.

        Commands that were recorded for another size mostly serve, with other parameters.
        """
        assert segment.derivation is not None
        self._forget_stale()
        packing = self._recorder.packer.derived(segment.derivation._replace(numbers=(size,)))
        for at, (recorded, recording) in enumerate(self._changing):
            if recorded is segment and recording.staged and recording.staged.take(packing):
                self._changing.insert(0, self._changing.pop(at))
                return recording
        if len(self._changing) >= _MAX_CHANGING:
            self._recorder.discard(self._changing.pop()[1])
        self._changing.insert(0, (segment, self._recorder.record(segment, False, packing)))
        return self._changing[0][1]

    def forget(self, segments: Sequence[Segment]) -> None:
        for segment in segments:
            for profile in (False, True):
                if recording := self._recordings.pop((segment, profile), None):
                    self._recorder.discard(recording)

    def grow(self, segment: Segment, at_least: int = 0) -> None:
        """What earlier segments of the run left in the arena waits on the host meanwhile."""
        carried = [storage for storage in segment.carried if storage.nbytes]
        saved = [np.empty(storage.nbytes, np.uint8) for storage in carried]

        def spans() -> list[Span[int]]:
            return [Span(i, s.nbytes, *self._locate(segment.offsets, s)) for i, s in enumerate(carried)]

        self._transfers.download(list(slot_loads(spans())), saved)
        required_bytes = max(segment.required_bytes, at_least)
        host_bytes = max(segment.waiting_bytes, self.host_arena.capacity)
        self.trim()
        self.arena.replace(required_bytes)
        self.host_arena.replace(host_bytes)
        self._transfers.upload(slot_loads(spans()), saved.__getitem__)
        self._stream.wait()

    def run(
        self,
        segment: Segment,
        feeds: Mapping[str, Array],
        state: RunState,
        recording: RecordedSegment | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Array]:
        """The segment's results, as new arrays. The arena must be large enough.

        The `recording` is one from `at_size`. `meanwhile` is called while the device works.
        """
        self._forget_stale()
        transfers, stream = self._transfers, self._stream
        if recording is None:
            recording = self._recordings.get((segment, state.profile)) or self._record(segment, state)
            self._recordings.move_to_end((segment, state.profile))
        elif recording.staged and (blocks := recording.staged.blocks):
            transfers.staging.write(STAGED_AT, np.frombuffer(blocks, np.uint8), 0, len(blocks))

        inputs = {name: _device_layout(feeds[name], storage) for name, storage in segment.feeds.items()}
        if recording.feeds.loads:
            transfers.upload(recording.feeds.loads, inputs.__getitem__)
        transfers.copy_shares(Buffer.write, recording.feeds, inputs.__getitem__)

        first_step = len(state.step_ms)
        if state.profile:
            state.step_ms += [0.0] * len(segment.steps)
        # With two submits in flight the device never waits for the host, and a cancel never waits long.
        in_flight: list[tuple[int, Submit]] = []
        results = [_new_result(tensor) for tensor in segment.results]
        for submit in recording.submits:
            if len(in_flight) == 2:
                self._finish(*in_flight.pop(0), first_step, state)
            check_cancelled()
            in_flight.append((stream.submit(submit.commands), submit))

        arrivals = [in_flight[-1][0], *map(stream.submit, recording.deliveries)]
        if recording.deliveries:
            keys = {piece.key for share in recording.results.shares for piece in share.pieces}
            wait(transfers.touch([results[key] for key in keys]))
        if meanwhile:
            meanwhile()
        if recording.results.loads:
            transfers.download(recording.results.loads, results)
        for number, submit in in_flight:
            self._finish(number, submit, first_step, state)
        transfers.copy_shares(Buffer.read, recording.results, results.__getitem__, arrivals)
        if recording.reports_faults:
            self._raise_fault(segment)
        return [
            array if tensor.dtype.bits >= 8 or tensor.known else host_array(array, tensor.dtype, tensor.shape)
            for tensor, array in zip(segment.results, results, strict=True)
        ]

    def _forget_all(self) -> None:
        while self._recordings:
            self._recorder.discard(self._recordings.popitem()[1])
        while self._changing:
            self._recorder.discard(self._changing.pop()[1])
        self._recorder.packer.forget()

    def _forget_stale(self) -> None:
        """Another session may have replaced the arena."""
        if self._epochs != (epochs := (self.arena.epoch, self.cache.epoch)):
            self._forget_all()
            self._epochs = epochs

    def _record(self, segment: Segment, state: RunState) -> RecordedSegment:
        started = time.perf_counter()
        if len(self._recordings) >= _MAX_RECORDINGS:
            self._recorder.discard(self._recordings.popitem(last=False)[1])
        recording = self._recorder.record(segment, state.profile)
        self._recordings[segment, state.profile] = recording
        state.plan_ms += (time.perf_counter() - started) * 1000
        return recording

    def _finish(self, number: int, submit: Submit, first_step: int, state: RunState) -> None:
        self._stream.wait(number)
        if not submit.timed_steps:
            return
        intervals = self._stream.intervals_ms(submit.first_timestamp, len(submit.timed_steps) + 1)
        state.gpu_ms += sum(intervals)
        if state.profile:
            for step, ms in zip(submit.timed_steps, intervals, strict=True):
                state.step_ms[first_step + step] += ms

    def _raise_fault(self, segment: Segment) -> None:
        report = np.empty(FAULT_BYTES, np.uint8)
        self._transfers.staging.read(self._transfers.report_offset, report, 0, FAULT_BYTES)
        step_plus_one, value = struct.unpack("<I4xq", report.data)
        if step_plus_one:
            step = segment.steps[step_plus_one - 1]
            raise InputError(
                f"{step_name(step)}: {step.describe_fault(value)}. Check the values of the inputs."
            )


def _locate(
    weights: WeightStore, arena: Arena, host_arena: Arena, cache: Arena, offsets: Offsets, storage: Storage
) -> tuple[Buffer, int]:
    if storage.weight is not None and storage not in offsets:
        return weights.places[storage.weight]
    if storage.on_host:
        return host_arena.locate(offsets[storage] - HOST_BASE)
    if storage.kind is Kind.CACHE:
        return cache.locate(offsets[storage] - CACHE_BASE)
    return arena.locate(offsets[storage])


def _device_layout(array: Array, storage: Storage) -> Array:
    if array.flags.c_contiguous and storage.dtype.bits >= 8:
        return array
    return device_bytes(array, storage.dtype)


def _new_result(tensor: Tensor) -> Array:
    if tensor.known:
        return tensor.numpy().copy()
    if tensor.dtype.bits < 8:
        return np.empty(tensor.nbytes, np.uint8)
    return np.empty(tensor.shape, tensor.dtype.numpy)
