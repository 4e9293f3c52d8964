"""A session through the Python bindings, which know every provider and version but show no counters."""

from __future__ import annotations

import importlib
import pkgutil
import time
from contextlib import suppress
from typing import Any

import numpy as np
import onnxruntime as ort

from .kept import Kept
from .wire import STRING, Tensor

VERSION: str = ort.__version__
RELEASE = tuple(int(part) for part in VERSION.split(".")[:2])
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

# ONNX's number for a type, by the name that the bindings use. Those up to `complex128` are numpy's too.
_TYPES = {
    "float": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "string": 8,
    "bool": 9,
    "float16": 10,
    "double": 11,
    "uint32": 12,
    "uint64": 13,
    "complex64": 14,
    "complex128": 15,
    "bfloat16": 16,
}
NUMPY = {number: "float32" if name == "float" else name for name, number in _TYPES.items() if number < 16}


def _plugins() -> dict[str, Any]:
    """Providers that come as packages of their own, such as onnxruntime-ep-webgpu."""
    found = {}
    if hasattr(ort, "register_execution_provider_library"):
        for module in pkgutil.iter_modules():
            if module.name.startswith("onnxruntime_ep_"):
                with suppress(Exception):  # a broken plugin must not take the other providers away
                    plugin = importlib.import_module(module.name)
                    found.update(dict.fromkeys(plugin.get_ep_names(), plugin))
    return found


def providers() -> list[str]:
    """Azure's is left out: it calls a service, and runs no graph."""
    names = dict.fromkeys([*ort.get_available_providers(), *_plugins()])
    return [name for name in names if name != "AzureExecutionProvider"]


def is_built_in(provider: str) -> bool:
    return provider in ort.get_available_providers()


def load_libraries(provider: str) -> None:
    """CUDA and cuDNN as pip installs them are on no search path."""
    if provider in (CUDA, "TensorrtExecutionProvider") and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()


class Session:
    can_profile = False

    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        provider, options = settings["provider"], _session_options(settings)
        chosen = None
        if is_built_in(provider):
            chosen = [(provider, settings["provider_options"])]
        else:
            ort.register_execution_provider_library(provider, _plugins()[provider].get_library_path())
            devices = [device for device in ort.get_ep_devices() if device.ep_name == provider]
            if not devices:
                raise RuntimeError(f"{provider} finds no device.")
            options.add_provider_for_devices(devices[:1], settings["provider_options"])
        self._session = ort.InferenceSession(path, options, providers=chosen)
        self._session.disable_fallback()
        if provider not in self._session.get_providers():  # the bindings go on with the CPU, and only warn
            raise RuntimeError(f"{provider} did not start.")
        self.inputs = [_described(each) for each in self._session.get_inputs()]
        self.outputs = [_described(each) for each in self._session.get_outputs()]

    def counters(self) -> dict[str, int]:
        return {}

    def run(
        self,
        inputs: list[Tensor],
        config: dict[str, str],
        profile: str | None,
        outputs: list[Tensor] | None,
        stopped: bool = False,
        kept: Kept | None = None,
    ) -> float:
        options = ort.RunOptions()
        options.terminate = stopped
        for key, value in config.items():
            options.add_run_config_entry(key, value)
        feeds = kept.taken(self.inputs) if kept else {}
        feeds.update((each.name, _array(each)) for each in inputs)
        started = time.perf_counter()
        results = self._session.run(None, feeds, options)
        seconds = time.perf_counter() - started
        for (name, *_), array in zip(self.outputs, results):
            if kept and isinstance(array, np.ndarray):
                kept.offer(name, array, array, lambda: None)
        if outputs is not None:
            numbers = {np.dtype(name): number for number, name in NUMPY.items() if number != STRING}
            for (name, *_), array in zip(self.outputs, results):
                if isinstance(array, np.ndarray) and array.dtype in numbers:
                    outputs.append(Tensor(name, numbers[array.dtype], array.shape, array.tobytes()))
        return seconds


def _session_options(settings: dict[str, Any]) -> Any:
    options = ort.SessionOptions()
    kinds = {"graph_optimization_level": ort.GraphOptimizationLevel, "execution_mode": ort.ExecutionMode}
    for name, value in settings["session"].items():
        setattr(options, name, kinds[name](value) if name in kinds else value)
    for key, value in settings["config"].items():
        options.add_session_config_entry(key, value)
    if settings["registers_arena"]:
        if settings["provider"] != CPU:
            raise RuntimeError(f"This build of {settings['provider']} cannot share an arena.")
        memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg(settings["arena"]))
    return options


def _described(value: Any) -> tuple[str, int, list[Any] | None]:
    """Its name, type and shape. The type of what is no tensor is 0."""
    element_type = _TYPES.get(value.type[len("tensor(") : -1], 0) if value.type.startswith("tensor(") else 0
    return value.name, element_type, value.shape if element_type else None


def _array(tensor: Tensor) -> Any:
    if tensor.element_type == STRING:
        return np.array(tensor.data, object).reshape(tensor.shape)
    if tensor.element_type not in NUMPY:
        raise TypeError(f"The Python bindings cannot take the type of input {tensor.name}.")
    return np.frombuffer(tensor.data, NUMPY[tensor.element_type]).reshape(tensor.shape)
