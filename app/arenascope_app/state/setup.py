"""Where runs go: the runtime, each runtime's device and settings, and the memory limit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from threading import Event
from typing import NamedTuple

from psygnal import Signal

import arenascope
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.requests import SessionOptions
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.state.background import Background
from arenascope_app.state.devices import Adapters, Devices, Providers

Options = tuple[tuple[str, str], ...]

_SEARCHES: dict[str, Callable[[Target, Event], Devices]] = {
    OUR_RUNTIME: Adapters.search,
    ONNX_RUNTIME: Providers.search,
}


class Readiness(NamedTuple):
    """Until its devices are known, a target has no failure and cannot run."""

    target: Target
    can_run: bool = False
    failure: Failure | None = None


class Setup:
    """Keeps a target for each runtime, so that a view can ask about the one that is not chosen."""

    chosen = Signal()  # the user wants another target, so the session is out of date
    limit_chosen = Signal()
    changed = Signal()  # anything here, also by a search
    searched = Signal(str)  # for this runtime's devices

    def __init__(self, options: SessionOptions, make_background: Callable[[], Background]) -> None:
        self.runtime = options.target.runtime
        self.memory_limit = options.memory_limit
        self.share_arena = options.share_arena
        self.asked = {name: Target(runtime=name, optimize=options.target.optimize) for name in _SEARCHES}
        """Each runtime's target, with its device as the user gave it."""
        self.asked[self.runtime] = options.target
        self.provider_options: dict[str, Options] = {}
        """What each provider had last, since one's options mean nothing to another."""
        self.devices: dict[str, Devices] = {}
        """Of the runtimes that have been searched."""
        self._searches = {name: make_background() for name in _SEARCHES}

    def readiness(self, runtime: str | None = None) -> Readiness:
        asked = self.asked[runtime or self.runtime]
        devices = self.devices.get(asked.runtime)
        if devices is None or devices.failure:
            return Readiness(asked, failure=devices.failure if devices else None)
        try:
            return Readiness(devices.resolve(asked), can_run=True)
        except arenascope.Error as error:
            return Readiness(asked, failure=describe(error))

    def target_on(self, runtime: str) -> Target:
        return self.readiness(runtime).target

    @property
    def target(self) -> Target:
        return self.readiness().target

    @property
    def can_run(self) -> bool:
        return self.readiness().can_run

    @property
    def failure(self) -> Failure | None:
        return self.readiness().failure

    @property
    def estimates(self) -> bool:
        """Whether the target is a GPU that is not at hand: nothing runs, and predictions are estimates."""
        devices = self.devices.get(self.runtime)
        return isinstance(devices, Providers) and devices.estimates(self.asked[self.runtime])

    @property
    def options(self) -> SessionOptions:
        return SessionOptions(self.target, self.memory_limit, self.share_arena)

    @property
    def adapter(self) -> arenascope.Adapter | None:
        """Our own runtime's, whichever runtime is chosen."""
        return self.target_on(OUR_RUNTIME).found_adapter

    @property
    def adapters(self) -> tuple[arenascope.Adapter, ...]:
        devices = self.devices.get(OUR_RUNTIME)
        return devices.found if isinstance(devices, Adapters) else ()

    @property
    def searching(self) -> bool:
        return any(search.busy for search in self._searches.values())

    def set_target(self, target: Target, *, choose: bool = True) -> None:
        """Makes it its runtime's target and, unless told otherwise, that runtime the chosen one."""
        before, had = self.asked[self.runtime], self.asked[target.runtime]
        self.asked = {name: replace(each, optimize=target.optimize) for name, each in self.asked.items()}
        self.asked[target.runtime] = target
        if target.provider:
            self.provider_options[target.provider] = target.options
        if choose:
            self.runtime = target.runtime
        if target.python != had.python:
            self.devices.pop(target.runtime, None)
            self._searches[target.runtime].cancel()
        self.need_devices(self.runtime)
        if self.asked[self.runtime] != before:
            self.chosen.emit()
        self.changed.emit()

    def set_runtime(self, runtime: str) -> None:
        self.set_target(self.asked[runtime])

    def set_optimize(self, optimize: bool) -> None:
        if optimize != self.target.optimize:
            self.set_target(replace(self.asked[self.runtime], optimize=optimize))

    def set_make_fit(self, make_fit: bool, *, choose: bool = False) -> None:
        self.set_target(replace(self.asked[OUR_RUNTIME], make_fit=make_fit), choose=choose)

    def set_share_arena(self, share_arena: bool) -> None:
        if share_arena != self.share_arena:
            self.share_arena = share_arena
            self.changed.emit()
            self.chosen.emit()

    def set_adapter(self, request: int | str | None) -> None:
        self.set_target(replace(self.asked[OUR_RUNTIME], adapter=request), choose=False)

    def set_provider(self, provider: str) -> None:
        options = self.provider_options.get(provider, ())
        self.set_target(replace(self.asked[ONNX_RUNTIME], provider=provider, options=options), choose=False)

    def set_memory_limit(self, limit: int | None) -> None:
        if limit != self.memory_limit:
            self.memory_limit = limit
            self.limit_chosen.emit()
            self.changed.emit()

    def need_devices(self, runtime: str) -> None:
        """Searches once. For ONNX Runtime that starts a process, so it waits until somebody asks."""
        if runtime not in self.devices and not self._searches[runtime].busy:
            self.find_devices(runtime)

    def find_devices(self, runtime: str) -> None:
        self._searches[runtime].start(
            partial(_SEARCHES[runtime], self.asked[runtime]),
            partial(self._take_devices, runtime),
            lambda error: self._take_devices(runtime, Adapters(failure=describe(error))),
        )

    def _take_devices(self, runtime: str, devices: Devices) -> None:
        self.devices[runtime] = devices
        self.changed.emit()
        self.searched.emit(runtime)
