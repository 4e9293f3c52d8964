"""The process's own memory as a run ends. Beyond Linux and Windows, the watcher reads it."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from contextlib import suppress
from time import thread_time
from typing import Any

_SECONDS_A_RUN = 15e-6  # that reading may cost, on average
_SAVED_SECONDS = 0.02
_RESIDENT = re.compile(rb"VmRSS:\s*(\d+).*?RssFile:\s*(\d+)", re.DOTALL)


class _HeapInfo(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("before", ctypes.c_size_t * 8), ("free", ctypes.c_size_t), ("after", ctypes.c_size_t))


if sys.platform == "win32":
    # A library object of our own, so that the program's declarations of this function are left alone.
    _memory_info = ctypes.PyDLL("kernel32").K32GetProcessMemoryInfo
    _memory_info.argtypes = (ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_uint32)

    def _working_set() -> tuple[int, int, None] | None:
        counters = (ctypes.c_uint64 * 9)()  # PROCESS_MEMORY_COUNTERS, of a 64-bit process; -1 is this one
        return (counters[2], 0, None) if _memory_info(-1, counters, ctypes.sizeof(counters)) else None


class Memory:
    def __init__(self) -> None:
        self._heap_info: Any = None
        self._allowance = _SAVED_SECONDS
        self._resident = 0, 0
        with suppress(Exception):
            self._heap_info = ctypes.PyDLL(None).mallinfo2
            self._heap_info.restype = _HeapInfo

    def read(self) -> tuple[int, int, int | None] | None:
        """Resident bytes, the part that mirrors files, and what lies free in the heap.

        The last takes a walk through the free chunks. Where that is slow, some runs repeat the first two.
        """
        if sys.platform == "win32":
            return _working_set()
        if sys.platform != "linux":
            return None
        self._allowance = min(self._allowance + _SECONDS_A_RUN, _SAVED_SECONDS)
        if self._allowance < 0:
            return (*self._resident, None)
        started = thread_time()
        try:
            descriptor = os.open("/proc/self/status", os.O_RDONLY)  # not kept: a daemon closes them all
        except OSError:
            return None
        try:
            found = _RESIDENT.search(os.read(descriptor, 8192))
        finally:
            os.close(descriptor)
        if found is None:
            return None
        self._resident = int(found[1]) << 10, int(found[2]) << 10
        free = self._heap_info().free if self._heap_info else None
        self._allowance -= thread_time() - started
        return (*self._resident, free)
