"""Makes snapshots of the records that probes write."""

from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

from arenascope_app.monitor.process_memory import Usage
from arenascope_app.monitor.snapshot import ONNX_RUNTIME, Snapshot
from arenascope_app.monitor.spec import format_spec
from arenascope_app.watching.forecast import Track

Sizes = tuple[tuple[int, ...] | None, ...]  # for each input of the model, if it was fed
_NOT_NAMES = ("None", "unk")
_HELD = ("held_runs", "held_bytes", "holder", "holder_outputs", "holder_bytes")


class _Session:
    def __init__(self, number: int, model: str, facts: dict[str, Any]) -> None:
        self.number, self.model, self.facts, self.runs = number, model, facts, 0
        self.track = Track(model, facts)
        self.spec_of = lru_cache(maxsize=1024)(partial(_spec, facts["inputs"]))


def _spec(inputs: dict[str, list[Any]], sizes: Sizes) -> str:
    """By the model's own dimensions where they say it all, and otherwise by input."""
    fed = {name: shape for name, shape in zip(inputs, sizes, strict=True) if shape is not None}
    free = {name: shape for name, shape in fed.items() if list(shape) != inputs[name]}
    dimensions: dict[str, int] = {}
    for name, shape in free.items():
        if len(shape) != len(inputs[name]):
            return format_spec(free)
        for axis, size in zip(inputs[name], shape, strict=True):
            is_name = isinstance(axis, str) and axis.isidentifier() and axis not in _NOT_NAMES
            if axis != size and not (is_name and dimensions.setdefault(axis, size) == size):
                return format_spec(free)
    return format_spec(dimensions)


class Rows:
    """Sessions are numbered in the order in which they appear, across all of the program's processes."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[str, int], _Session] = {}
        self.paths: dict[str, str] = {}  # by the name that a model has in the rows
        self._count = 0
        self._rings: dict[int, list[str]] = {}  # by process id, which Windows soon gives to another

    def read(self, ring: str, process: int, record: Any, outside: Usage) -> tuple[Snapshot, Track] | None:
        """Raises ValueError, TypeError or LookupError for a record that is not whole."""
        moment, event, number, seconds, memory, *rest = record
        if event == "load":
            self._count += 1
            self._sessions[ring, number] = _Session(self._count, self._name(rest[0]), rest[0])
        session = self._sessions[ring, number]
        if event == "options":
            session.facts["options"] = rest[0]
            return None
        if ring not in (namesakes := self._rings.setdefault(process, [])):
            namesakes.append(ring)
        host, mapped, free_heap = memory or (outside.host_bytes, None, None)
        figures = (
            {"event": "load", "live_sessions": rest[1]} if event == "load" else self._run(session, *rest)
        )
        snapshot = Snapshot(
            time=datetime.fromtimestamp(int(moment * 1000) / 1000, UTC),
            session=session.number,
            run=session.runs,
            wall_ms=None if seconds is None else round(seconds * 1000, 3),
            host_bytes=host,
            mapped_bytes=mapped,
            free_heap_bytes=free_heap,
            driver_usage_bytes=outside.gpu_bytes,
            process=process,
            id_reuses=namesakes.index(ring) or None,
            runtime=ONNX_RUNTIME,
            adapter=session.facts["provider"],
            provider=session.facts["provider"],
            runtime_version=session.facts["version"],
            settings=" ".join(f"{key}={value}" for key, value in session.facts["options"].items()),
            model=session.model,
            **figures,
        )
        return snapshot, session.track

    def _run(self, session: _Session, sizes: Sizes, *rest: Any) -> dict[str, Any]:
        output_bytes, in_flight, error, callers, sessions, held = rest
        session.runs += 1
        return {
            "event": "failed" if error else "run",
            "shapes": session.spec_of(sizes),
            "message": error and f"The run raised {error}.",
            "output_bytes": output_bytes,
            "runs_in_flight": in_flight,
            "callers": callers,
            "live_sessions": sessions,
            **dict(zip(_HELD, held or (), strict=False)),
        }

    def _name(self, facts: dict[str, Any]) -> str:
        """The file's name, with its folder where another model has that name already."""
        if "path" not in facts:
            return f"a model of {facts['bytes']:,} bytes" if "bytes" in facts else "a model"
        path = PurePath(facts["path"])
        for length in range(1, len(path.parts)):
            name = "/".join(path.parts[-length:])
            if self.paths.setdefault(name, facts["path"]) == facts["path"]:
                return name
        return str(path)
