"""A session through the C API, the only way to the arena's counters.

The wheel's shared library is a second copy of the runtime, apart from the one inside the Python bindings, so
the whole session has to be made here. The process ends with its sessions, and what lives that long is
never released.
"""

from __future__ import annotations

import ctypes
import time
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from .bindings import CPU, CUDA, NUMPY, RELEASE, is_built_in
from .c_api import Api, array, native_path, texts
from .kept import Kept
from .wire import STRING, Tensor

_LOG_WARNINGS = 2
_DEVICE_ALLOCATOR, _ARENA_ALLOCATOR = 0, 1
_SETTERS = {
    "graph_optimization_level": "SetSessionGraphOptimizationLevel",
    "execution_mode": "SetSessionExecutionMode",
    "intra_op_num_threads": "SetIntraOpNumThreads",
    "inter_op_num_threads": "SetInterOpNumThreads",
}
_DISABLERS = {"enable_mem_pattern": "DisableMemPattern", "enable_cpu_mem_arena": "DisableCpuMemArena"}


def library_for(provider: str) -> str | None:
    """The installation's shared library, if it has one that gives counters for this provider."""
    if RELEASE < (1, 23) or provider not in (CPU, CUDA) or not is_built_in(provider):
        return None
    folder = Path(onnxruntime.__file__).parent / "capi"
    patterns = ("libonnxruntime.so*", "onnxruntime.dll", "libonnxruntime.*dylib")
    return next((str(path) for pattern in patterns for path in folder.glob(pattern)), None)


class Session:
    can_profile = RELEASE >= (1, 25)

    def __init__(self, library: str, path: str, settings: dict[str, Any]) -> None:
        api = self._api = Api(library)
        environment = api.get("CreateEnv", _LOG_WARNINGS, b"arenascope")
        api.call("DisableTelemetryEvents", environment)
        self._heap = api.get("GetAllocatorWithDefaultOptions")
        self._host = api.get("CreateMemoryInfo", b"Cpu", _DEVICE_ALLOCATOR, 0, 0)
        options = self._options(settings)
        if settings["provider"] == CUDA:
            given, cuda = settings["provider_options"], api.get("CreateCUDAProviderOptions")
            api.call(
                "UpdateCUDAProviderOptions", cuda, texts(given), texts(given.values()), c_size_t(len(given))
            )
            api.call("SessionOptionsAppendExecutionProvider_CUDA_V2", options, cuda)
            memory = api.get("CreateMemoryInfo", b"Cuda", _ARENA_ALLOCATOR, int(given.get("device_id", 0)), 0)
        else:
            memory = api.get("CreateMemoryInfo", b"Cpu", _ARENA_ALLOCATOR, 0, 0)
        self._set_up_memory(environment, options, memory, settings)
        self._session = api.get("CreateSession", environment, native_path(path), options)
        self._arena = api.get("CreateAllocator", self._session, memory)
        self.inputs, self.outputs = self._signature("Input"), self._signature("Output")

    def counters(self) -> dict[str, int]:
        """Empty where the arena is turned off."""
        pairs = self._api.get("AllocatorGetStats", self._arena)
        keys, values, count = POINTER(c_char_p)(), POINTER(c_char_p)(), c_size_t()
        self._api.void("GetKeyValuePairs", pairs, byref(keys), byref(values), byref(count))
        counters = {
            key.decode(): int(value) for key, value in zip(keys[: count.value], values[: count.value])
        }
        self._api.void("ReleaseKeyValuePairs", pairs)
        return counters

    def run(
        self,
        inputs: list[Tensor],
        config: dict[str, str],
        profile: str | None,
        outputs: list[Tensor] | None,
        stopped: bool = False,
        kept: Kept | None = None,
    ) -> float:
        api = self._api
        with ExitStack() as releases:
            options = api.get("CreateRunOptions")
            releases.callback(api.void, "ReleaseRunOptions", options)
            for key, value in config.items():
                api.call("AddRunConfigEntry", options, key.encode(), value.encode())
            if profile:
                api.call("RunOptionsEnableProfiling", options, native_path(profile))
            if stopped:
                api.call("RunOptionsSetTerminate", options)
            feeds = kept.taken(self.inputs) if kept else {}
            feeds.update((each.name, self._value(each, releases)) for each in inputs)
            values = array(c_void_p, feeds.values())
            given, wanted = texts(feeds), texts(name for name, *_ in self.outputs)
            results = (c_void_p * len(wanted))()
            arguments = (given, values, c_size_t(len(given)), wanted, c_size_t(len(wanted)), results)
            started = time.perf_counter()
            api.call("Run", self._session, options, *arguments)
            seconds = time.perf_counter() - started
            for (name, element_type, _), result in zip(self.outputs, map(c_void_p, results)):
                release = partial(api.void, "ReleaseValue", result)
                if kept and element_type in NUMPY and element_type != STRING:
                    shape, data = self._contents(result)
                    if kept.offer(
                        name, result, np.frombuffer(data, NUMPY[element_type]).reshape(shape), release
                    ):
                        continue
                releases.callback(release)
                if outputs is not None and element_type not in (0, STRING):
                    outputs.append(self._copied(name, element_type, result))
        return seconds

    def _set_up_memory(self, environment: Any, options: Any, memory: Any, settings: dict[str, Any]) -> None:
        if settings["registers_arena"]:
            keys, values = texts(settings["arena"]), array(c_size_t, settings["arena"].values())
            arena = self._api.get("CreateArenaCfgV2", keys, values, c_size_t(len(keys)))
            given = settings["provider_options"]
            listed = texts(given), texts(given.values()), c_size_t(len(given))
            provider = settings["provider"].encode()
            self._api.call("CreateAndRegisterAllocatorV2", environment, provider, memory, arena, *listed)

    def _options(self, settings: dict[str, Any]) -> Any:
        options = self._api.get("CreateSessionOptions")
        for name, value in settings["session"].items():
            if name == "optimized_model_filepath":
                self._api.call("SetOptimizedModelFilePath", options, native_path(value))
            elif name in _SETTERS:
                self._api.call(_SETTERS[name], options, value)
            elif not value:
                self._api.call(_DISABLERS[name], options)
        for key, value in settings["config"].items():
            self._api.call("AddSessionConfigEntry", options, key.encode(), value.encode())
        return options

    def _signature(self, side: str) -> list[tuple[str, int, list[Any] | None]]:
        api = self._api
        described: list[tuple[str, int, list[Any] | None]] = []
        count = api.get(f"SessionGet{side}Count", self._session, kind=c_size_t).value
        for index in map(c_size_t, range(count)):
            name = api.get(f"SessionGet{side}Name", self._session, index, self._heap, kind=c_char_p).value
            info = api.get(
                "CastTypeInfoToTensorInfo", api.get(f"SessionGet{side}TypeInfo", self._session, index)
            )
            if not info:  # a sequence or a map
                described.append((name.decode(), 0, None))
                continue
            sizes = self._sizes(info)
            labels = (c_char_p * len(sizes))()
            api.call("GetSymbolicDimensions", info, labels, c_size_t(len(sizes)))
            shape = [size if size >= 0 else label.decode() or None for size, label in zip(sizes, labels)]
            described.append((name.decode(), api.get("GetTensorElementType", info, kind=c_int).value, shape))
        return described

    def _sizes(self, info: c_void_p) -> list[int]:
        sizes = (c_int64 * self._api.get("GetDimensionsCount", info, kind=c_size_t).value)()
        self._api.call("GetDimensions", info, sizes, c_size_t(len(sizes)))
        return list(sizes)

    def _value(self, tensor: Tensor, releases: ExitStack) -> Any:
        """Numbers stay where they were received, outside the arena, as a caller's own arrays do."""
        api = self._api
        layout = (array(c_int64, tensor.shape), c_size_t(len(tensor.shape)), tensor.element_type)
        size = c_size_t(len(tensor.data))
        if tensor.element_type == STRING:
            value = api.get("CreateTensorAsOrtValue", self._heap, *layout)
            api.call("FillStringTensor", value, texts(tensor.data), size)
        else:
            start = c_void_p(ctypes.addressof(c_char.from_buffer(tensor.data.obj)))
            value = api.get("CreateTensorWithDataAsOrtValue", self._host, start, size, *layout)
        releases.callback(api.void, "ReleaseValue", value)
        return value

    def _copied(self, name: str, element_type: int, value: c_void_p) -> Tensor:
        shape, data = self._contents(value)
        return Tensor(name, element_type, shape, bytes(data))

    def _contents(self, value: c_void_p) -> tuple[list[int], Any]:
        """Its shape, and its bytes where they lie."""
        info = self._api.get("GetTensorTypeAndShape", value)
        shape = self._sizes(info)
        self._api.void("ReleaseTensorTypeAndShapeInfo", info)
        size = self._api.get("GetTensorSizeInBytes", value, kind=c_size_t).value
        start = self._api.get("GetTensorMutableData", value).value
        return shape, (c_char * size).from_address(start) if size else b""
