"""Choosing among adapters and heaps, described as real drivers report them."""

from itertools import permutations

import pytest

from arenascope import Adapter, AdapterError, Heap, choose_adapter
from arenascope.units import GIB, MIB
from arenascope.vk.selection import MemoryType, device_memory_types, staging_memory_types


def described(index, name, kind, memory, missing=()):
    heaps = (Heap(memory, True),)
    return Adapter(index, name, kind, "1.3.0", "driver", "1", heaps, memory, GIB, 32768, 32, False, missing)


SOFTWARE = described(0, "llvmpipe (LLVM 15.0.1, 256 bits)", "software", 128 * GIB)
INTEGRATED = described(1, "Intel(R) UHD Graphics 770", "integrated", 48 * GIB)
SMALL = described(2, "NVIDIA GeForce GTX 1650", "discrete", 4 * GIB)
LARGE = described(3, "NVIDIA GeForce RTX 4090", "discrete", 24 * GIB)
OLD = described(4, "Radeon HD 7970", "discrete", 32 * GIB, ("bufferDeviceAddress", "shaderInt64"))
ALL = [SOFTWARE, INTEGRATED, SMALL, LARGE, OLD]


@pytest.mark.parametrize(
    ("present", "best"),
    [
        ([SOFTWARE, INTEGRATED, SMALL], SMALL),
        ([SOFTWARE, INTEGRATED], INTEGRATED),
        ([SMALL, LARGE], LARGE),
        ([OLD, SOFTWARE], SOFTWARE),
    ],
)
def test_the_default_goes_by_kind_before_size_in_any_order(present, best):
    assert {choose_adapter(order) for order in permutations(present)} == {best}


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        (0, SOFTWARE),
        ("1", INTEGRATED),
        ("Software", SOFTWARE),
        ("discrete", LARGE),
        ("uhd", INTEGRATED),
        ("nvidia", LARGE),
        ("1650", SMALL),
    ],
)
def test_a_request_is_an_index_a_kind_or_part_of_a_name(wanted, chosen):
    assert choose_adapter(ALL, wanted) == chosen


@pytest.mark.parametrize("wanted", [9, -1, "7", "Apple", "virtual", 1.5])
def test_an_adapter_that_does_not_exist_lists_those_that_do(wanted):
    with pytest.raises(AdapterError) as refusal:
        choose_adapter(ALL, wanted)
    assert all(adapter.name in str(refusal.value) for adapter in ALL)


def test_missing_features_are_named_with_the_way_out():
    with pytest.raises(AdapterError, match=r"7970 lacks bufferDeviceAddress, shaderInt64.*llvmpipe"):
        choose_adapter([SOFTWARE, OLD], "radeon")


def mappable(heap, **flags):
    return MemoryType(heap, host_visible=True, host_coherent=True, **flags)


def test_a_card_uses_its_own_memory_and_cached_system_memory():
    heaps = [Heap(256 * MIB, True), Heap(64 * GIB, False), Heap(8 * GIB, True)]
    types = [
        mappable(0, device_local=True),
        MemoryType(1),
        MemoryType(2, device_local=True, special=True),
        mappable(2, device_local=True),
        MemoryType(2, device_local=True),
        mappable(1),
        mappable(1, host_cached=True),
    ]
    assert device_memory_types(types, heaps) == [4, 3]
    assert staging_memory_types(types)[:2] == [6, 5]


@pytest.mark.parametrize(("own_bytes", "chosen"), [(256 * MIB, [1, 3]), (15 * GIB, [0]), (96 * GIB, [0])])
def test_an_integrated_gpu_takes_its_largest_heap_and_a_card_its_own(own_bytes, chosen):
    heaps = [Heap(own_bytes, True), Heap(15 * GIB, False), Heap(256 * MIB, True)]
    types = [
        MemoryType(0, device_local=True),
        mappable(1),
        mappable(2, device_local=True),
        mappable(1, host_cached=True),
    ]
    assert device_memory_types(types, heaps, integrated=True) == chosen
    assert device_memory_types(types, heaps) == [0]


def test_shared_memory_serves_both_purposes():
    types = [
        MemoryType(0, device_local=True),
        mappable(0, device_local=True),
        mappable(0, device_local=True, host_cached=True),
        MemoryType(0, device_local=True, host_visible=True, host_cached=True),
    ]
    assert device_memory_types(types, [Heap(16 * GIB, True)])[0] == 0
    assert staging_memory_types(types) == [2, 1]
