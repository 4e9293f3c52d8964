"""Which outputs of earlier runs are still alive, known by weak reference."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any

MAX_OUTPUTS = 100_000  # past this the leak is plain, and following more would only add to it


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
    __slots__ = ("outputs",)
    outputs: list[Output]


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

    def output(self, run: Run, size: int, address: int = 0) -> Output:
        """The buffer at that address if it is still held, as when a binding fills it again, or a new one."""
        return self._by_address.get(address) or Output(run, size, address)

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
                self._count(output, 1)
                if output.address:
                    self._by_address[output.address] = output
        return holder

    def release(self, holder: Any) -> None:
        if self._holders.pop(id(holder), None) is not None:
            for output in holder.outputs:
                output.holders -= 1
                if not output.holders:
                    self._count(output, -1)
                    self._by_address.pop(output.address, None)

    def sweep(self) -> None:
        while self._dead:
            self.release(self._dead.popleft())

    def figures(self) -> tuple[int, int, str, int, int] | None:
        """Runs and bytes in all, then the site with the most runs, and its outputs and bytes."""
        if len(self._holders) >= MAX_OUTPUTS:
            return None
        top = max(self._sites.values(), key=lambda site: site.runs)
        return self._runs, self._bytes, top.name, top.outputs, top.bytes

    def _count(self, output: Output, step: int) -> None:
        run, size = output.run, step * output.bytes
        run.outputs += step
        run.site.outputs += step
        run.site.bytes += size
        self._bytes += size
        if run.outputs == (step > 0):
            run.site.runs += step
            self._runs += step
