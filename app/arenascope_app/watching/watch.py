"""What every watch has: a thread that collects, and snapshots that wait for whoever shows them."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil

from arenascope import InputError
from arenascope_app.monitor.process_memory import ProcessMemory, Usage
from arenascope_app.monitor.snapshot import UNKNOWN_RUNTIME, Snapshot, now

SAMPLE_SECONDS = 0.2
_TICK_SECONDS = 0.02
WHOLE_CARD = (
    "The driver does not list this process, so its GPU memory is what the whole card's use has risen by, "
    "other programs included."
)


class Watch(ABC):
    """Collecting never waits for `take`, so a slow window or disk loses nothing."""

    def __init__(self, name: str, pid: int) -> None:
        self.name, self.pid = name, pid
        self._samples: deque[Snapshot] = deque()
        self._sample_count = 0
        self._has_gpu = self._is_whole_card = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="watch", daemon=True)

    @property
    def is_over(self) -> bool:
        """Nothing more will be collected, and all has been taken."""
        return not self._thread.is_alive() and not self._samples

    @property
    def status(self) -> int | None:
        """The exit status of a program that we started, as a shell gives it, once it has ended."""
        return None

    def path_of(self, model: str) -> Path | None:
        """The file behind a name in the `model` column."""
        return None

    @abstractmethod
    def take(self) -> list[Snapshot]:
        """The next snapshots, in order."""

    @abstractmethod
    def notes(self) -> list[str]:
        """What could not be seen."""

    @abstractmethod
    def _collect(self, *, is_time_to_sample: bool) -> bool:
        """Whether the process was still there."""

    def stop(self) -> None:
        """Stop collecting. The process is left to run."""
        self._stopping.set()
        self._thread.join()

    def _follow(self) -> None:
        due = time.monotonic()
        while True:
            is_last, is_time = self._stopping.is_set(), time.monotonic() >= due
            if is_time:
                due = max(due + SAMPLE_SECONDS, time.monotonic())
            if not self._collect(is_time_to_sample=is_time) or is_last:
                return
            self._stopping.wait(_TICK_SECONDS)

    def _read(self, memory: ProcessMemory) -> Usage:
        usage = memory.read()
        self._has_gpu |= usage.gpu_bytes is not None
        self._is_whole_card |= usage.gpu_scope == "card"
        return usage

    def _sample(self, usages: list[Usage]) -> None:
        """One row for a process, or for several together."""
        usages = [usage for usage in usages if usage.host_bytes is not None]
        if not usages:
            return
        own, card = (
            [usage.gpu_bytes for usage in usages if usage.gpu_bytes is not None and usage.gpu_scope == scope]
            for scope in ("process", "card")
        )
        self._sample_count += 1
        self._samples.append(
            Snapshot(
                event="sample",
                run=self._sample_count,
                time=now(),
                host_bytes=sum(usage.host_bytes or 0 for usage in usages),
                mapped_bytes=sum(usage.mapped_bytes for usage in usages) or None,
                driver_usage_bytes=max(card) if card else sum(own) if own else None,
                process=self.pid,
                runtime=UNKNOWN_RUNTIME,
                adapter=max(usage.gpu_name for usage in usages),
                model=self.name,
            )
        )

    def _take_samples(self) -> list[Snapshot]:
        return [self._samples.popleft() for _ in range(len(self._samples))]


class ProcessWatch(Watch):
    """A process that is already running, in any language. Raises InputError if it cannot be read."""

    def __init__(self, pid: int) -> None:
        try:
            self._process = psutil.Process(pid)
            self._process.memory_info()
            name = "process"
            with suppress(OSError):  # Wine cannot tell it
                name = self._process.name()
            super().__init__(f"{name} ({pid})", pid)
            self._memory = ProcessMemory(pid)
        except psutil.AccessDenied:
            raise InputError(f"Process {pid} cannot be read. Watch it as the user that runs it.") from None
        except (psutil.Error, ValueError, OverflowError):
            raise InputError(f"There is no process {pid}. ps or the Task Manager lists the ids.") from None
        self._thread.start()

    def take(self) -> list[Snapshot]:
        return self._take_samples()

    def notes(self) -> list[str]:
        notes = ["From outside, sessions, runs, shapes, the arena and child processes cannot be seen."]
        if not self._has_gpu:
            notes.append(
                "No GPU memory was seen: the process uses none, belongs to another user, or its driver does "
                "not list it."
            )
        return notes + [WHOLE_CARD] * self._is_whole_card

    def _collect(self, *, is_time_to_sample: bool) -> bool:
        if not is_time_to_sample:
            return True
        usage = self._read(self._memory)
        with suppress(psutil.Error):
            if usage.host_bytes is not None and self._process.is_running():  # and not another with its id
                self._sample([usage])
                return True
        return False
