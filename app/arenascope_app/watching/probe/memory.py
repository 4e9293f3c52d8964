"""The process's own memory at the moment that a run ends. Where this is not Linux, the watcher reads it."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from contextlib import suppress
from time import perf_counter
from typing import Any

_SECONDS_A_RUN = 25e-6  # that asking the heap may cost, on average
_SAVED_SECONDS = 0.01


class _HeapInfo(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (("before", ctypes.c_size_t * 8), ("free", ctypes.c_size_t), ("after", ctypes.c_size_t))


class Memory:
    def __init__(self) -> None:
        self._heap_info: Any = None
        self._allowance = _SAVED_SECONDS
        with suppress(Exception):
            self._heap_info = ctypes.PyDLL(None).mallinfo2
            self._heap_info.restype = _HeapInfo

    def read(self) -> tuple[int, int, int | None] | None:
        """Resident bytes, the part that mirrors files, and what lies free in the heap."""
        if sys.platform != "linux":
            return None
        try:
            descriptor = os.open("/proc/self/statm", os.O_RDONLY)  # not kept: a daemon closes them all
        except OSError:
            return None
        try:
            pages = os.read(descriptor, 128).split()
        finally:
            os.close(descriptor)
        return int(pages[1]) * mmap.PAGESIZE, int(pages[2]) * mmap.PAGESIZE, self._free_heap()

    def _free_heap(self) -> int | None:
        """The answer takes a walk through the free chunks, so a scattered heap is asked less often."""
        self._allowance = min(self._allowance + _SECONDS_A_RUN, _SAVED_SECONDS)
        if self._heap_info is None or self._allowance < 0:
            return None
        started = perf_counter()
        free = int(self._heap_info().free)
        self._allowance -= min(perf_counter() - started, _SAVED_SECONDS / 4)  # more is a busy machine's doing
        return free
