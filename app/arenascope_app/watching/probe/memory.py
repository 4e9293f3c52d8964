"""The process's own memory at the moment that a run ends. Where this is not Linux, the watcher reads it."""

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
