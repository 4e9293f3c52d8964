"""The resident and GPU memory of any process, as the system and the drivers report them."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import psutil
import pynvml

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
_OF_FILES = re.compile(rb"^RssFile:\s*(\d+)", re.MULTILINE)
_DRM_FIGURE = re.compile(r"^drm-(resident|memory)-(\w+):\s*(\d+)\s*(KiB|MiB)?", re.MULTILINE)
_DRM_CLIENT = re.compile(r"^drm-(?:pdev|client-id):\s*(\S+)", re.MULTILINE)
_DRM_UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20}

GpuScope = Literal["process", "card"]


@dataclass(frozen=True, slots=True)
class Usage:
    """None is a figure that cannot be read, as of a process that has ended or uses no GPU."""

    host_bytes: int | None = None
    gpu_bytes: int | None = None
    gpu_scope: GpuScope = "process"  # `card`: what the whole card's use rose by, other programs included
    gpu_name: str = ""
    mapped_bytes: int = 0  # the part of host_bytes that mirrors files, where the system says


class ProcessMemory:
    """Make it before the process first uses the GPU, where that is possible.

    In a container NVML may list processes by the host's ids, or not at all. The process is then recognised
    by what has changed on the card since that moment.
    """

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._process = psutil.Process(pid)
        self._before = None if _uses_nvidia(pid) else _nvidia_cards()

    def read(self) -> Usage:
        host = self.host_bytes()
        if host is None:
            return Usage()
        if sys.platform == "win32":  # there NVML has no figures by process
            return Usage(host, _windows_gpu_bytes(self.pid))
        usage = self._read_nvidia(host) or Usage(host, _drm_bytes(self.pid))
        with suppress(OSError):  # psutil's figure includes shared memory, which can leak
            if found := _OF_FILES.search((_PROC / str(self.pid) / "status").read_bytes()):
                usage = replace(usage, mapped_bytes=int(found[1]) << 10)
        return usage

    def host_bytes(self) -> int | None:
        try:
            return self._process.memory_info().rss or None  # a process that has ended, but is not yet reaped
        except psutil.Error:
            return None

    def _read_nvidia(self, host: int) -> Usage | None:
        cards = _nvidia_cards() if _uses_nvidia(self.pid) else []
        listed = {pid for card in cards for pid in card.processes}
        earlier = {pid for card in self._before or () for pid in card.processes}
        # An id that was there before is another process's, also where it happens to equal ours.
        own = {self.pid} if self.pid in listed - earlier else set(filter(_is_stranger, listed - earlier))
        if len(own) == 1:
            pid = own.pop()
            used = [card for card in cards if pid in card.processes]
            return Usage(host, sum(card.processes[pid] for card in used), "process", used[0].name)
        if not cards or self._before is None or len(cards) != len(self._before):
            return None
        rises = [
            (max(now.used - then.used, 0), now.name) for now, then in zip(cards, self._before, strict=True)
        ]
        return Usage(host, sum(rise for rise, _ in rises), "card", max(rises)[1])


def free_host_bytes() -> int:
    """What programs can still take. In a container that is bound by its limit, which psutil does not see."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):  # a limit of `max` is none
        limit = int((_CGROUP / "memory.max").read_text())
        used = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        free = min(free, limit - int(used["anon"]) - int(used["shmem"]))
    return free


@dataclass(frozen=True, slots=True)
class _Card:
    name: str
    used: int
    processes: dict[int, int]


@cache
def _nvidia_handles() -> tuple[Any, ...]:
    try:
        pynvml.nvmlInit()
        return tuple(map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())))
    except pynvml.NVMLError:
        return ()


def _nvidia_cards() -> list[_Card]:
    cards = []
    for handle in _nvidia_handles():
        processes: dict[int, int] = {}
        for listing in (
            pynvml.nvmlDeviceGetGraphicsRunningProcesses,
            pynvml.nvmlDeviceGetComputeRunningProcesses,
        ):
            with suppress(pynvml.NVMLError):  # a process that is in both lists has the same figure in each
                processes |= {each.pid: each.usedGpuMemory for each in listing(handle) if each.usedGpuMemory}
        with suppress(pynvml.NVMLError):
            used = pynvml.nvmlDeviceGetMemoryInfo(handle).used
            cards.append(_Card(pynvml.nvmlDeviceGetName(handle), used, processes))
    return cards


def _open_files(pid: int) -> dict[str, str]:
    """What each descriptor leads to. psutil lists regular files only."""
    files = {}
    with suppress(OSError):
        for descriptor in (_PROC / str(pid) / "fd").iterdir():
            with suppress(OSError):
                files[descriptor.name] = str(descriptor.readlink())
    return files


def _uses_nvidia(pid: int) -> bool:
    return any(file.startswith(("/dev/nvidia", "/dev/dxg")) for file in _open_files(pid).values())


def _is_stranger(pid: int) -> bool:
    """Whether an id that NVML lists cannot be that of a process which we see."""
    return pid != os.getpid() and not _uses_nvidia(pid)


def _drm_bytes(pid: int) -> int | None:
    """AMD's and Intel's figures. Duplicated descriptors are one client, and count once."""
    clients = {}
    for descriptor, file in _open_files(pid).items():
        if not file.startswith("/dev/dri/"):
            continue
        with suppress(OSError):
            text = (_PROC / str(pid) / "fdinfo" / descriptor).read_text()
            # `drm-memory-` is the older name of `drm-resident-`, and AMD's driver writes both.
            regions = {
                region: int(amount) * _DRM_UNITS[unit]
                for _, region, amount, unit in _DRM_FIGURE.findall(text)
                if region != "cpu"
            }
            if regions:
                clients[tuple(_DRM_CLIENT.findall(text))] = sum(regions.values())
    return sum(clients.values()) if clients else None


if sys.platform == "win32":
    import pywintypes
    import win32pdh

    @cache
    def _gpu_counter() -> tuple[Any, Any]:
        query = win32pdh.OpenQuery()
        return query, win32pdh.AddEnglishCounter(query, r"\GPU Process Memory(*)\Local Usage")

    def _windows_gpu_bytes(pid: int) -> int | None:
        try:
            query, counter = _gpu_counter()
            win32pdh.CollectQueryData(query)
            figures = win32pdh.GetFormattedCounterArray(counter, win32pdh.PDH_FMT_LARGE)
        except pywintypes.error:
            return None
        own = [int(used) for instance, used in figures.items() if instance.startswith(f"pid_{pid}_")]
        return sum(own) if own else None
