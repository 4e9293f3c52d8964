"""A history as the window holds it: recorded here, or read from a file."""

from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cached_property

import arenascope
from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.files import NodeUse
from arenascope_app.monitor.history import History
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.verdict import Judge

_PLANS_KEPT = 16


@dataclass(eq=False)
class Source:
    name: str
    history: History = field(default_factory=History)
    model: "arenascope.Model | None" = None  # only while the model that made the history is open
    optimize: bool | None = None
    notes: tuple[str, ...] = ()  # what the reader of its file has to say
    nodes: tuple[NodeUse, ...] = ()  # of an ONNX Runtime profile, largest first
    saved_rows: int = 0  # how many of its rows are in a file of the user's
    _runs: OrderedDict[int, Recorded] = field(default_factory=OrderedDict)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.history)

    @property
    def runtime(self) -> str:
        """Whose figures these are."""
        return self.history[0].runtime if len(self.history) else OUR_RUNTIME

    @property
    def unsaved_runs(self) -> int:
        return len(self.history.rows("run", self.saved_rows))

    def append(self, recorded: Recorded) -> None:
        if recorded.plan is not None:
            self._runs[len(self.history)] = recorded
            if len(self._runs) > _PLANS_KEPT:
                self._runs.popitem(last=False)
        self.history.append(recorded.snapshot)

    def recorded(self, row: int) -> Recorded | None:
        """A recent run with its plan and step times. Older runs can be planned again from their shapes."""
        return self._runs.get(row)

    def forget_model(self) -> None:
        self.model = None
        self._runs.clear()
