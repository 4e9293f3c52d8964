"""Recording command buffers."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache
from itertools import groupby
from typing import Any

from arenascope.vk.api import Handle, api
from arenascope.vk.memory import Buffer
from arenascope.vk.pipelines import Pipeline

_MAX_UPDATE_BYTES = 65_536

Groups = tuple[int, int, int]
Move = tuple[tuple[Buffer, int], tuple[Buffer, int], int]  # from one place to another, so many bytes


class Barrier(Enum):
    SHADERS = auto()  # between dispatches; on NVIDIA it takes half the time of one with general masks
    ALL = auto()  # between transfers and dispatches, either way
    HOST = auto()  # makes transfers' results visible to the host


@cache
def _barrier_arguments(barrier: Barrier) -> tuple[Any, ...]:
    vk = api()
    lib = vk.lib
    before = after = lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
    written = lib.VK_ACCESS_SHADER_WRITE_BIT
    used = written | lib.VK_ACCESS_SHADER_READ_BIT
    if barrier is Barrier.ALL:
        before = after = before | lib.VK_PIPELINE_STAGE_TRANSFER_BIT
        written |= lib.VK_ACCESS_TRANSFER_WRITE_BIT
        used |= written | lib.VK_ACCESS_TRANSFER_READ_BIT | lib.VK_ACCESS_UNIFORM_READ_BIT
    elif barrier is Barrier.HOST:
        before, after = lib.VK_PIPELINE_STAGE_TRANSFER_BIT, lib.VK_PIPELINE_STAGE_HOST_BIT
        written, used = lib.VK_ACCESS_TRANSFER_WRITE_BIT, lib.VK_ACCESS_HOST_READ_BIT
    masks = vk.new("VkMemoryBarrier", srcAccessMask=written, dstAccessMask=used)
    return before, after, 0, 1, masks, 0, vk.null, 0, vk.null


class CommandBuffer:
    """Commands between `begin` and `end`. Its `Stream` owns it."""

    def __init__(self, handle: Handle) -> None:
        self._vk = vk = api()
        self.handle = handle
        self._handles = vk.ffi.new("VkCommandBuffer[]", [handle])
        self.submit_info = vk.new("VkSubmitInfo", commandBufferCount=1, pCommandBuffers=self._handles)
        self._bound: Pipeline | None = None

    def reset(self) -> None:
        """Unlike `begin`, it also takes a buffer whose recording a failure cut short."""
        self._vk.call("vkResetCommandBuffer", self.handle, 0)

    def begin(self) -> None:
        self._vk.call("vkBeginCommandBuffer", self.handle, self._vk.new("VkCommandBufferBeginInfo"))

    def end(self) -> None:
        self._bound = None
        self._vk.call("vkEndCommandBuffer", self.handle)

    def barrier(self, barrier: Barrier) -> None:
        self._vk.lib.vkCmdPipelineBarrier(self.handle, *_barrier_arguments(barrier))

    def copy(self, source: Buffer, target: Buffer, regions: Sequence[tuple[int, int, int]]) -> None:
        """Each region is a source offset, a target offset and a size."""
        array = self._vk.ffi.new("VkBufferCopy[]", regions)
        self._vk.lib.vkCmdCopyBuffer(self.handle, source.handle, target.handle, len(regions), array)

    def move(self, moves: Iterable[Move]) -> None:
        for (source, target), alike in groupby(moves, lambda move: (move[0][0], move[1][0])):
            self.copy(source, target, [(start, offset, nbytes) for (_, start), (_, offset), nbytes in alike])

    def update(self, target: Buffer, offset: int, data: bytes) -> None:
        """Write `data`, which the command buffer keeps, padded with zeros to whole words."""
        data += bytes(-len(data) % 4)
        for start in range(0, len(data), _MAX_UPDATE_BYTES):
            part = data[start : start + _MAX_UPDATE_BYTES]
            self._vk.lib.vkCmdUpdateBuffer(self.handle, target.handle, offset + start, len(part), part)

    def bind(self, pipeline: Pipeline, layout: Handle, sets: Any, params_offset: int) -> None:
        lib = self._vk.lib
        compute = lib.VK_PIPELINE_BIND_POINT_COMPUTE
        if pipeline is not self._bound:
            lib.vkCmdBindPipeline(self.handle, compute, pipeline.handle)
            self._bound = pipeline
        lib.vkCmdBindDescriptorSets(self.handle, compute, layout, 0, 1, sets, 1, [params_offset])

    def dispatch(self, groups: Groups, base: Groups) -> None:
        if any(base):
            self._vk.lib.vkCmdDispatchBase(self.handle, *base, *groups)
        else:
            self._vk.lib.vkCmdDispatch(self.handle, *groups)

    def reset_timestamps(self, pool: Handle, first: int, count: int) -> None:
        self._vk.lib.vkCmdResetQueryPool(self.handle, pool, first, count)

    def timestamp(self, pool: Handle, query: int) -> None:
        """Note when all earlier commands have finished."""
        lib = self._vk.lib
        lib.vkCmdWriteTimestamp(self.handle, lib.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query)
