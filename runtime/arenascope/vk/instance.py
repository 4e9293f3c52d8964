"""The process's one Vulkan instance, and the adapters that it sees."""

import logging
import os
import threading
import weakref
from contextlib import ExitStack
from typing import Any

from arenascope.errors import AdapterError, OutOfMemoryError, SessionError
from arenascope.stats import Adapter
from arenascope.vk.api import INSTALL_HINT, Api, Handle, api, make_version
from arenascope.vk.physical import PhysicalDevice, describe

_VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"
_validation_log = logging.getLogger("arenascope.validation")


class Instance:
    """With ARENASCOPE_VALIDATION=1, the validation layer's messages go to `arenascope.validation`."""

    def __init__(self) -> None:
        vk = api()
        validate = os.environ.get("ARENASCOPE_VALIDATION") == "1"
        with ExitStack() as cleanup:
            self.handle = _create(vk, validate)
            cleanup.callback(lambda handle: vk.lib.vkDestroyInstance(handle, vk.null), self.handle)
            if validate:
                _log_validation(vk, self.handle, cleanup)
            self.devices = _physical_devices(vk, self.handle, _layer_version(vk) if validate else None)
            # At exit, finalizers run newest first: sessions, then devices, then this.
            self.close = weakref.finalize(self, cleanup.pop_all().close)


_lock = threading.Lock()
_instance: Instance | None = None


def instance() -> Instance:
    """A failure is not remembered, so a driver installed meanwhile is found."""
    global _instance
    with _lock:
        if _instance is None:
            _instance = Instance()
        return _instance


def adapters() -> list[Adapter]:
    """The Vulkan adapters of this machine. Raises `AdapterError` where there is none, and says why."""
    return [device.current_adapter() for device in instance().devices]


def _create(vk: Api, validate: bool) -> Handle:
    lib = vk.lib
    name = vk.ffi.new("char[]", b"Arenascope")
    application = vk.new("VkApplicationInfo", pApplicationName=name, apiVersion=make_version(1, 3))
    layers, layer_owners = vk.strings([_VALIDATION_LAYER] if validate else [])
    extensions, extension_owners = vk.strings(
        ["VK_EXT_debug_utils", "VK_EXT_validation_features"] if validate else []
    )
    checks = vk.ffi.new(
        "VkValidationFeatureEnableEXT[]", [lib.VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT]
    )
    features = vk.new(
        "VkValidationFeaturesEXT", enabledValidationFeatureCount=1, pEnabledValidationFeatures=checks
    )
    info = vk.new(
        "VkInstanceCreateInfo",
        pNext=features if validate else vk.null,
        pApplicationInfo=application,
        enabledLayerCount=len(layer_owners),
        ppEnabledLayerNames=layers,
        enabledExtensionCount=len(extension_owners),
        ppEnabledExtensionNames=extensions,
    )
    handle = vk.ffi.new("VkInstance*")
    result = lib.vkCreateInstance(info, vk.null, handle)
    if result == lib.VK_ERROR_LAYER_NOT_PRESENT and validate:
        raise AdapterError(
            "ARENASCOPE_VALIDATION=1 asks for the Vulkan validation layer, which is not installed. "
            "Install it (on Debian and Ubuntu: vulkan-validationlayers), or set the variable to 0."
        )
    if result in (lib.VK_ERROR_INCOMPATIBLE_DRIVER, lib.VK_ERROR_INITIALIZATION_FAILED):
        raise AdapterError(f"No Vulkan driver was found. {INSTALL_HINT}")
    vk.check("vkCreateInstance", result)
    return handle[0]


def _log_validation(vk: Api, handle: Handle, cleanup: ExitStack) -> None:
    lib = vk.lib

    def report(_severity: int, _kinds: int, data: Any, _user: Any) -> int:
        _validation_log.error("%s", vk.text(data.pMessage))
        return 0

    callback = vk.ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", report)
    info = vk.new(
        "VkDebugUtilsMessengerCreateInfoEXT",
        messageSeverity=lib.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
        | lib.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        # General messages are the loader's remarks on drivers for hardware that is not there.
        messageType=lib.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
        | lib.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        pfnUserCallback=callback,
    )
    messenger = vk.ffi.new("VkDebugUtilsMessengerEXT*")
    create = "vkCreateDebugUtilsMessengerEXT"
    vk.check(create, vk.extension_function(handle, create)(handle, info, vk.null, messenger))
    destroy = vk.extension_function(handle, "vkDestroyDebugUtilsMessengerEXT")
    # Passing the callback along keeps it alive for as long as the layer may call it.
    cleanup.callback(lambda _callback: destroy(handle, messenger[0], vk.null), callback)


def _layer_version(vk: Api) -> int:
    layers = vk.enumerate("vkEnumerateInstanceLayerProperties", "VkLayerProperties")
    return next(int(layer.specVersion) for layer in layers if vk.text(layer.layerName) == _VALIDATION_LAYER)


def _physical_devices(vk: Api, handle: Handle, layer_version: int | None) -> tuple[PhysicalDevice, ...]:
    no_hardware = (
        "A Vulkan driver is installed, but it found no device. If this machine has a GPU, check that you "
        f"may use it (a container or remote session may hide it). {INSTALL_HINT}"
    )
    try:
        handles = vk.enumerate("vkEnumeratePhysicalDevices", "VkPhysicalDevice", handle)
    except OutOfMemoryError:
        raise
    except SessionError as error:
        raise AdapterError(no_hardware) from error
    if not len(handles):
        raise AdapterError(no_hardware)
    return tuple(describe(handle, device, index, layer_version) for index, device in enumerate(handles))
