"""A session whose arena is replaced by an allocator that notes every call, for a prediction to learn from."""

from __future__ import annotations

import ctypes
import sys
import time
from ctypes import CFUNCTYPE, byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from . import c_session
from .bindings import CUDA
from .c_api import Api, native_path

_ALLOCATE = CFUNCTYPE(c_void_p, c_void_p, c_size_t)
_ALLOCATE_ON_STREAM = CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_void_p)
_FREE = CFUNCTYPE(None, c_void_p, c_void_p)
_DESCRIBE = CFUNCTYPE(c_void_p, c_void_p)
_ALLOCATOR_VERSION = 23
_DEVICE_ALLOCATOR = 0


class _OrtAllocator(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("Alloc", _ALLOCATE),
        ("Free", _FREE),
        ("Info", _DESCRIBE),
        ("Reserve", _ALLOCATE),
        ("GetStats", c_void_p),
        ("AllocOnStream", _ALLOCATE_ON_STREAM),
    )


class Session(c_session.Session):
    def __init__(self, library: str, path: str, settings: dict[str, Any], folder: str) -> None:
        self._folder = Path(folder)
        self._calls: list[tuple[int, int, int, bool, int]] = []
        self._streams: dict[int | None, int] = {None: 0}
        super().__init__(library, path, settings)

    def counters(self) -> dict[str, int]:
        return {}

    def end_trace(self) -> dict[str, Any]:
        """Each call as its time on the profile's clock, address, size (0 for a release), kind and stream."""
        start = self._api.get("SessionGetProfilingStartTimeNs", self._session, kind=c_uint64).value
        # The profile's clock is the time of day in some C++ libraries, and a steady one in others.
        steady, day = time.perf_counter_ns(), time.time_ns()
        if abs(day - start) < abs(steady - start):
            start -= _day_ahead()
        calls = [((ns - start) / 1000, *rest) for ns, *rest in self._calls]
        self._api.get("SessionEndProfiling", self._session, self._heap)
        return {"calls": calls, "profile": str(next(self._folder.iterdir()))}

    def _set_up_memory(self, environment: Any, options: Any, memory: Any, settings: dict[str, Any]) -> None:
        api, on_gpu = self._api, settings["provider"] == CUDA
        device = int(settings["provider_options"].get("device_id", 0))
        self._memory: Any = _GpuMemory(device) if on_gpu else _HostMemory(api, self._heap)
        info = api.get("CreateMemoryInfo", b"Cuda" if on_gpu else b"Cpu", _DEVICE_ALLOCATOR, device, 0)
        self._allocator = _OrtAllocator(
            _ALLOCATOR_VERSION,
            _ALLOCATE(partial(self._allocate, False)),
            _FREE(self._free),
            _DESCRIBE(lambda _: info.value),
            _ALLOCATE(partial(self._allocate, True)),
            None,
            _ALLOCATE_ON_STREAM(partial(self._allocate, False)),
        )
        api.call("RegisterAllocator", environment, byref(self._allocator))
        api.call("AddSessionConfigEntry", options, b"session.use_env_allocators", b"1")
        api.call("EnableProfiling", options, native_path(str(self._folder / "trace")))

    def _allocate(self, reserved: bool, _: int, nbytes: int, stream: int | None = None) -> int | None:
        now = time.perf_counter_ns()
        address: int | None = self._memory.allocate(nbytes) if nbytes else None
        if address:
            number = self._streams.setdefault(stream, len(self._streams))
            self._calls.append((now, address, nbytes, reserved, number))
        return address

    def _free(self, _: int, address: int | None) -> None:
        if address:
            self._calls.append((time.perf_counter_ns(), address, 0, False, 0))
            self._memory.free(address)


def _day_ahead() -> int:
    """The time of day less the steady clock. The tightest of several readings, in case one is interrupted."""
    readings = [(time.perf_counter_ns(), time.time_ns(), time.perf_counter_ns()) for _ in range(20)]
    before, day, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return day - (before + after) // 2


class _HostMemory:
    def __init__(self, api: Api, heap: c_void_p) -> None:
        self._api, self._heap = api, heap

    def allocate(self, nbytes: int) -> Any:
        return self._api.get("AllocatorAlloc", self._heap, c_size_t(nbytes)).value

    def free(self, address: int) -> None:
        self._api.call("AllocatorFree", self._heap, c_void_p(address))


class _GpuMemory:
    """Straight from the driver, in the context that the provider uses too."""

    def __init__(self, device: int) -> None:
        self._context, handle = c_void_p(), c_int()
        try:
            driver = self._driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError as error:
            raise RuntimeError(f"{CUDA} finds no device: {error}") from None
        if (
            driver.cuInit(0)
            or driver.cuDeviceGet(byref(handle), device)
            or driver.cuDevicePrimaryCtxRetain(byref(self._context), handle)
        ):
            raise RuntimeError(f"{CUDA} finds no device {device}.")

    def allocate(self, nbytes: int) -> int | None:
        address = c_void_p()
        self._driver.cuCtxSetCurrent(self._context)
        self._driver.cuMemAlloc_v2(byref(address), c_size_t(nbytes))
        return address.value

    def free(self, address: int) -> None:
        self._driver.cuCtxSetCurrent(self._context)
        self._driver.cuCtxSynchronize()  # kernels that use it may still be under way
        self._driver.cuMemFree_v2(c_void_p(address))
