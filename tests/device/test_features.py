"""Adapters that differ from the one at hand, made by editing what its driver answers."""

from dataclasses import replace

import numpy as np
import pytest

from arenascope import AdapterError, OutOfMemoryError, Session, adapters
from arenascope.vk import device as device_module
from arenascope.vk import instance as instance_module
from arenascope.vk.api import api, make_version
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
    assert (capabilities.subgroup_size, capabilities.cooperative_shapes) == (0, ())  # nothing promises a size


def test_a_subgroup_size_that_may_vary_is_pinned(edit_answer):
    def widen(properties):
        linked(properties, "VkPhysicalDeviceVulkan13Properties").minSubgroupSize //= 2

    edit_answer("vkGetPhysicalDeviceProperties2", widen)
    physical = device_module.open_device(None).physical
    assert physical.capabilities.subgroup_size == physical.pins_subgroup_size * physical.adapter.subgroup_size
    with Session(affine()) as session:
        run_affine(session, 5)


def test_a_kernel_that_needs_an_optional_feature_is_refused_by_name(own_device):
    physical = device_module.open_device(None).physical
    features = {
        structure: tuple(name for name in names if name != "shaderFloat64")
        for structure, names in physical.features.items()
    }
    device_module._devices[physical.adapter.index] = device_module.Device(
        replace(physical, features=features)
    )
    with (
        Session(parsed("g (double[n] x) => (double[n] y) { y = Mul(x, x) }")) as session,
        pytest.raises(AdapterError, match="lacks shaderFloat64"),
    ):
        session.run({"x": np.ones(2)})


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
