"""The `vulkan` package's raw C interface, with typed errors.

Its Python wrappers are avoided: they are over ten times slower, free what nested structures point to, have
wrong constants and raise exceptions without a message.
"""

import re
from contextlib import ExitStack
from functools import cache
from typing import Any, TypeAlias

from arenascope.errors import AdapterError, DeviceLostError, OutOfMemoryError, SessionError

Handle: TypeAlias = Any
"""A Vulkan object as cffi holds it."""

INSTALL_HINT = (
    "Install your GPU's driver, or Mesa's software driver (on Debian and Ubuntu: "
    "apt install libvulkan1 mesa-vulkan-drivers). Planning works without one."
)


class Api:
    """`lib` has the functions and constants, `ffi` the types."""

    def __init__(self, lib: Any, ffi: Any) -> None:
        self.lib = lib
        self.ffi = ffi
        self.null = ffi.NULL

    def new(self, type_name: str, **members: Any) -> Any:
        """A zeroed structure with its `sType` set. The caller keeps alive whatever `members` point to."""
        return self.ffi.new(f"{type_name}*", {"sType": self._structure_type(type_name), **members})

    def chain(self, head: Any, *rest: Any) -> Any:
        """Link structures through `pNext`."""
        for before, after in zip((head, *rest), rest, strict=False):
            before.pNext = after
        return head

    def strings(self, names: list[str]) -> tuple[Any, list[Any]]:
        """A `char**`, and the owners of its strings."""
        owners = [self.ffi.new("char[]", name.encode()) for name in names]
        return self.ffi.new("char*[]", owners), owners

    def text(self, characters: Any) -> str:
        return str(self.ffi.string(characters).decode(errors="replace"))

    def call(self, function: str, *arguments: Any) -> int:
        """Call a function that can fail."""
        return self.check(function, getattr(self.lib, function)(*arguments))

    def check(self, function: str, result: int) -> int:
        if result < 0:
            raise self._error(function, result)
        return result

    def create(self, function: str, type_name: str, *arguments: Any) -> Handle:
        """Call a `vkCreate` function, whose last arguments are an allocator and the new handle."""
        handle = self.ffi.new(f"{type_name}*")
        self.call(function, *arguments, self.null, handle)
        return handle[0]

    def enumerate(self, function: str, type_name: str, *arguments: Any) -> Any:
        """Call a function that first counts and then fills an array. Its items die with the array."""
        count = self.ffi.new("uint32_t*")
        while True:
            self.call(function, *arguments, count, self.null)
            items = self.ffi.new(f"{type_name}[]", count[0])
            if self.call(function, *arguments, count, items) == 0 and count[0] == len(items):
                return items

    def extension_function(self, instance: Handle, name: str) -> Any:
        """The loader exports only core functions."""
        return self.ffi.cast(f"PFN_{name}", self.lib.vkGetInstanceProcAddr(instance, name.encode()))

    def _structure_type(self, type_name: str) -> int:
        return int(getattr(self.lib, _structure_type_name(type_name)))

    def _error(self, function: str, result: int) -> SessionError:
        name = self.ffi.typeof("VkResult").elements.get(result, f"error {result}")
        cause = f"{function} returned {name}"
        if result == self.lib.VK_ERROR_DEVICE_LOST:
            return DeviceLostError(
                f"The device was lost ({cause}): the driver reset the GPU, or it was removed. "
                "Start a new session."
            )
        if result == self.lib.VK_ERROR_OUT_OF_HOST_MEMORY:
            message = f"Out of host memory ({cause}). Close other programs, or use smaller shapes."
            return OutOfMemoryError(message, shortage="host")
        if result in (self.lib.VK_ERROR_OUT_OF_DEVICE_MEMORY, self.lib.VK_ERROR_TOO_MANY_OBJECTS):
            message = f"Out of memory: the driver refused ({cause}). Close other programs that use the GPU."
            return OutOfMemoryError(message, shortage="driver")
        return SessionError(f"The Vulkan driver failed ({cause}). Try again, or try another adapter.")


@cache
def _structure_type_name(type_name: str) -> str:
    """`VkPhysicalDeviceVulkan12Features` has `VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES`."""
    words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])|\d", type_name.removeprefix("Vk"))
    return "VK_STRUCTURE_TYPE_" + "_".join(words).upper()


@cache
def api() -> Api:
    try:
        import vulkan  # Importing it opens the loader, which planning must not need.
    except (OSError, ImportError) as error:
        raise AdapterError(f"The Vulkan loader is not installed. {INSTALL_HINT}") from error
    return Api(vulkan.lib, vulkan.ffi)


def create_object(device: Handle, cleanup: ExitStack, kind: str, **members: Any) -> Handle:
    """A new object of a `kind` such as `Fence`, which `cleanup` will destroy."""
    vk = api()
    handle = vk.create(f"vkCreate{kind}", f"Vk{kind}", device, vk.new(f"Vk{kind}CreateInfo", **members))
    cleanup.callback(destroy_object, device, kind, handle)
    return handle


def destroy_object(device: Handle, kind: str, handle: Handle) -> None:
    vk = api()
    getattr(vk.lib, f"vkDestroy{kind}")(device, handle, vk.null)


def make_version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def format_version(version: int) -> str:
    return f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}.{version & 0xFFF}"
