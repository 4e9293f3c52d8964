"""ONNX Runtime's C API, through ctypes."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_uint32, c_void_p
from typing import Any, Iterable

# Each function's place in `struct OrtApi` of onnxruntime_c_api.h. Releases only ever append to it.
_PLACES = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "DisableTelemetryEvents": 6,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetOptimizedModelFilePath": 11,
    "SetSessionExecutionMode": 13,
    "EnableProfiling": 14,
    "DisableMemPattern": 17,
    "DisableCpuMemArena": 19,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "SetInterOpNumThreads": 25,
    "SessionGetInputCount": 30,
    "SessionGetOutputCount": 31,
    "SessionGetInputTypeInfo": 33,
    "SessionGetOutputTypeInfo": 34,
    "SessionGetInputName": 36,
    "SessionGetOutputName": 37,
    "CreateRunOptions": 39,
    "RunOptionsSetTerminate": 46,
    "CreateTensorAsOrtValue": 48,
    "CreateTensorWithDataAsOrtValue": 49,
    "GetTensorMutableData": 51,
    "FillStringTensor": 52,
    "CastTypeInfoToTensorInfo": 55,
    "GetTensorElementType": 60,
    "GetDimensionsCount": 61,
    "GetDimensions": 62,
    "GetSymbolicDimensions": 63,
    "GetTensorTypeAndShape": 65,
    "CreateMemoryInfo": 68,
    "AllocatorAlloc": 75,
    "AllocatorFree": 76,
    "GetAllocatorWithDefaultOptions": 78,
    "ReleaseStatus": 93,
    "ReleaseValue": 96,
    "ReleaseRunOptions": 97,
    "ReleaseTensorTypeAndShapeInfo": 99,
    "SessionEndProfiling": 110,
    "AddSessionConfigEntry": 130,
    "CreateAllocator": 131,
    "SessionGetProfilingStartTimeNs": 146,
    "CreateArenaCfgV2": 164,
    "AddRunConfigEntry": 165,
    "RegisterAllocator": 176,
    "SessionOptionsAppendExecutionProvider_CUDA_V2": 204,
    "CreateCUDAProviderOptions": 205,
    "UpdateCUDAProviderOptions": 206,
    "GetKeyValuePairs": 298,
    "CreateAndRegisterAllocatorV2": 259,
    "ReleaseKeyValuePairs": 300,
    "GetTensorSizeInBytes": 318,
    "AllocatorGetStats": 319,
    "RunOptionsEnableProfiling": 415,  # since 1.25; the others are all in 1.23
}
_API_VERSION = 23


class Api:
    def __init__(self, library: str) -> None:
        get_base = ctypes.CDLL(library).OrtGetApiBase
        get_base.restype = POINTER(c_void_p)
        self._table = CFUNCTYPE(POINTER(c_void_p), c_uint32)(get_base()[0])(_API_VERSION)

    def void(self, name: str, *arguments: Any) -> None:
        CFUNCTYPE(None)(self._table[_PLACES[name]])(*arguments)

    def call(self, name: str, *arguments: Any) -> None:
        """A plain int is passed as a C int, so pointers and sizes must come as ctypes values."""
        status = c_void_p(CFUNCTYPE(c_void_p)(self._table[_PLACES[name]])(*arguments))
        if status:
            message = CFUNCTYPE(c_char_p)(self._table[_PLACES["GetErrorMessage"]])(status)
            self.void("ReleaseStatus", status)
            raise RuntimeError(message.decode(errors="replace"))

    def get(self, name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        """Call a function whose last parameter takes its result."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result


def array(kind: Any, items: Iterable[Any]) -> Any:
    listed = list(items)
    return (kind * len(listed))(*listed)


def texts(items: Iterable[str]) -> Any:
    return array(c_char_p, (item.encode() for item in items))


def native_path(path: str) -> str | bytes:
    return path if sys.platform == "win32" else os.fsencode(path)
