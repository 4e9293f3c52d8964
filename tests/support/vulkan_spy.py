"""Stands between the runtime and the Vulkan loader: counts calls and objects, and makes calls fail."""

from collections import Counter
from contextlib import contextmanager

from arenascope.vk.api import api


class VulkanSpy:
    """`memory` has the size of each live allocation: an account that is independent of the ledger."""

    def __init__(self, lib, ffi):
        self._lib = lib
        self._ffi = ffi
        self._objects = {}  # (kind, handle) -> the pool that owns it, if any
        self._failure = None
        self.calls = Counter()
        self.memory = {}
        self.peak_bytes = 0
        self.failed = None
        self.before = {}  # function name -> what to do before each of its calls

    def fail(self, result, function=None, *, after=0):
        """Once, when so many calls of `function` (by default, of any that can fail) have passed."""
        self._failure = [getattr(self._lib, result), function, after]
        self.failed = None

    def disarm(self):
        self._failure = None

    def objects(self):
        """The live objects that were created while watching, by kind."""
        return Counter(kind for kind, _ in self._objects)

    def __getattr__(self, name):
        real = getattr(self._lib, name)
        if not name.startswith("vk"):
            return real
        can_fail = self._ffi.typeof(real).result.cname.endswith("VkResult")

        def watched(*arguments):
            self.calls[name] += 1
            if name in self.before:
                self.before[name]()
            if can_fail and self._failure and self._failure[1] in (None, name):
                self._failure[2] -= 1
                if self._failure[2] < 0:
                    result, self._failure, self.failed = self._failure[0], None, name
                    return result
            result = real(*arguments)
            if not can_fail or result >= 0:
                self._track(name, arguments)
            return result

        setattr(self, name, watched)
        return watched

    def _track(self, name, arguments):
        def number(handle):
            return int(self._ffi.cast("uintptr_t", handle))

        if name == "vkAllocateMemory":
            self._objects["Memory", number(arguments[-1][0])] = None
            self.memory[number(arguments[-1][0])] = arguments[1].allocationSize
            self.peak_bytes = max(self.peak_bytes, sum(self.memory.values()))
        elif name == "vkFreeMemory":
            self._objects.pop(("Memory", number(arguments[1])), None)
            self.memory.pop(number(arguments[1]), None)
        elif name == "vkAllocateCommandBuffers":
            self._objects["CommandBuffer", number(arguments[-1][0])] = number(arguments[1].commandPool)
        elif name == "vkFreeCommandBuffers":
            self._objects.pop(("CommandBuffer", number(arguments[-1][0])), None)
        elif name.startswith("vkCreate"):
            kind = "Pipeline" if name == "vkCreateComputePipelines" else name.removeprefix("vkCreate")
            self._objects[kind, number(arguments[-1][0])] = None
        elif name.startswith("vkDestroy"):
            handle = number(arguments[-2])
            self._objects.pop((name.removeprefix("vkDestroy"), handle), None)
            if name == "vkDestroyCommandPool":
                self._objects = {key: pool for key, pool in self._objects.items() if pool != handle}


@contextmanager
def watch_vulkan():
    vk = api()
    real = vk.lib
    vk.lib = VulkanSpy(real, vk.ffi)
    try:
        yield vk.lib
    finally:
        vk.lib = real
