"""One session's way into the shared queue: its command buffers, fences, timestamps and parameter binding."""

from collections import deque
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

from arenascope.errors import DeviceLostError, SessionError
from arenascope.vk.api import Handle, api, create_object
from arenascope.vk.commands import CommandBuffer
from arenascope.vk.device import Device
from arenascope.vk.memory import Buffer

TIMESTAMPS = 1024
_WAIT_NS = 100_000_000  # Python handles signals only between waits
_DRAIN_ATTEMPTS = 3


class Stream:
    """Submits are numbered and finish in order. One thread uses it at a time, and `cleanup` destroys it."""

    def __init__(self, device: Device, cleanup: ExitStack) -> None:
        self._vk = vk = api()
        self._device = device
        self._objects = cleanup.enter_context(ExitStack())
        self._pool = self._create(
            "CommandPool",
            flags=vk.lib.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=device.physical.queue_family,
        )
        self.timestamps: Handle | None = None
        if device.physical.timestamp_bits:
            self.timestamps = self._create(
                "QueryPool", queryType=vk.lib.VK_QUERY_TYPE_TIMESTAMP, queryCount=TIMESTAMPS
            )
        self._ticks = vk.ffi.new("uint64_t[]", TIMESTAMPS)
        self._idle_fences: list[Any] = []
        self._pending_fences: deque[Any] = deque()
        self._submitted = 0

    def command_buffer(self) -> CommandBuffer:
        vk = self._vk
        info = vk.new("VkCommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        handle = vk.ffi.new("VkCommandBuffer*")
        vk.call("vkAllocateCommandBuffers", self._device.handle, info, handle)
        return CommandBuffer(handle[0])

    def free(self, commands: CommandBuffer) -> None:
        self._vk.lib.vkFreeCommandBuffers(self._device.handle, self._pool, 1, [commands.handle])

    def uniform_binding(self, buffer: Buffer, window_bytes: int) -> Any:
        """The descriptor sets that show shaders a window of `buffer`, at an offset chosen per dispatch."""
        vk = self._vk
        kind = vk.lib.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
        size = vk.ffi.new("VkDescriptorPoolSize*", (kind, 1))
        pool = self._create("DescriptorPool", maxSets=1, poolSizeCount=1, pPoolSizes=size)
        layouts = vk.ffi.new("VkDescriptorSetLayout[]", [self._device.pipelines.set_layout])
        info = vk.new(
            "VkDescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=1, pSetLayouts=layouts
        )
        sets = vk.ffi.new("VkDescriptorSet[]", 1)
        vk.call("vkAllocateDescriptorSets", self._device.handle, info, sets)
        window = vk.ffi.new("VkDescriptorBufferInfo*", (buffer.handle, 0, window_bytes))
        write = vk.new(
            "VkWriteDescriptorSet", dstSet=sets[0], descriptorCount=1, descriptorType=kind, pBufferInfo=window
        )
        vk.lib.vkUpdateDescriptorSets(self._device.handle, 1, write, 0, vk.null)
        return sets

    def submit(self, commands: CommandBuffer) -> int:
        """Returns the number to `wait` for."""
        vk, device = self._vk, self._device
        if not self._idle_fences:
            self._idle_fences.append(vk.ffi.new("VkFence[]", [self._create("Fence")]))
        fence = self._idle_fences[-1]
        vk.call("vkResetFences", device.handle, 1, fence)
        with device.queue_lock:
            vk.call("vkQueueSubmit", device.queue, 1, commands.submit_info, fence[0])
        self._pending_fences.append(self._idle_fences.pop())
        self._submitted += 1
        return self._submitted

    def wait(self, submit: int | None = None) -> None:
        """Until that submit has finished, by default the last. Other threads run meanwhile."""
        may_stay = 0 if submit is None else self._submitted - submit
        while len(self._pending_fences) > may_stay:
            fence = self._pending_fences[0]
            if not self._vk.call("vkWaitForFences", self._device.handle, 1, fence, 1, _WAIT_NS):
                self._idle_fences.append(self._pending_fences.popleft())

    def drain(self) -> None:
        """After a failure: make sure that the device no longer uses anything. Raises nothing."""
        device = self._device
        for _ in range(_DRAIN_ATTEMPTS):
            try:
                with device.queue_lock:
                    self._vk.call("vkQueueWaitIdle", device.queue)
                break
            except DeviceLostError:
                device.lost = True
            except SessionError:
                continue
        else:
            device.lost = True
        self._idle_fences += self._pending_fences
        self._pending_fences.clear()

    def intervals_ms(self, first: int, count: int) -> list[float]:
        """The times between so many consecutive timestamps of a finished submit."""
        vk, physical = self._vk, self._device.physical
        flags = vk.lib.VK_QUERY_RESULT_64_BIT | vk.lib.VK_QUERY_RESULT_WAIT_BIT
        results = (8 * count, self._ticks, 8, flags)
        vk.call("vkGetQueryPoolResults", self._device.handle, self.timestamps, first, count, *results)
        wrap = 1 << physical.timestamp_bits
        return [(end - start) % wrap * physical.timestamp_ms for start, end in pairwise(self._ticks[0:count])]

    def _create(self, kind: str, **members: Any) -> Handle:
        return create_object(self._device.handle, self._objects, kind, **members)
