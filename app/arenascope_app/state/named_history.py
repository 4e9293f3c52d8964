"""A history as the window holds it: recorded here, or read from a file."""

from collections import OrderedDict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.files import HistoryFile, NodeUse
from arenascope_app.monitor.history import History
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.snapshot import OUR_RUNTIME
from arenascope_app.monitor.target import Target
from arenascope_app.monitor.verdict import Judge

_PLANS_KEPT = 16


@dataclass(eq=False)
class NamedHistory:
    name: str
    history: History = field(default_factory=History)
    model: AnyModel | None = None  # only while the model that made the history is open
    target: Target | None = None  # of a history that is recorded here
    notes: tuple[str, ...] = ()  # what the reader of its file has to say
    nodes: tuple[NodeUse, ...] = ()  # of an ONNX Runtime profile, largest first
    has_runs: bool = False  # made in this launch; failed and cancelled ones count
    _runs: OrderedDict[int, Recorded] = field(default_factory=OrderedDict)

    @classmethod
    def of_file(cls, recording: HistoryFile) -> "NamedHistory":
        """Labels every run at once, so call it off the GUI thread."""
        source = cls(recording.name, recording.history, notes=recording.notes, nodes=recording.nodes)
        source.judge.verdict()
        return source

    @classmethod
    def of_journal(cls, recording: HistoryFile) -> list["NamedHistory"]:
        """A journal holds a whole launch. This parts it again by model and mode, and drops what never ran."""
        history = recording.history
        groups: dict[tuple[str, bool | None, int | None], list[range]] = {}
        for rows in history.sessions():
            first = history[rows.start]
            if history.column("run")[rows.start : rows.stop].any():
                groups.setdefault((first.model, first.optimize, first.constant_bytes), []).append(rows)
        if len(groups) < 2:
            return [cls.of_file(recording)]
        return [
            cls.of_file(
                replace(
                    recording,
                    name=f"{Target(optimize=optimize is not False).name_of(model)}, earlier",
                    history=History(history[row] for rows in sessions for row in rows),
                )
            )
            for (model, optimize, _), sessions in groups.items()
        ]

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.history)

    @property
    def runtime(self) -> str:
        """Whose figures these are."""
        return self.history[0].runtime if len(self.history) else OUR_RUNTIME

    @property
    def counts_allocations(self) -> bool:
        """A profile does not, and nor does a CSV whose columns were removed."""
        return self.model is not None or not np.isnan(self.history.column("arena_allocations")).all()

    def append(self, recorded: Recorded) -> None:
        if recorded.plan is not None:
            self._runs[len(self.history)] = recorded
            if len(self._runs) > _PLANS_KEPT:
                self._runs.popitem(last=False)
        self.nodes = recorded.nodes or self.nodes
        self.has_runs |= recorded.snapshot.run > 0
        self.history.append(recorded.snapshot)

    def recorded(self, row: int) -> Recorded | None:
        """A recent run with its plan and step times. Older runs can be planned again from their shapes."""
        return self._runs.get(row)

    def forget_model(self) -> None:
        self.model = None
        self._runs.clear()
