from dataclasses import replace

import pytest

from arenascope.vk import device as device_module
from support.vulkan_spy import watch_vulkan


@pytest.fixture
def spy():
    device_module.open_device(None)  # so that only sessions' objects are counted
    with watch_vulkan() as watching:
        yield watching


@pytest.fixture
def own_device(monkeypatch):
    """Sessions of this test open a device that no other test shares."""
    monkeypatch.setattr(device_module, "_devices", {})


@pytest.fixture
def pretend(monkeypatch):
    """Describe the real adapter otherwise: a `software` flag, a `budget` with its usage, `Adapter` fields."""
    device = device_module.open_device(None)

    def describe(*, software=None, budget=None, **fields):
        physical = replace(device.physical, adapter=replace(device.physical.adapter, **fields))
        if software is not None:
            capabilities = replace(physical.capabilities, software=software)
            physical = replace(physical, capabilities=capabilities, reports_budget=False)
        monkeypatch.setattr(device, "physical", physical)
        if budget:
            monkeypatch.setattr(type(physical), "usage_and_budget", lambda _: budget())

    return describe
