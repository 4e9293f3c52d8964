"""Adapters that differ from the one at hand, made by editing what its driver answers."""

import re
import struct
from dataclasses import replace

import numpy as np
import pytest

import arenascope_shaders
from arenascope import AdapterError, OutOfMemoryError, Session, adapters
from arenascope.kernels import tiling
from arenascope.units import MIB
from arenascope.vk import device as device_module
from arenascope.vk import instance as instance_module
from arenascope.vk.api import api, make_version
from arenascope.vk.spirv import FloatMode, offered_float_modes, uses_subgroups
from arenascope_shaders import build
from support.kernel_paths import choosing_for
from support.oracle import check, single_node
from support.session_models import affine, noise, parsed, run_affine


@pytest.fixture
def edit_answer(spy, own_device, monkeypatch):
    """`edit` changes the structure that a query filled, for an instance that is yet to be made."""
    monkeypatch.setattr(instance_module, "_instance", None)

    def install(function, edit):
        real = getattr(spy, function)

        def edited(handle, answer):
            real(handle, answer)
            edit(answer)

        setattr(spy, function, edited)

    return install


def linked(head, type_name):
    vk = api()
    link = vk.ffi.cast("VkBaseOutStructure*", head)
    while link and link.sType != vk.new(type_name).sType:
        link = link.pNext
    if not link:
        pytest.skip(f"the driver has no {type_name}")
    return vk.ffi.cast(f"{type_name}*", link)


def test_a_missing_feature_is_named(edit_answer):
    def remove(features):
        linked(features, "VkPhysicalDeviceVulkan12Features").bufferDeviceAddress = 0

    edit_answer("vkGetPhysicalDeviceFeatures2", remove)
    assert adapters()[0].missing_features == ("bufferDeviceAddress",)
    with pytest.raises(AdapterError, match="lacks bufferDeviceAddress"):
        Session(affine())


def test_an_old_driver_is_listed_and_refused(edit_answer):
    edit_answer("vkGetPhysicalDeviceProperties", lambda core: setattr(core, "apiVersion", make_version(1, 1)))
    assert adapters()[0].api_version == "1.1.0"
    with pytest.raises(AdapterError, match=r"lacks Vulkan 1\.2"):
        Session(affine())


def test_vulkan_1_2_is_enough(edit_answer):
    edit_answer("vkGetPhysicalDeviceProperties", lambda core: setattr(core, "apiVersion", make_version(1, 2)))
    with Session(affine()) as session:
        run_affine(session, 5)
    capabilities = device_module.open_device(None).physical.capabilities
    assert (capabilities.subgroup_size, capabilities.matrix_side) == (0, 0)  # nothing promises a size


@pytest.fixture
def built(spy):
    """For each pipeline that is built: whether it asks for a subgroup size, and its SPIR-V."""
    noted, modules = [], []
    create_module, create_pipeline = spy.vkCreateShaderModule, spy.vkCreateComputePipelines

    def module(device, info, *rest):
        modules.append(api().ffi.buffer(info.pCode, info.codeSize)[:])
        return create_module(device, info, *rest)

    def pipeline(device, cache, count, info, *rest):
        noted.append((bool(info.stage.pNext), modules[-1]))
        return create_pipeline(device, cache, count, info, *rest)

    spy.vkCreateShaderModule, spy.vkCreateComputePipelines = module, pipeline
    return noted


def test_only_a_kernel_that_works_in_subgroups_pins_their_size(edit_answer, built):
    def widen(properties):
        linked(properties, "VkPhysicalDeviceVulkan13Properties").minSubgroupSize //= 2

    edit_answer("vkGetPhysicalDeviceProperties2", widen)
    physical = device_module.open_device(None).physical
    assert physical.capabilities.subgroup_size == physical.pins_subgroup_size * physical.adapter.subgroup_size
    with Session(affine()) as session:
        run_affine(session, 5)
    with choosing_for(tiling, software=True):
        check(*single_node("MatMul", [noise(9, 5), noise(5, 130)]))
    assert [pinned for pinned, _ in built] == [False, physical.pins_subgroup_size]


def test_every_shader_that_names_subgroups_is_known_to_use_them():
    for name in build.shader_names():
        names_them = "ubgroup" in re.sub("//.*", "", build.source_text(name))
        assert uses_subgroups(arenascope_shaders.load(name).spirv) == names_them, name


def test_a_pipeline_asks_for_infinities_and_nan_where_they_are_offered(edit_answer, built):
    offered = {}

    def withhold_float64(properties):
        since12 = linked(properties, "VkPhysicalDeviceVulkan12Properties")
        since12.shaderSignedZeroInfNanPreserveFloat64 = 0
        offered[32] = since12.shaderSignedZeroInfNanPreserveFloat32

    edit_answer("vkGetPhysicalDeviceProperties2", withhold_float64)
    with Session(affine()) as session:
        run_affine(session, 5)
    ((_, spirv),) = built
    asked = {bits: struct.pack("<II", 4461, bits) in spirv for bits in (32, 64)}  # SignedZeroInfNanPreserve
    assert asked == {32: bool(offered[32]), 64: False}


@pytest.mark.parametrize(
    ("independence", "offered", "asked"),
    [
        ("ALL", (16,), [16]),  # NVIDIA
        ("ALL", (32, 64), []),  # AMD's Polaris
        ("32_BIT_ONLY", (16, 32, 64), [16, 64]),  # AMD's later ones
        ("32_BIT_ONLY", (16, 32), []),
        ("NONE", (16, 32, 64), [16, 32, 64]),
    ],
)
def test_float16_keeps_its_subnormals_along_with_the_types_that_are_tied_to_it(independence, offered, asked):
    vk = api()
    properties = vk.new(
        "VkPhysicalDeviceVulkan12Properties",
        denormBehaviorIndependence=getattr(vk.lib, f"VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_{independence}"),
        **{f"shaderDenormPreserveFloat{bits}": 1 for bits in offered},
    )
    assert list(offered_float_modes(properties)) == [(FloatMode.DENORM_PRESERVE, bits) for bits in asked]


@pytest.mark.parametrize(("vendor", "lean", "fused"), [(0x8086, True, False), (0x10DE, False, True)])
def test_what_no_property_tells_goes_by_the_vendor(edit_answer, vendor, lean, fused):
    edit_answer("vkGetPhysicalDeviceProperties", lambda core: setattr(core, "vendorID", vendor))
    capabilities = instance_module.instance().devices[0].capabilities
    assert (capabilities.few_registers, capabilities.fma_rounds_once) == (lean, fused)
    assert not (lean and capabilities.matrix_side)


def test_an_adapter_without_heaps_is_listed_as_unusable(edit_answer):
    def empty(memory):
        memory.memoryHeapCount = memory.memoryTypeCount = 0

    edit_answer("vkGetPhysicalDeviceMemoryProperties", empty)
    assert (adapters()[0].missing_features, adapters()[0].memory_bytes) == (("device memory",), 0)
    with pytest.raises(AdapterError, match="lacks device memory"):
        Session(affine())


def test_an_integrated_gpu_with_a_small_heap_runs_in_the_hosts_memory(edit_answer):
    if adapters()[0].kind != "software":
        pytest.skip("only a software adapter is sure to have a single type of memory")
    instance_module._instance = None

    def as_an_apu(memory):
        """The real type becomes the host's, beside a sliver that could not be allocated from."""
        local = api().lib.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
        memory.memoryHeapCount = memory.memoryTypeCount = 2
        memory.memoryHeaps[0], memory.memoryHeaps[1] = (64 * MIB, 0), (MIB, local)
        memory.memoryTypes[0].propertyFlags &= ~local
        memory.memoryTypes[1] = (local, 1)

    edit_answer("vkGetPhysicalDeviceMemoryProperties", as_an_apu)
    edit_answer("vkGetPhysicalDeviceProperties", lambda core: setattr(core, "deviceType", 1))
    device = device_module.open_device(None)
    device.physical = replace(device.physical, reports_budget=False)
    with Session(affine()) as session:
        assert (session.adapter.kind, session.adapter.memory_bytes) == ("integrated", 64 * MIB)
        run_affine(session, 200_000)
        assert session.info().arena_bytes > MIB
        with pytest.raises(OutOfMemoryError, match="has 64 MiB of the host's memory"):
            session.check({"batch": 10**7})


@pytest.fixture
def without_float64(edit_answer):
    edit_answer("vkGetPhysicalDeviceFeatures2", lambda answer: setattr(answer.features, "shaderFloat64", 0))


@pytest.mark.parametrize(
    "text",
    [
        "g (double[n] x) => (double[n] y) { [square] y = Mul(x, x) }",
        "g (float[n] x) => (float[n] y) { d = Cast<to = 11>(x) [square] e = Mul(d, d) y = Cast<to = 1>(e) }",
    ],
)
def test_float64_is_refused_when_the_session_opens(without_float64, spy, text):
    with pytest.raises(AdapterError, match=r"square.*computes in float64.*Export the model in float32"):
        Session(parsed(text))
    assert not spy.calls["vkAllocateMemory"]


def test_float64_that_the_host_computes_is_refused_only_at_a_size_that_needs_the_device(without_float64):
    text = """g (float[n] x) => (float[n] y) {
        size = Size(x)
        end = Cast<to = 11>(size)
        places = Range(zero, end, one)
        squares = Mul(places, places)
        narrow = Cast<to = 1>(squares)
        y = Add(x, narrow)
    }"""
    with Session(parsed(text, zero=np.array(0.0), one=np.array(1.0))) as session:
        assert np.array_equal(session.run({"x": np.zeros(9, np.float32)})["y"], np.arange(9) ** 2)
        with pytest.raises(AdapterError, match="computes in float64"):
            session.run({"x": np.zeros(5000, np.float32)})


@pytest.mark.parametrize(("vendor", "family"), [(0x10DE, 2), (0x1002, 0)], ids=["NVIDIA", "AMD"])
def test_only_nvidia_gets_a_queue_that_cannot_draw(edit_answer, spy, vendor, family):
    draws, computes = api().lib.VK_QUEUE_GRAPHICS_BIT, api().lib.VK_QUEUE_COMPUTE_BIT
    offered = [(draws | computes, 1, 64), (computes, 1, 0), (computes, 1, 64)]

    def list_families(_, count, families):
        count[0] = len(offered)
        if families:
            families[0 : len(offered)] = offered

    spy.vkGetPhysicalDeviceQueueFamilyProperties = list_families
    edit_answer("vkGetPhysicalDeviceProperties", lambda core: setattr(core, "vendorID", vendor))
    assert instance_module.instance().devices[0].queue_family == family


def test_without_timestamps_there_are_no_times(own_device):
    device = device_module.open_device(None)
    device.physical = replace(device.physical, timestamp_bits=0)
    with Session(affine()) as session:
        run_affine(session, 5, profile=True)
        assert (session.info().gpu_ms, session.last_step_ms) == (None, None)


def test_a_gpu_builds_its_pipelines_on_several_threads(spy, own_device):
    physical = device_module.open_device(None).physical
    as_gpu = replace(physical, capabilities=replace(physical.capabilities, software=False))
    device_module._devices[physical.adapter.index] = device_module.Device(as_gpu)
    text = "g (float[n] x) => (float[n] y) { a = Abs(x) b = Floor(a) y = Neg(b) }"
    x = noise(9) * 10
    with Session(parsed(text), optimize=False) as session:
        spy.fail("VK_ERROR_OUT_OF_HOST_MEMORY", "vkCreateComputePipelines", after=1)
        with pytest.raises(OutOfMemoryError):
            session.run({"x": x})
        assert np.array_equal(session.run({"x": x})["y"], -np.floor(np.abs(x)))
    assert (spy.objects()["Pipeline"], spy.objects()["ShaderModule"]) == (3, 0)
