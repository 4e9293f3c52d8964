"""Turns a placed segment into command buffers that can be submitted again and again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import arenascope_shaders
from arenascope.cancellation import check_cancelled, checked
from arenascope.execution.batches import PARAMS_BYTES, Batch, Launch, batches, pace_of
from arenascope.execution.packing import Constants, Locate, Packer, Packing, Places
from arenascope.execution.transfers import SLOT_BYTES, Route, Span, Transfers
from arenascope.ir.segment import Segment
from arenascope.ir.step import ALIGNMENT, RELAY_BYTES
from arenascope.ir.tensor import Tensor
from arenascope.vk.commands import Barrier, CommandBuffer
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer, Ledger, Purpose
from arenascope.vk.pipelines import Pipeline, Variant
from arenascope.vk.stream import TIMESTAMPS, Stream

FAULT_BYTES = 16
STAGED_AT = SLOT_BYTES  # the first slot is for the inputs and results
_MAX_BLOCK_BYTES = 2048  # of one shader's parameters
_FAULT_OFFSET = PARAMS_BYTES + _MAX_BLOCK_BYTES
_RELAY_OFFSET = _FAULT_OFFSET + ALIGNMENT


@dataclass
class Submit:
    """`timed_steps` has the step that ends at each timestamp but the first."""

    commands: CommandBuffer
    first_timestamp: int
    timed_steps: list[int] = field(default_factory=list)


class StagedParams:
    """A recording's parameters and literals, where it takes them from the staging buffer and they change."""

    def __init__(self, packing: Packing, divided: Sequence[Batch]) -> None:
        self._recorded = self._latest = packing
        self.blocks = bytearray().join(map(_blocks, divided))
        self.starts = list(accumulate([batch.params_bytes for batch in divided], initial=0))
        self.places: dict[tuple[int, int], list[int]] = {}
        for batch, start in zip(divided, self.starts, strict=False):
            for launch, offset in zip(batch.launches, batch.params_offsets, strict=True):
                place = start + offset if launch.packed.shader else len(self.blocks)
                self.blocks += b"" if launch.packed.shader else launch.packed.block
                self.places.setdefault((launch.step, launch.position), []).append(place)

    def take(self, packing: Packing) -> bool:
        """False if the commands do not suit these dispatches, or a submit would grow too long."""
        changed = [
            at for at, (new, old) in enumerate(zip(packing, self._latest, strict=True)) if new is not old
        ]
        for at in changed:
            if len(packing[at]) != len(self._recorded[at]):
                return False
            for new, old in zip(packing[at], self._recorded[at], strict=True):
                if new[:3] != old[:3] or new.work > 2 * old.work or len(new.block) != len(old.block):
                    return False
        for at in changed:
            for position, new in enumerate(packing[at]):
                for start in self.places[at, position]:
                    self.blocks[start : start + len(new.block)] = new.block
        self._latest = packing
        return True


@dataclass(eq=False)
class RecordedSegment:
    """It holds addresses, so it is good only until the arena is replaced. It owns no device memory."""

    feeds: Route[str]
    results: Route[int]
    pipelines: dict[Variant, Pipeline]
    reports_faults: bool
    submits: list[Submit] = field(default_factory=list)
    # The last submit moves the first share of the results. These move the others, while threads copy.
    deliveries: list[CommandBuffer] = field(default_factory=list)
    staged: StagedParams | None = None


class Recorder:
    """Every submit first writes its own parameter blocks into one small buffer that all plans share."""

    def __init__(
        self, device: Device, ledger: Ledger, stream: Stream, transfers: Transfers, locate: Locate
    ) -> None:
        self._device = device
        self._stream = stream
        self._transfers = transfers
        self._locate = locate
        self._params = ledger.allocate(Purpose.BOOKKEEPING, _RELAY_OFFSET + RELAY_BYTES)
        self._binding = stream.uniform_binding(self._params, _MAX_BLOCK_BYTES)
        address = self._params.address
        places = Places(address, address + _FAULT_OFFSET, address + _RELAY_OFFSET)
        self.packer = Packer(device.physical.capabilities, locate, places)

    def record(self, segment: Segment, profile: bool, changing: Packing | None = None) -> RecordedSegment:
        """`changing` has the segment's dispatches at one size, and other sizes' are to take their place."""
        physical, offsets = self._device.physical, segment.offsets
        packing = changing or (segment.derivation and self.packer.derived(segment.derivation))
        pack = (lambda _, at: packing[at]) if packing else partial(self.packer.step, offsets=offsets)
        divided = batches(segment, pack, pace_of(physical.adapter.kind), physical.uniform_alignment)
        kinds = {launch.packed[:2] for batch in divided for launch in checked(batch.launches)}
        variants = {(name, constants): _variant(name, constants) for name, constants in kinds if name}
        feeds = [
            Span(name, s.nbytes, *self._locate(offsets, s)) for name, s in segment.feeds.items() if s.nbytes
        ]
        results = [
            Span(index, result.nbytes, *self._locate_view(segment, result))
            for index, result in enumerate(segment.results)
            if result.nbytes and not result.known
        ]
        recording = RecordedSegment(
            feeds=self._transfers.route(feeds, to_device=True),
            results=self._transfers.route(results, to_device=False),
            pipelines=self._device.pipelines.get(variants.values()),
            reports_faults=any("fault" in arenascope_shaders.load(name).members for name, _ in variants),
        )
        if changing and max(recording.feeds.staged_bytes, recording.results.staged_bytes) <= STAGED_AT:
            staged = StagedParams(changing, divided)
            recording.staged = (
                staged if STAGED_AT + len(staged.blocks) <= self._transfers.report_offset else None
            )
        pipelines = {kind: recording.pipelines[variant] for kind, variant in variants.items()}
        try:
            for index, batch in enumerate(divided):
                check_cancelled()
                submit = Submit(self._stream.command_buffer(), index % 2 * TIMESTAMPS // 2)
                recording.submits.append(submit)
                self._open(submit.commands, recording, batch, index)
                self._launch(submit, batch, segment, pipelines, recording.staged, profile)
                self._close(submit.commands, recording, last=index == len(divided) - 1)
            for share in recording.results.shares[1:]:
                recording.deliveries.append(commands := self._stream.command_buffer())
                commands.begin()
                commands.move(share.moves)
                commands.barrier(Barrier.HOST)
                commands.end()
        except BaseException:
            self.discard(recording)
            raise
        return recording

    def discard(self, recording: RecordedSegment) -> None:
        while recording.submits:
            self._stream.free(recording.submits.pop().commands)
        while recording.deliveries:
            self._stream.free(recording.deliveries.pop())

    def _locate_view(self, segment: Segment, tensor: Tensor) -> tuple[Buffer, int]:
        buffer, offset = self._locate(segment.offsets, tensor.storage)
        return buffer, offset + tensor.offset * tensor.dtype.bits // 8

    def _open(self, commands: CommandBuffer, recording: RecordedSegment, batch: Batch, index: int) -> None:
        first = index == 0
        commands.begin()
        commands.barrier(Barrier.ALL)  # the submit before may still be reading its parameters
        if recording.staged is None:
            commands.update(self._params, 0, _blocks(batch))
        elif batch.params_bytes:
            region = (STAGED_AT + recording.staged.starts[index], 0, batch.params_bytes)
            commands.copy(self._transfers.staging, self._params, [region])
        if first and recording.reports_faults:
            commands.update(self._params, _FAULT_OFFSET, bytes(FAULT_BYTES))
        if first:
            commands.move([move for share in recording.feeds.shares for move in share.moves])
        commands.barrier(Barrier.ALL)

    def _launch(
        self,
        submit: Submit,
        batch: Batch,
        segment: Segment,
        pipelines: dict[tuple[str, Constants], Pipeline],
        staged: StagedParams | None,
        profile: bool,
    ) -> None:
        commands, launches = submit.commands, batch.launches
        pool = self._stream.timestamps if launches else None
        if pool is not None:
            commands.reset_timestamps(pool, submit.first_timestamp, len(launches) + 1 if profile else 2)
            commands.timestamp(pool, submit.first_timestamp)
        for launch, barrier, offset in zip(
            launches, _barriers(launches, profile), batch.params_offsets, strict=True
        ):
            if barrier:
                commands.barrier(barrier)
            if launch.packed.shader is None:
                storage = segment.steps[launch.step].writes[0].storage
                (buffer, at), data = self._locate(segment.offsets, storage), launch.packed.block
                if staged:
                    start = STAGED_AT + staged.places[launch.step, 0][0]
                    commands.copy(self._transfers.staging, buffer, [(start, at, len(data))])
                else:
                    commands.update(buffer, at, data)
            else:
                pipeline = pipelines[launch.packed.shader, launch.packed.constants]
                commands.bind(pipeline, self._device.pipelines.layout, self._binding, offset)
                commands.dispatch(launch.groups, launch.base)
            if pool is not None and (profile or launch is launches[-1]):
                submit.timed_steps.append(launch.step)
                commands.timestamp(pool, submit.first_timestamp + len(submit.timed_steps))

    def _close(self, commands: CommandBuffer, recording: RecordedSegment, *, last: bool) -> None:
        if last:
            commands.barrier(Barrier.ALL)
            commands.move([move for share in recording.results.shares[:1] for move in share.moves])
            if recording.reports_faults:
                report = (_FAULT_OFFSET, self._transfers.report_offset, FAULT_BYTES)
                commands.copy(self._params, self._transfers.staging, [report])
            commands.barrier(Barrier.HOST)
        commands.end()


def _barriers(launches: Sequence[Launch], serial: bool) -> list[Barrier | None]:
    """The barrier before each launch. It covers transfers only where one is on either side of it."""
    starts = [index for index, launch in enumerate(launches) if index == 0 or launch.waits or serial]
    ends = [*starts[1:], len(launches)]
    transfers = [
        any(launch.packed.shader is None for launch in launches[start:end])
        for start, end in zip(starts, ends, strict=False)
    ]
    barriers: list[Barrier | None] = [None] * len(launches)
    for group in range(1, len(starts)):
        barriers[starts[group]] = Barrier.ALL if transfers[group - 1] or transfers[group] else Barrier.SHADERS
    return barriers


def _blocks(batch: Batch) -> bytes:
    blocks = bytearray(batch.params_bytes)
    for launch, offset in zip(batch.launches, batch.params_offsets, strict=True):
        if launch.packed.shader:
            blocks[offset : offset + len(launch.packed.block)] = launch.packed.block
    return bytes(blocks)


def _variant(shader: str, constants: Constants) -> Variant:
    return Variant(shader, arenascope_shaders.load(shader).spirv, constants)
