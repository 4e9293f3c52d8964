"""Where runs go: the target, the adapters to choose from, and the memory limit."""

from dataclasses import replace

from psygnal import Signal

import arenascope
from arenascope_app.monitor.failures import Failure, describe
from arenascope_app.monitor.requests import SessionOptions
from arenascope_app.monitor.target import Target
from arenascope_app.state.background import Background


class Setup:
    chosen = Signal()  # the user wants another target, so the session is out of date
    limit_chosen = Signal()
    changed = Signal()  # anything here, also by a search
    searched = Signal()  # for adapters

    def __init__(self, options: SessionOptions, background: Background) -> None:
        self._search = background
        self.asked = options.target
        """The target with its adapter as the user gave it."""
        self.memory_limit = options.memory_limit
        self.adapters: list[arenascope.Adapter] = []
        self.adapter: arenascope.Adapter | None = None
        self.adapter_failure: Failure | None = None

    @property
    def target(self) -> Target:
        return replace(self.asked, adapter=self.adapter) if self.adapter else self.asked

    @property
    def options(self) -> SessionOptions:
        return SessionOptions(self.target, self.memory_limit)

    @property
    def searching(self) -> bool:
        return self._search.busy

    def set_optimize(self, optimize: bool) -> None:
        if optimize != self.asked.optimize:
            self._choose(replace(self.asked, optimize=optimize))

    def set_adapter(self, request: int | str | None) -> None:
        self._choose(replace(self.asked, adapter=request))

    def set_memory_limit(self, limit: int | None) -> None:
        if limit != self.memory_limit:
            self.memory_limit = limit
            self.limit_chosen.emit()
            self.changed.emit()

    def find_adapters(self) -> None:
        self._search.start(lambda _: arenascope.adapters(), self._take_adapters, self._take_no_adapters)

    def _choose(self, target: Target) -> None:
        self.asked = target
        if self.adapters:
            self._pick_adapter()
        self.chosen.emit()
        self.changed.emit()

    def _pick_adapter(self) -> None:
        asked = self.asked.adapter
        try:
            request = asked.index if isinstance(asked, arenascope.Adapter) else asked
            self.adapter, self.adapter_failure = arenascope.choose_adapter(self.adapters, request), None
        except arenascope.Error as error:
            self.adapter, self.adapter_failure = None, describe(error)

    def _take_adapters(self, adapters: list[arenascope.Adapter]) -> None:
        self.adapters = adapters
        self._pick_adapter()
        self.changed.emit()
        self.searched.emit()

    def _take_no_adapters(self, error: Exception) -> None:
        self.adapter, self.adapter_failure = None, describe(error)
        self.changed.emit()
        self.searched.emit()
