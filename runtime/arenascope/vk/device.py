"""An open device. Sessions on one adapter share it, with its queue and pipelines, but no memory."""

import threading
import weakref
from contextlib import ExitStack

from arenascope.errors import AdapterError, OutOfMemoryError, SessionError
from arenascope.vk.api import Handle, api
from arenascope.vk.instance import instance
from arenascope.vk.physical import PhysicalDevice, feature_members
from arenascope.vk.pipelines import PipelineStore
from arenascope.vk.selection import choose_adapter


class Device:
    """It is destroyed when nothing refers to it: at exit, or once it is lost and its sessions are closed."""

    def __init__(self, physical: PhysicalDevice) -> None:
        vk = api()
        self.physical = physical
        self.lost = False
        self.queue_lock = threading.Lock()
        with ExitStack() as cleanup:
            cleanup.callback(lambda _kept: None, instance())  # the instance must outlive its devices
            self.handle = _create(physical)
            cleanup.callback(lambda handle: vk.lib.vkDestroyDevice(handle, vk.null), self.handle)
            queue = vk.ffi.new("VkQueue*")
            vk.lib.vkGetDeviceQueue(self.handle, physical.queue_family, 0, queue)
            self.queue = queue[0]
            self.pipelines = PipelineStore(self.handle, physical, cleanup)
            self.close = weakref.finalize(self, cleanup.pop_all().close)


_lock = threading.Lock()
_devices: dict[int, Device] = {}


def open_device(request: int | str | None) -> Device:
    """The shared device of the adapter that `request` names; a new one where the last was lost."""
    physical = instance().devices
    index = choose_adapter([device.adapter for device in physical], request).index
    with _lock:
        if index in _devices and _devices[index].lost:
            del _devices[index]
        if index not in _devices:
            _devices[index] = Device(physical[index])
        return _devices[index]


def _create(physical: PhysicalDevice) -> Handle:
    vk = api()
    features = []
    for type_name, names in physical.features.items():
        features.append(vk.new(type_name))
        for name in names:
            setattr(feature_members(features[-1]), name, 1)
    priority = vk.ffi.new("float[]", [1.0])
    queue = vk.new(
        "VkDeviceQueueCreateInfo",
        queueFamilyIndex=physical.queue_family,
        queueCount=1,
        pQueuePriorities=priority,
    )
    extensions, owners = vk.strings(list(physical.extensions))
    info = vk.new(
        "VkDeviceCreateInfo",
        pNext=vk.chain(*features),
        queueCreateInfoCount=1,
        pQueueCreateInfos=queue,
        enabledExtensionCount=len(owners),
        ppEnabledExtensionNames=extensions,
    )
    try:
        return vk.create("vkCreateDevice", "VkDevice", physical.handle, info)
    except OutOfMemoryError:
        raise
    except SessionError as error:
        raise AdapterError(f"{physical.adapter.name} could not be opened. {error}") from error
