"""What a driver says about one of its devices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from arenascope.errors import AdapterError
from arenascope.ir.step import Capabilities
from arenascope.stats import Adapter, Heap
from arenascope.units import GIB, MIB
from arenascope.vk.api import Api, Handle, api, format_version, make_version
from arenascope.vk.selection import MemoryType, device_memory_types, staging_memory_types
from arenascope.vk.spirv import FloatModes, offered_float_modes

_MAX_BLOCK_BYTES = 4 * GIB - MIB  # so that a byte offset inside any tensor fits 32 bits

_REQUIRED_FEATURES = {
    "VkPhysicalDeviceFeatures2": ("shaderInt64",),
    "VkPhysicalDeviceVulkan11Features": ("storageBuffer16BitAccess",),
    "VkPhysicalDeviceVulkan12Features": (
        "bufferDeviceAddress",
        "scalarBlockLayout",
        "storageBuffer8BitAccess",
    ),
}
_OPTIONAL_FEATURES = {
    "VkPhysicalDeviceFeatures2": ("shaderFloat64", "shaderInt16"),
    "VkPhysicalDeviceVulkan12Features": (
        "shaderFloat16",
        "shaderInt8",
        "shaderSubgroupExtendedTypes",
        "vulkanMemoryModel",
        "vulkanMemoryModelDeviceScope",
    ),
    "VkPhysicalDeviceVulkan13Features": ("subgroupSizeControl", "computeFullSubgroups", "maintenance4"),
    "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": ("cooperativeMatrix",),
}
_COOPERATIVE_FEATURES = {"cooperativeMatrix", "shaderFloat16", "vulkanMemoryModel", "computeFullSubgroups"}
_BUDGET_EXTENSION = "VK_EXT_memory_budget"
_COOPERATIVE_EXTENSION = "VK_KHR_cooperative_matrix"
_COOPERATIVE_SINCE = make_version(1, 3) + 255
_KIND_BY_DEVICE_TYPE = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
_NVIDIA, _INTEL = 0x10DE, 0x8086


@dataclass(frozen=True)
class PhysicalDevice:
    """An adapter, and all that is needed to open it."""

    handle: Handle
    adapter: Adapter
    capabilities: Capabilities
    features: Mapping[str, tuple[str, ...]]  # those to enable, by structure
    extensions: tuple[str, ...]
    queue_family: int
    device_types: tuple[int, ...]
    staging_types: tuple[int, ...]
    heap: int
    reports_budget: bool
    pins_subgroup_size: bool  # the size may vary unless a pipeline asks for one
    float_modes: FloatModes
    uniform_alignment: int
    timestamp_bits: int
    timestamp_ms: float  # one tick
    cache_name: str  # differs wherever a pipeline cache would

    def has(self, feature: str) -> bool:
        return any(feature in names for names in self.features.values())

    def require(self, features: Iterable[str], subject: str) -> None:
        if not (missing := sorted(feature for feature in features if not self.has(feature))):
            return
        if "shaderFloat64" in missing:
            raise AdapterError(
                f"{subject}: this computes in float64, and {self.adapter.name} has no such type (it lacks "
                "shaderFloat64). Export the model in float32, or choose another adapter."
            )
        raise AdapterError(
            f"{subject}: {self.adapter.name} lacks {', '.join(missing)}. Choose another adapter."
        )

    def budgets(self) -> list[tuple[int, int]] | None:
        """This process's usage and budget in each heap, now."""
        if not self.reports_budget:
            return None
        vk = api()
        budget = vk.new("VkPhysicalDeviceMemoryBudgetPropertiesEXT")
        vk.lib.vkGetPhysicalDeviceMemoryProperties2(
            self.handle, vk.new("VkPhysicalDeviceMemoryProperties2", pNext=budget)
        )
        return [(budget.heapUsage[heap], budget.heapBudget[heap]) for heap in range(len(self.adapter.heaps))]

    def usage_and_budget(self) -> tuple[int, int] | None:
        """Of the heap that weights and arena go to."""
        budgets = self.budgets()
        return budgets[self.heap] if budgets else None

    def current_adapter(self) -> Adapter:
        budgets = self.budgets()
        if budgets is None:
            return self.adapter
        pairs = zip(self.adapter.heaps, budgets, strict=True)
        return replace(self.adapter, heaps=tuple(replace(h, budget_bytes=now[1]) for h, now in pairs))


def feature_members(structure: Any) -> Any:
    """Where a features structure keeps its flags."""
    return getattr(structure, "features", structure)


def describe(instance: Handle, handle: Handle, index: int, layer_version: int | None) -> PhysicalDevice:
    """`layer_version` is that of the validation layer, if it is on."""
    vk = api()
    # Members such as `.limits` point into their parent, which must outlive them.
    core = vk.ffi.new("VkPhysicalDeviceProperties*")
    vk.lib.vkGetPhysicalDeviceProperties(handle, core)
    version = core.apiVersion
    listed = vk.enumerate("vkEnumerateDeviceExtensionProperties", "VkExtensionProperties", handle, vk.null)
    offered = {vk.text(extension.extensionName) for extension in listed}
    if layer_version is not None and layer_version < _COOPERATIVE_SINCE:
        # Such a layer, as in Debian 12, reports every use as an error.
        offered.discard(_COOPERATIVE_EXTENSION)
    features = _features(vk, handle, version, offered)
    enabled = {name for names in features.values() for name in names}
    since11, since12, since13 = _properties(vk, handle, version)
    family, timestamp_bits = _compute_queue(vk, handle, without_graphics=core.vendorID == _NVIDIA)
    heaps, types = _memory(vk, handle)
    kind = _KIND_BY_DEVICE_TYPE.get(core.deviceType, "other")
    device_types = device_memory_types(types, heaps, integrated=kind == "integrated")
    heap = types[device_types[0]].heap if device_types else 0

    missing = [name for names in _REQUIRED_FEATURES.values() for name in names if name not in enabled]
    if version < make_version(1, 2):
        missing = ["Vulkan 1.2"]
    if family < 0:
        missing.append("a compute queue")
    if not device_types:
        missing.append("device memory")

    compute = vk.lib.VK_SHADER_STAGE_COMPUTE_BIT
    fixed_size = 0 < since13.minSubgroupSize == since13.maxSubgroupSize
    pins_size = not fixed_size and bool(since13.requiredSubgroupSizeStages & compute)
    operations = since11.subgroupSupportedOperations if since11.subgroupSupportedStages & compute else 0
    few_registers = core.vendorID == _INTEL
    # On Intel the cooperative kernel spills with every tile, and most of those GPUs only emulate matrices.
    cooperative = enabled >= _COOPERATIVE_FEATURES and (fixed_size or pins_size) and not few_registers
    capabilities = Capabilities(
        software=kind == "software",
        shared_bytes=core.limits.maxComputeSharedMemorySize,
        max_invocations=min(
            core.limits.maxComputeWorkGroupInvocations, core.limits.maxComputeWorkGroupSize[0]
        ),
        subgroup_size=since11.subgroupSize if fixed_size or pins_size else 0,
        subgroup_shuffle=bool(operations & vk.lib.VK_SUBGROUP_FEATURE_SHUFFLE_BIT),
        fma_rounds_once=core.vendorID == _NVIDIA,
        packing_rounds=core.vendorID == _NVIDIA,
        few_registers=few_registers,
        matrix_side=_matrix_side(vk, instance, handle) if cooperative else 0,
    )
    allocation_limits = (since11.maxMemoryAllocationSize, since13.maxBufferSize, _MAX_BLOCK_BYTES)
    adapter = Adapter(
        index=index,
        name=vk.text(core.deviceName),
        kind=kind,
        api_version=format_version(version),
        driver=vk.text(since12.driverName) or "unknown",
        driver_version=vk.text(since12.driverInfo) or _driver_version(core.vendorID, core.driverVersion),
        heaps=heaps,
        memory_bytes=heaps[heap].size_bytes if device_types else 0,
        max_allocation_bytes=min(filter(None, allocation_limits)) // MIB * MIB,
        max_shared_bytes=capabilities.shared_bytes,
        subgroup_size=since11.subgroupSize,
        cooperative_matrices=bool(capabilities.matrix_side),
        missing_features=tuple(missing),
        uses_host_memory=bool(device_types) and not heaps[heap].device_local,
    )
    return PhysicalDevice(
        handle=handle,
        adapter=adapter,
        capabilities=capabilities,
        features=features,
        extensions=tuple(name for name in (_BUDGET_EXTENSION, _COOPERATIVE_EXTENSION) if name in offered),
        queue_family=family,
        device_types=tuple(device_types),
        staging_types=tuple(staging_memory_types(types)),
        heap=heap,
        # A software driver's "usage" is that of the whole system's RAM.
        reports_budget=_BUDGET_EXTENSION in offered and kind != "software" and not missing,
        pins_subgroup_size=pins_size,
        float_modes=offered_float_modes(since12),
        uniform_alignment=max(16, core.limits.minUniformBufferOffsetAlignment),
        timestamp_bits=timestamp_bits,
        timestamp_ms=core.limits.timestampPeriod / 1e6,
        cache_name=f"{core.vendorID:x}-{core.deviceID:x}-{bytes(core.pipelineCacheUUID).hex()}",
    )


def _features(vk: Api, handle: Handle, version: int, extensions: set[str]) -> dict[str, tuple[str, ...]]:
    """The wanted features that the device has. It may be asked only about structures that it knows."""
    if version < make_version(1, 2):
        return {}
    names = list(_REQUIRED_FEATURES)
    if version >= make_version(1, 3):
        names.append("VkPhysicalDeviceVulkan13Features")
    if _COOPERATIVE_EXTENSION in extensions:
        names.append("VkPhysicalDeviceCooperativeMatrixFeaturesKHR")
    structures = {name: vk.new(name) for name in names}
    vk.lib.vkGetPhysicalDeviceFeatures2(handle, vk.chain(*structures.values()))
    return {
        name: tuple(
            feature
            for feature in _REQUIRED_FEATURES.get(name, ()) + _OPTIONAL_FEATURES.get(name, ())
            if getattr(feature_members(structure), feature)
        )
        for name, structure in structures.items()
    }


def _properties(vk: Api, handle: Handle, version: int) -> list[Any]:
    """The properties of Vulkan 1.1, 1.2 and 1.3; all zero where the device is older."""
    structures = [vk.new(f"VkPhysicalDeviceVulkan1{minor}Properties") for minor in (1, 2, 3)]
    if version >= make_version(1, 2):
        known = structures if version >= make_version(1, 3) else structures[:2]
        vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.chain(vk.new("VkPhysicalDeviceProperties2"), *known))
    return structures


def _compute_queue(vk: Api, handle: Handle, *, without_graphics: bool) -> tuple[int, int]:
    """A queue family for compute, with timestamps if there is one, and their bits; -1 for none.

    On a queue that cannot draw, an NVIDIA core has twice the shared memory for its workgroups.
    """
    count = vk.ffi.new("uint32_t*")
    vk.lib.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, vk.null)
    families = vk.ffi.new("VkQueueFamilyProperties[]", count[0])
    vk.lib.vkGetPhysicalDeviceQueueFamilyProperties(handle, count, families)
    unwanted = vk.lib.VK_QUEUE_GRAPHICS_BIT if without_graphics else 0
    usable = [
        (not family.timestampValidBits, family.queueFlags & unwanted, index, family.timestampValidBits)
        for index, family in enumerate(families)
        if family.queueFlags & vk.lib.VK_QUEUE_COMPUTE_BIT
    ]
    return min(usable)[2:] if usable else (-1, 0)


def _memory(vk: Api, handle: Handle) -> tuple[tuple[Heap, ...], list[MemoryType]]:
    lib = vk.lib
    memory = vk.ffi.new("VkPhysicalDeviceMemoryProperties*")
    lib.vkGetPhysicalDeviceMemoryProperties(handle, memory)
    heaps = tuple(
        Heap(heap.size, bool(heap.flags & lib.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT))
        for heap in memory.memoryHeaps[0 : memory.memoryHeapCount]
    )
    types = [
        MemoryType(
            heap=kind.heapIndex,
            device_local=bool(kind.propertyFlags & lib.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT),
            host_visible=bool(kind.propertyFlags & lib.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT),
            host_coherent=bool(kind.propertyFlags & lib.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT),
            host_cached=bool(kind.propertyFlags & lib.VK_MEMORY_PROPERTY_HOST_CACHED_BIT),
            special=kind.propertyFlags >= lib.VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT,
        )
        for kind in memory.memoryTypes[0 : memory.memoryTypeCount]
    ]
    return heaps, types


def _matrix_side(vk: Api, instance: Handle, handle: Handle) -> int:
    lib = vk.lib
    name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    query = vk.extension_function(instance, name)
    count = vk.ffi.new("uint32_t*")
    vk.check(name, query(handle, count, vk.null))
    blank = {"sType": lib.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
    kinds = vk.ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
    vk.check(name, query(handle, count, kinds))
    half, single, subgroup = 0, 1, 3  # VkComponentTypeKHR and VkScopeKHR
    shapes = [
        (kind.MSize, kind.NSize, kind.KSize)
        for kind in kinds
        if (kind.AType, kind.BType, kind.CType, kind.ResultType) == (half, half, single, single)
        and kind.scope == subgroup
        and not kind.saturatingAccumulation
    ]
    return next((side for side in (16, 8) if (side, side, side) in shapes), 0)


def _driver_version(vendor: int, version: int) -> str:
    """For drivers that do not spell theirs out."""
    return f"{version >> 22}.{version >> 14 & 0xFF}" if vendor == _NVIDIA else format_version(version)
