"""Turns a placed segment into command buffers that can be submitted again and again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import arenascope_shaders
from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import InputError
from arenascope.execution.batches import PARAMS_BYTES, Batch, Launch, batches, pace_of
from arenascope.execution.transfers import Piece, Span, Transfers, slot_loads
from arenascope.ir.dtype import device_bytes
from arenascope.ir.segment import Segment
from arenascope.ir.step import MAX_GROUPS, Dispatch, Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.vk.commands import Barrier, CommandBuffer
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer, Ledger, Purpose
from arenascope.vk.pipelines import Pipeline, Variant
from arenascope.vk.stream import TIMESTAMPS, Stream

FAULT_BYTES = 16
_MAX_BLOCK_BYTES = 2048  # of one shader's parameters
_FAULT_OFFSET = PARAMS_BYTES + _MAX_BLOCK_BYTES

Locate = Callable[[Storage], tuple[Buffer, int]]


@dataclass
class Submit:
    """`timed_steps` has the step that ends at each timestamp but the first."""

    commands: CommandBuffer
    first_timestamp: int
    timed_steps: list[int] = field(default_factory=list)


@dataclass(eq=False)
class RecordedSegment:
    """It holds addresses, so it is good only until the arena is replaced. It owns no device memory.

    A single load of uploads or downloads is part of the submits; more are streamed around them.
    """

    uploads: list[list[Piece[str]]]
    downloads: list[list[Piece[int]]]
    pipelines: dict[Variant, Pipeline]
    reports_faults: bool
    host_feeds: list[Span[str]]
    host_results: list[Span[int]]
    submits: list[Submit] = field(default_factory=list)


class Recorder:
    """Every submit first writes its own parameter blocks into one small buffer that all plans share."""

    def __init__(self, device: Device, ledger: Ledger, stream: Stream, transfers: Transfers) -> None:
        self._device = device
        self._stream = stream
        self._transfers = transfers
        self._params = ledger.allocate(Purpose.BOOKKEEPING, _FAULT_OFFSET + FAULT_BYTES)
        self._binding = stream.uniform_binding(self._params, _MAX_BLOCK_BYTES)

    def record(self, segment: Segment, locate: Locate, profile: bool) -> RecordedSegment:
        physical = self._device.physical
        pace = pace_of(physical.adapter.kind)
        divided = batches(segment, physical.capabilities, pace, physical.uniform_alignment)
        launched = (launch.dispatch for batch in divided for launch in batch.launches if launch.dispatch)
        dispatches = {id(dispatch): dispatch for dispatch in launched}.values()
        variants = {id(dispatch): _variant(dispatch) for dispatch in checked(dispatches)}
        packed: dict[int, bytes] = {}
        feeds = [Span(name, s.nbytes, *locate(s)) for name, s in segment.feeds.items() if s.nbytes]
        results = [
            Span(index, result.nbytes, *_locate_view(result, locate))
            for index, result in enumerate(segment.results)
            if result.nbytes and not result.known
        ]
        recording = RecordedSegment(
            uploads=list(slot_loads(span for span in feeds if not span.buffer.on_host)),
            downloads=list(slot_loads(span for span in results if not span.buffer.on_host)),
            host_feeds=[span for span in feeds if span.buffer.on_host],
            host_results=[span for span in results if span.buffer.on_host],
            pipelines=self._device.pipelines.get(variants.values()),
            reports_faults=any("fault" in arenascope_shaders.load(d.shader).members for d in dispatches),
        )
        pipelines = {key: recording.pipelines[variant] for key, variant in variants.items()}
        try:
            for index, batch in enumerate(divided):
                check_cancelled()
                params = self._pack(batch, segment, locate, packed)
                submit = Submit(self._stream.command_buffer(), index % 2 * TIMESTAMPS // 2)
                recording.submits.append(submit)
                self._open(submit.commands, recording, params, first=index == 0)
                self._launch(submit, batch, segment, locate, pipelines, profile)
                self._close(submit.commands, recording, last=index == len(divided) - 1)
        except BaseException:
            self.discard(recording)
            raise
        return recording

    def discard(self, recording: RecordedSegment) -> None:
        while recording.submits:
            self._stream.free(recording.submits.pop().commands)

    def _pack(self, batch: Batch, segment: Segment, locate: Locate, packed: dict[int, bytes]) -> bytes:
        """`packed` keeps each dispatch's block, for its later trips."""

        def address(operand: Tensor | Storage) -> int:
            if isinstance(operand, Storage):
                operand = Tensor(operand, ())
            if not operand.storage.nbytes:
                return self._params.address  # never accessed; but null would mean that it was omitted
            buffer, offset = _locate_view(operand, locate)
            return buffer.address + offset

        blocks = bytearray(batch.params_bytes)
        for launch, offset in zip(batch.launches, batch.params_offsets, strict=True):
            if launch.dispatch is None:
                continue
            if (block := packed.get(id(launch.dispatch))) is not None:
                blocks[offset : offset + len(block)] = block
                continue
            shader = arenascope_shaders.load(launch.dispatch.shader)
            params = launch.dispatch.params
            if "fault" in shader.members:
                params = {
                    **params,
                    "fault": {"address": self._params.address + _FAULT_OFFSET, "step": launch.step},
                }
            if max(launch.dispatch.groups) > MAX_GROUPS:
                raise _too_large(
                    segment.steps[launch.step], f"it takes {list(launch.dispatch.groups)} workgroups"
                )
            try:
                block = packed[id(launch.dispatch)] = shader.pack(params, address)
                blocks[offset : offset + shader.params_bytes] = block
            except OverflowError as error:
                raise _too_large(segment.steps[launch.step], str(error)) from error
        return bytes(blocks)

    def _open(
        self, commands: CommandBuffer, recording: RecordedSegment, params: bytes, *, first: bool
    ) -> None:
        commands.begin()
        commands.barrier(Barrier.ALL)  # the submit before may still be reading its parameters
        commands.update(self._params, 0, params)
        if first and recording.reports_faults:
            commands.update(self._params, _FAULT_OFFSET, bytes(FAULT_BYTES))
        if first and len(recording.uploads) == 1:
            self._transfers.record_upload(commands, recording.uploads[0])
        commands.barrier(Barrier.ALL)

    def _launch(
        self,
        submit: Submit,
        batch: Batch,
        segment: Segment,
        locate: Locate,
        pipelines: dict[int, Pipeline],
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
            if launch.dispatch is None:
                storage = segment.steps[launch.step].writes[0].storage
                assert storage.data is not None
                commands.update(*locate(storage), device_bytes(storage.data, storage.dtype).tobytes())
            else:
                commands.bind(
                    pipelines[id(launch.dispatch)], self._device.pipelines.layout, self._binding, offset
                )
                commands.dispatch(launch.groups, launch.base)
            if pool is not None and (profile or launch is launches[-1]):
                submit.timed_steps.append(launch.step)
                commands.timestamp(pool, submit.first_timestamp + len(submit.timed_steps))

    def _close(self, commands: CommandBuffer, recording: RecordedSegment, *, last: bool) -> None:
        if last:
            commands.barrier(Barrier.ALL)
            if len(recording.downloads) == 1:
                self._transfers.record_download(commands, recording.downloads[0])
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
        any(launch.dispatch is None for launch in launches[start:end])
        for start, end in zip(starts, ends, strict=False)
    ]
    barriers: list[Barrier | None] = [None] * len(launches)
    for group in range(1, len(starts)):
        barriers[starts[group]] = Barrier.ALL if transfers[group - 1] or transfers[group] else Barrier.SHADERS
    return barriers


def _variant(dispatch: Dispatch) -> Variant:
    shader = arenascope_shaders.load(dispatch.shader)
    constants = sorted((shader.constant_ids[name], int(value)) for name, value in dispatch.constants.items())
    return Variant(shader.name, shader.spirv, tuple(constants))


def _locate_view(tensor: Tensor, locate: Locate) -> tuple[Buffer, int]:
    buffer, offset = locate(tensor.storage)
    return buffer, offset + tensor.offset * tensor.dtype.bits // 8


def step_name(step: Step) -> str:
    """For messages: the file's nodes behind a step."""
    return (
        f"Node{'s' * (len(step.nodes) > 1)} {', '.join(step.nodes)}"
        if step.nodes
        else f"A {step.primitive} step"
    )


def _too_large(step: Step, detail: str) -> InputError:
    return InputError(
        f"{step_name(step)}: too large for the {step.primitive} kernel ({detail}). Use smaller shapes."
    )
