"""Buffers, and the ledger that every allocation and release of device memory passes through."""

import ctypes
from contextlib import ExitStack
from dataclasses import dataclass
from enum import StrEnum, auto

from arenascope.errors import AdapterError, OutOfMemoryError, SessionError
from arenascope.ir.dtype import Array
from arenascope.units import format_bytes, round_up
from arenascope.vk.api import Handle, api, create_object
from arenascope.vk.device import Device

_PADDING = 64  # kernels may load a whole vector at a tensor's end


class Purpose(StrEnum):
    WEIGHTS = auto()
    ARENA = auto()
    CACHE = auto()
    STAGING = auto()  # mapped for the host
    BOOKKEEPING = auto()  # on the device: shader parameters and the fault report
    STREAMED = "streamed weights"
    WAITING = "tensors that wait on the host"

    @property
    def on_host(self) -> bool:
        return self in (Purpose.STAGING, Purpose.STREAMED, Purpose.WAITING)


@dataclass
class Account:
    """What is held for one purpose. `allocations` is cumulative."""

    nbytes: int = 0
    buffers: int = 0
    allocations: int = 0


class Buffer:
    """A buffer with its own allocation.

    Mapped memory is reached only by `write` and `read`: a numpy view that outlived it, in a traceback say,
    would crash the process. Both release the GIL, and take C-contiguous arrays.
    """

    def __init__(self, handle: Handle, size: int, address: int, mapped: int, cleanup: ExitStack) -> None:
        self.handle = handle
        self.size = size
        self.address = address
        self._mapped = mapped
        self._cleanup = cleanup

    @property
    def on_host(self) -> bool:
        return bool(self._mapped)

    def write(self, offset: int, source: Array, start: int, nbytes: int) -> None:
        self._check(offset, source, start, nbytes)
        ctypes.memmove(self._mapped + offset, source.ctypes.data + start, nbytes)

    def read(self, offset: int, target: Array, start: int, nbytes: int) -> None:
        self._check(offset, target, start, nbytes)
        ctypes.memmove(target.ctypes.data + start, self._mapped + offset, nbytes)

    def free(self) -> None:
        self._mapped = 0
        self._cleanup.close()

    def _check(self, offset: int, array: Array, start: int, nbytes: int) -> None:
        inside = offset + nbytes <= self.size and start + nbytes <= array.nbytes
        if not (self._mapped and inside and array.flags.c_contiguous):
            raise SessionError(f"A transfer of {nbytes} bytes does not match its array or staging buffer.")


class Ledger:
    """One session's device memory. Its arena may be in the books of another, which others count too."""

    def __init__(self, device: Device, arena: "Ledger | None" = None) -> None:
        self._device = device.handle
        self._physical = device.physical
        self._buffers: set[Buffer] = set()
        self.accounts = {purpose: Account() for purpose in Purpose}
        if arena is not None:
            self.accounts[Purpose.ARENA] = arena.accounts[Purpose.ARENA]

    @property
    def device_bytes(self) -> int:
        """What a budget or memory limit applies to."""
        return sum([self.accounts[each].nbytes for each in (Purpose.WEIGHTS, Purpose.ARENA, Purpose.CACHE)])

    def leave_arena(self) -> None:
        """It no longer holds any of it, whatever others do."""
        self.accounts[Purpose.ARENA] = Account(allocations=self.accounts[Purpose.ARENA].allocations)

    def allocate(self, purpose: Purpose, size: int, *, counted_bytes: int | None = None) -> Buffer:
        """`counted_bytes` is what the buffer holds without padding, where that is less than `size`."""
        vk = api()
        lib = vk.lib
        size = round_up(size, _PADDING)
        staging = purpose is Purpose.STAGING
        usage = lib.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | lib.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        if not staging:
            usage |= lib.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        if purpose is Purpose.BOOKKEEPING:
            usage |= lib.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
        with ExitStack() as cleanup:
            memory_cleanup = cleanup.enter_context(ExitStack())  # runs after the buffer is destroyed
            handle = create_object(self._device, cleanup, "Buffer", size=size, usage=usage)
            memory = self._allocate_memory(handle, purpose, size)
            account = self.accounts[purpose]
            nbytes = size if counted_bytes is None else counted_bytes
            account.nbytes += nbytes
            account.buffers += 1
            account.allocations += 1
            memory_cleanup.callback(self._free_memory, memory, account, nbytes)
            vk.call("vkBindBufferMemory", self._device, handle, memory, 0)
            address = mapped = 0
            if purpose.on_host:
                pointer = vk.ffi.new("void**")
                vk.call("vkMapMemory", self._device, memory, 0, size, 0, pointer)
                mapped = int(vk.ffi.cast("uintptr_t", pointer[0]))
            if not staging:
                info = vk.new("VkBufferDeviceAddressInfo", buffer=handle)
                address = lib.vkGetBufferDeviceAddress(self._device, info)
            buffer = Buffer(handle, size, address, mapped, cleanup.pop_all())
        self._buffers.add(buffer)
        return buffer

    def free(self, buffer: Buffer) -> None:
        self._buffers.remove(buffer)
        buffer.free()

    def close(self) -> None:
        while self._buffers:
            self._buffers.pop().free()

    def _allocate_memory(self, buffer: Handle, purpose: Purpose, size: int) -> Handle:
        vk = api()
        staging = purpose is Purpose.STAGING
        needs = vk.ffi.new("VkMemoryRequirements*")
        vk.lib.vkGetBufferMemoryRequirements(self._device, buffer, needs)
        preferred = self._physical.staging_types if purpose.on_host else self._physical.device_types
        allowed = [index for index in preferred if needs.memoryTypeBits >> index & 1]
        if not allowed:
            raise AdapterError(
                f"{self._physical.adapter.name} has no memory for buffers. Choose another adapter."
            )
        flags = vk.new("VkMemoryAllocateFlagsInfo", flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
        info = vk.new(
            "VkMemoryAllocateInfo",
            pNext=vk.null if staging else flags,
            allocationSize=needs.size,
            memoryTypeIndex=allowed[0],
        )
        try:
            return vk.create("vkAllocateMemory", "VkDeviceMemory", self._device, info)
        except OutOfMemoryError as error:
            raise self._refusal(purpose, size, error) from error

    def _free_memory(self, memory: Handle, account: Account, nbytes: int) -> None:
        vk = api()
        vk.lib.vkFreeMemory(self._device, memory, vk.null)
        account.nbytes -= nbytes
        account.buffers -= 1

    def _refusal(self, purpose: Purpose, size: int, error: OutOfMemoryError) -> OutOfMemoryError:
        wanted = f"{format_bytes(size)} for the {purpose}"
        if error.shortage == "host" or purpose.on_host:
            message = f"Out of host memory: the driver could not get {wanted}. Close other programs."
            return OutOfMemoryError(message, shortage="host", needed_bytes=size)
        figures = self._physical.usage_and_budget()
        room = None if figures is None else max(0, figures[1] - figures[0])
        although = f", although its budget has {format_bytes(room)} left" if room and room >= size else ""
        return OutOfMemoryError(
            f"Out of memory: the driver refused {wanted}{although}. Its memory may be fragmented, or held by "
            "another process. Close other programs that use the GPU, or use smaller shapes.",
            shortage="driver",
            needed_bytes=size,
            limit_bytes=room,
        )
