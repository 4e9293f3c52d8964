"""A history as the window holds it: recorded here, or read from a file."""

from collections import OrderedDict
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from arenascope_app.analysis.sides import ModelFile
from arenascope_app.monitor.events import Recorded
from arenascope_app.monitor.files import HistoryFile, NodeUse
from arenascope_app.monitor.history import History
from arenascope_app.monitor.runtime import AnyModel
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot
from arenascope_app.monitor.target import Target, recorded_title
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
    _seen: dict[str, tuple[bool, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.model_file = ModelFile.of(self.model)  # outlasts `model`

    @classmethod
    def of_file(cls, recording: HistoryFile) -> "NamedHistory":
        """Labels every run at once, so call it off the GUI thread."""
        source = cls(recording.name, recording.history, notes=recording.notes, nodes=recording.nodes)
        source.judge.verdict()
        return source

    @classmethod
    def of_journal(cls, recording: HistoryFile) -> list["NamedHistory"]:
        """A journal holds a whole launch. This parts it by model and target, and drops what never ran."""
        history = recording.history
        groups: dict[tuple[str, Target, int | None], list[range]] = {}
        for rows in history.sessions():
            first = history[rows.start]
            if history.column("run")[rows.start : rows.stop].any():
                # Many models are called model.onnx. ONNX Runtime's weights are measured, and so vary.
                weights = None if first.provider else first.weight_bytes
                groups.setdefault((first.model, _target_of(first), weights), []).append(rows)
        if len(groups) < 2:
            return [cls.of_file(recording)]
        return [
            cls.of_file(
                replace(
                    recording,
                    name=f"{target.name_of(model)}, earlier",
                    history=History(history[row] for rows in sessions for row in rows),
                )
            )
            for (model, target, _), sessions in groups.items()
        ]

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.history)

    @property
    def runtime(self) -> str:
        if self.target is not None:
            return self.target.runtime
        return self.history[-1].runtime if len(self.history) else OUR_RUNTIME

    def whose(self, row: int | None = None) -> str:
        """The words that stand beside the figures of a row, by default the newest."""
        snapshot = self.history[-1 if row is None else row] if len(self.history) else None
        if snapshot is None and self.target is None:
            return "Nothing measured yet"
        if snapshot is None or (self.target is not None and not snapshot.adapter):  # no session came about
            return f"{(self.target or Target()).title}, nothing measured"
        where = " on a software adapter" if snapshot.adapter_kind == "software" else ""
        return f"{recorded_title(snapshot)}, measured{where}"

    def has(self, column: str) -> bool:
        """Whether any row has this figure. A provider may lack it, and so may a file."""
        found, checked = self._seen.get(column, (False, 0))
        if not found:
            values = self.history.column(column)
            found = not np.isnan(values[checked:]).all()
            self._seen[column] = found, len(values)
        return found

    @property
    def is_watched(self) -> bool:
        """Whether it has the sessions of another program, as seen from inside."""
        return self.has("live_sessions")

    @property
    def process_only(self) -> bool:
        """Whether the memory of a process or a card is all that it has."""
        if self.is_watched or self.has("arena_bytes"):
            return False
        if not (self.has("host_bytes") or self.has("driver_usage_bytes")):
            return False
        return self.target is None or len(self.history.rows("load")) > 0  # else no session came about

    def append(self, recorded: Recorded) -> None:
        if recorded.plan is not None or recorded.nodes:
            self._runs[len(self.history)] = recorded
            if len(self._runs) > _PLANS_KEPT:
                self._runs.popitem(last=False)
        self.has_runs |= recorded.snapshot.run > 0
        self.history.append(recorded.snapshot)

    def recorded(self, row: int) -> Recorded | None:
        """A recent run with its details. Of older runs, only ours can be planned again from their shapes."""
        return self._runs.get(row)

    def forget_model(self) -> None:
        self.model = None
        self._runs.clear()


def _target_of(snapshot: Snapshot) -> Target:
    options = tuple(
        (key, value) for key, _, value in (item.partition("=") for item in snapshot.settings.split())
    )
    return Target(
        runtime=snapshot.runtime,
        optimize=snapshot.optimize is not False,
        make_fit=bool(snapshot.make_fit),
        provider=snapshot.provider or None,
        options=options,
    )
