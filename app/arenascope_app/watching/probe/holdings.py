"""Which outputs of earlier runs are still alive, known by weak reference."""

from __future__ import annotations

import weakref
from collections import deque
from operator import attrgetter
from typing import Any

MAX_OUTPUTS = 100_000  # past this the leak is plain, and following more would only add to it
_RUNS = attrgetter("runs")


class Site:
    """A line of the program that makes runs, with what is still held of them."""

    __slots__ = ("bytes", "name", "outputs", "runs")

    def __init__(self, name: str) -> None:
        self.name = name
        self.runs = self.outputs = self.bytes = 0


class Run:
    __slots__ = ("outputs", "site")

    def __init__(self, site: Site) -> None:
        self.site, self.outputs = site, 0


class Output:
    """One buffer. An array, an OrtValue and a binding may all hold the same one."""

    __slots__ = ("address", "bytes", "holders", "run")

    def __init__(self, run: Run, size: int, address: int) -> None:
        self.run, self.bytes, self.address, self.holders = run, size, address, 0


class _Holder(weakref.ref):  # type: ignore[type-arg]
    """Holds `outputs`, which others may share, or else is the one holder of `bytes` from `run`."""

    __slots__ = ("bytes", "outputs", "run")
    outputs: list[Output] | None
    run: Run
    bytes: int


class Holdings:
    def __init__(self) -> None:
        self._sites: dict[str, Site] = {}
        self._holders: dict[int, _Holder] = {}
        self._by_address: dict[int, Output] = {}
        # An object may die on any thread and at any moment, so its death is only noted, and counted later.
        self._dead: deque[_Holder] = deque()
        self._runs = self._bytes = 0

    def begin(self, site: str) -> Run:
        self.sweep()
        return Run(self._sites.get(site) or self._sites.setdefault(site, Site(site)))

    def at(self, address: int) -> Output | None:
        return self._by_address.get(address)

    def output(self, run: Run, size: int, address: int) -> Output:
        """The buffer at that address if it is still held, as when a binding fills it again, or a new one."""
        return self._by_address.get(address) or Output(run, size, address)

    def hold_arrays(self, arrays: Any, run: Run) -> int:
        """Gives their size. A view keeps its array alive, so following the array covers its views."""
        holders, died, size = self._holders, self._dead.append, 0
        if len(holders) >= MAX_OUTPUTS:
            return sum(array.nbytes for array in arrays)
        for array in arrays:
            holder = _Holder(array, died)
            holder.outputs, holder.run, holder.bytes = None, run, array.nbytes
            holders[id(holder)] = holder
            size += holder.bytes
        self._count(run, len(arrays), size)
        return size

    def hold(self, owner: object, outputs: list[Output]) -> Any:
        """Count the outputs as held while `owner` lives, or until the result is given to `release`."""
        if len(self._holders) >= MAX_OUTPUTS:
            return None
        holder = _Holder(owner, self._dead.append)
        holder.outputs = outputs
        self._holders[id(holder)] = holder
        for output in outputs:
            output.holders += 1
            if output.holders == 1:
                self._count(output.run, 1, output.bytes)
                self._by_address[output.address] = output
        return holder

    def release(self, holder: Any) -> None:
        if self._holders.pop(id(holder), None) is not None:
            for output in holder.outputs:
                output.holders -= 1
                if not output.holders:
                    self._count(output.run, -1, -output.bytes)
                    self._by_address.pop(output.address, None)

    def sweep(self) -> None:
        dead, run, count, size = self._dead, None, 0, 0
        while dead:
            holder = dead.popleft()
            if holder.outputs is not None:
                self.release(holder)
                continue
            if holder.run is not run:  # a decoder's sixty outputs die together, and are counted together
                if run:
                    self._count(run, -count, -size)
                run, count, size = holder.run, 0, 0
            del self._holders[id(holder)]
            count += 1
            size += holder.bytes
        if run:
            self._count(run, -count, -size)

    def figures(self) -> tuple[int, int, str, int, int] | None:
        """Runs and bytes in all, then the site with the most runs, and its outputs and bytes."""
        if len(self._holders) >= MAX_OUTPUTS:
            return None
        top = max(self._sites.values(), key=_RUNS)
        return self._runs, self._bytes, top.name, top.outputs, top.bytes

    def _count(self, run: Run, outputs: int, size: int) -> None:
        site, step = run.site, (run.outputs + outputs > 0) - (run.outputs > 0)
        run.outputs += outputs
        site.outputs += outputs
        site.bytes += size
        site.runs += step
        self._bytes += size
        self._runs += step
