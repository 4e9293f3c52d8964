"""Lets the device copy straight from or to a host array (VK_EXT_external_memory_host)."""

import mmap
from contextlib import ExitStack

from arenascope.errors import DeviceLostError, SessionError
from arenascope.ir.dtype import Array
from arenascope.units import round_up
from arenascope.vk.api import api, create_object
from arenascope.vk.device import Device
from arenascope.vk.instance import instance
from arenascope.vk.memory import Buffer


def borrow(device: Device, array: Array) -> tuple[Buffer, int] | None:
    """A buffer over the pages of a contiguous array, and where the array starts in it. It must be freed.

    None where the driver refuses, as it may for a mapped file or for pages that it already has.
    """
    if not array.flags.writeable:  # drivers pin pages for writing
        return None
    start = array.ctypes.data % mmap.PAGESIZE
    with ExitStack() as cleanup:
        cleanup.callback(lambda _kept: None, array)
        try:
            return _imported(device, array.ctypes.data - start, start + array.nbytes, cleanup), start
        except DeviceLostError:
            raise
        except SessionError:
            return None


def _imported(device: Device, address: int, nbytes: int, cleanup: ExitStack) -> Buffer:
    vk, size = api(), round_up(nbytes, mmap.PAGESIZE)
    lib, pointer = vk.lib, vk.ffi.cast("void*", address)
    kind = lib.VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
    name, offered = "vkGetMemoryHostPointerPropertiesEXT", vk.new("VkMemoryHostPointerPropertiesEXT")
    vk.check(name, vk.extension_function(instance().handle, name)(device.handle, kind, pointer, offered))

    memory_cleanup = cleanup.enter_context(ExitStack())  # runs after the buffer is destroyed
    external = vk.new("VkExternalMemoryBufferCreateInfo", handleTypes=kind)
    usage = lib.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | lib.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    handle = create_object(device.handle, cleanup, "Buffer", pNext=external, size=size, usage=usage)
    needs = vk.ffi.new("VkMemoryRequirements*")
    lib.vkGetBufferMemoryRequirements(device.handle, handle, needs)
    types = [
        at
        for at in device.physical.staging_types
        if (needs.memoryTypeBits & offered.memoryTypeBits) >> at & 1
    ]
    if not types or needs.size > size:
        raise SessionError("These pages cannot hold a buffer.")
    source = vk.new("VkImportMemoryHostPointerInfoEXT", handleType=kind, pHostPointer=pointer)
    info = vk.new("VkMemoryAllocateInfo", pNext=source, allocationSize=size, memoryTypeIndex=types[0])
    memory = vk.create("vkAllocateMemory", "VkDeviceMemory", device.handle, info)
    memory_cleanup.callback(lib.vkFreeMemory, device.handle, memory, vk.null)
    vk.call("vkBindBufferMemory", device.handle, handle, memory, 0)
    return Buffer(handle, size, 0, 0, cleanup.pop_all())
