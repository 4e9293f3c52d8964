"""Compute pipelines, built on demand and shared by the sessions of a device."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from typing import NamedTuple

from arenascope.cancellation import check_cancelled
from arenascope.errors import SessionError
from arenascope.vk.api import Handle, api, create_object, destroy_object
from arenascope.vk.physical import PhysicalDevice
from arenascope.vk.pipeline_file import cache_path, read_cache, write_cache
from arenascope.vk.spirv import needed_features, uses_subgroups, with_float_modes

_MAX_KEPT = 512  # beyond those that recordings hold
_MAX_BUILD_THREADS = 8


class Variant(NamedTuple):
    """A shader with its specialization constants, as sorted pairs of id and value."""

    shader: str
    spirv: bytes
    constants: tuple[tuple[int, int], ...]


class Pipeline:
    """Destroyed with its last reference, so the store may drop one that a recording still uses."""

    def __init__(self, device: Handle, handle: Handle) -> None:
        self.handle = handle
        self.close = weakref.finalize(self, destroy_object, device, "Pipeline", handle)
        self.close.atexit = False  # the store does it, after the sessions have stopped


class PipelineStore:
    """Every shader has one layout: a dynamic uniform buffer, in which it finds its tensors' addresses."""

    def __init__(self, device: Handle, physical: PhysicalDevice, cleanup: ExitStack) -> None:
        vk = api()
        self._device = device
        self._physical = physical
        self._lock = threading.Lock()
        self._alive: weakref.WeakValueDictionary[Variant, Pipeline] = weakref.WeakValueDictionary()
        self._recent: OrderedDict[Variant, Pipeline] = OrderedDict()
        self._path = cache_path(physical.cache_name)
        self._unsaved = False

        binding = vk.ffi.new("VkDescriptorSetLayoutBinding*")
        binding.descriptorType = vk.lib.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
        binding.descriptorCount = 1
        binding.stageFlags = vk.lib.VK_SHADER_STAGE_COMPUTE_BIT
        self.set_layout = create_object(
            device, cleanup, "DescriptorSetLayout", bindingCount=1, pBindings=binding
        )
        sets = vk.ffi.new("VkDescriptorSetLayout[]", [self.set_layout])
        self.layout = create_object(device, cleanup, "PipelineLayout", setLayoutCount=1, pSetLayouts=sets)
        saved = read_cache(self._path)
        data = vk.ffi.from_buffer(saved) if saved else vk.null
        self._cache = create_object(
            device, cleanup, "PipelineCache", initialDataSize=len(saved), pInitialData=data
        )
        cleanup.callback(self._close)

    def get(self, variants: Iterable[Variant]) -> dict[Variant, Pipeline]:
        """The pipelines for `variants`. A GPU's driver takes up to half a second over a new one."""
        with self._lock:
            wanted = dict.fromkeys(variants)
            found = {v: pipeline for v in wanted if (pipeline := self._alive.get(v)) is not None}
            missing = [variant for variant in wanted if variant not in found]

            def build(variant: Variant) -> None:
                check_cancelled()
                found[variant] = self._alive[variant] = self._build(variant)
                self._unsaved = True

            try:
                # A software driver compiles at the first dispatch, so threads would gain it nothing.
                if len(missing) > 1 and not self._physical.capabilities.software:
                    with ThreadPoolExecutor(min(_MAX_BUILD_THREADS, os.cpu_count() or 1)) as threads:
                        # Each thread takes the caller's context along, and with it what cancels the caller.
                        for built in [threads.submit(copy_context().run, build, each) for each in missing]:
                            built.result()
                else:
                    for variant in missing:
                        build(variant)
            finally:
                self._remember(found)
            return found

    def save(self) -> None:
        """Write what was built to disk. It never waits for a build, and a failure is of no consequence."""
        if not self._unsaved or not self._lock.acquire(blocking=False):
            return
        try:
            with suppress(SessionError):
                vk = api()
                size = vk.ffi.new("size_t*")
                vk.call("vkGetPipelineCacheData", self._device, self._cache, size, vk.null)
                data = vk.ffi.new("char[]", size[0])
                vk.call("vkGetPipelineCacheData", self._device, self._cache, size, data)
                write_cache(self._path, vk.ffi.buffer(data, size[0])[:])
                self._unsaved = False
        finally:
            self._lock.release()

    def _remember(self, pipelines: dict[Variant, Pipeline]) -> None:
        for variant, pipeline in pipelines.items():
            self._recent[variant] = pipeline
            self._recent.move_to_end(variant)
        while len(self._recent) > _MAX_KEPT:
            self._recent.popitem(last=False)

    def _build(self, variant: Variant) -> Pipeline:
        vk, physical = api(), self._physical
        lib, ffi = vk.lib, vk.ffi
        physical.require(needs := needed_features(variant.spirv), f"The {variant.shader} kernel")
        entries = ffi.new(
            "VkSpecializationMapEntry[]", [(pair[0], 4 * i, 4) for i, pair in enumerate(variant.constants)]
        )
        values = ffi.new("uint32_t[]", [value & 0xFFFFFFFF for _, value in variant.constants])
        specialization = ffi.new("VkSpecializationInfo*", (len(entries), entries, ffi.sizeof(values), values))
        subgroup = vk.new(
            "VkPipelineShaderStageRequiredSubgroupSizeCreateInfo",
            requiredSubgroupSize=physical.capabilities.subgroup_size,
        )
        full_subgroups = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
        entry_point = ffi.new("char[]", b"main")
        spirv = with_float_modes(variant.spirv, physical.float_modes)
        code = ffi.from_buffer("uint32_t[]", spirv)
        # Left to itself, a compiler takes narrower subgroups where wide ones would run out of registers.
        pinned = physical.pins_subgroup_size and uses_subgroups(variant.spirv)
        with ExitStack() as cleanup:
            stage = vk.new(
                "VkPipelineShaderStageCreateInfo",
                pNext=subgroup if pinned else vk.null,
                flags=full_subgroups if "cooperativeMatrix" in needs else 0,
                stage=lib.VK_SHADER_STAGE_COMPUTE_BIT,
                module=create_object(self._device, cleanup, "ShaderModule", codeSize=len(spirv), pCode=code),
                pName=entry_point,
                pSpecializationInfo=specialization if variant.constants else vk.null,
            )
            info = vk.new(
                "VkComputePipelineCreateInfo",
                flags=lib.VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,  # a long dispatch is run in parts
                stage=stage[0],
                layout=self.layout,
            )
            handle = vk.create("vkCreateComputePipelines", "VkPipeline", self._device, self._cache, 1, info)
            return Pipeline(self._device, handle)

    def _close(self) -> None:
        self.save()
        for pipeline in list(self._alive.values()):
            pipeline.close()
