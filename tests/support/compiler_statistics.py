"""What a driver's compiler says about its pipelines (VK_KHR_pipeline_executable_properties)."""

import time
from dataclasses import replace
from typing import NamedTuple

import arenascope_shaders
from arenascope import choose_adapter
from arenascope.ir.segment import Literal
from arenascope.model import sizer_of
from arenascope.planning import Target
from arenascope.vk.api import api
from arenascope.vk.device import Device
from arenascope.vk.instance import instance
from arenascope.vk.pipelines import Variant

_EXTENSION = "VK_KHR_pipeline_executable_properties"
_FEATURE = {"VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR": ("pipelineExecutableInfo",)}
# As Mesa's Intel and AMD drivers name them.
_SPILLS = ("Spill Count", "Spilled VGPRs")
_SCRATCH = ("Scratch Memory Size", "Scratch size")


class Built(NamedTuple):
    shader: str
    constants: dict[str, int]
    subgroup_size: int
    spills: int
    scratch_bytes: int  # for spills, and for arrays that could not be kept in registers
    seconds: float  # of processor time


class _Capturing:
    """The Vulkan library, with every pipeline keeping its statistics."""

    def __init__(self, lib):
        self._lib = lib

    def __getattr__(self, name):
        return getattr(self._lib, name)

    def vkCreateComputePipelines(self, device, cache, count, info, *rest):
        info.flags |= self._lib.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
        return self._lib.vkCreateComputePipelines(device, cache, count, info, *rest)


class Compiler:
    """That of the default adapter. It takes over the process's Vulkan library."""

    def __init__(self):
        devices = instance().devices
        found = devices[choose_adapter([each.adapter for each in devices]).index]
        features = {**found.features, **_FEATURE}
        self._device = Device(replace(found, extensions=(*found.extensions, _EXTENSION), features=features))
        api().lib = _Capturing(api().lib)
        self.built = {}

    def build_model(self, model, shapes=None):
        """The pipelines that a run would take."""
        physical = self._device.physical
        sizer = sizer_of(model, Target.of(True, physical.adapter))
        for segment in sizer.schedule(sizer.resolver.case(shapes)).segments:
            for _, step, _ in segment.played():
                for dispatch in () if isinstance(step, Literal) else step.dispatches(physical.capabilities):
                    self.build(dispatch.shader, dispatch.constants)

    def build(self, name, constants):
        shader = arenascope_shaders.load(name)
        pairs = sorted((shader.constant_ids[key], int(value)) for key, value in constants.items())
        if (variant := Variant(name, shader.spirv, tuple(pairs))) not in self.built:
            started = time.process_time()
            pipeline = self._device.pipelines.get([variant])[variant]
            seconds = time.process_time() - started
            self.built[variant] = Built(name, constants, *self._statistics(pipeline.handle), seconds)
        return self.built[variant]

    def _statistics(self, pipeline):
        vk = api()
        info = vk.new("VkPipelineInfoKHR", pipeline=pipeline)
        executables = self._listed("Properties", "VkPipelineExecutablePropertiesKHR", info)
        info = vk.new("VkPipelineExecutableInfoKHR", pipeline=pipeline)
        entries = self._listed("Statistics", "VkPipelineExecutableStatisticKHR", info)
        values = {vk.text(entry.name): entry.value.u64 for entry in entries}
        spills, scratch_bytes = (values[name] for name in (*_SPILLS, *_SCRATCH) if name in values)
        return executables[0].subgroupSize, spills, scratch_bytes

    def _listed(self, what, type_name, info):
        vk = api()
        name = f"vkGetPipelineExecutable{what}KHR"
        query, count = vk.extension_function(instance().handle, name), vk.ffi.new("uint32_t*")
        vk.check(name, query(self._device.handle, info, count, vk.null))
        items = vk.ffi.new(f"{type_name}[]", [{"sType": vk.new(type_name).sType}] * count[0])
        vk.check(name, query(self._device.handle, info, count, items))
        return items
