"""A history as table rows and as hover cards."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from arenascope import format_bytes
from arenascope_app.gui import glossary, wording
from arenascope_app.gui.kit.legend import Hover
from arenascope_app.gui.kit.table import Column, bytes_column
from arenascope_app.monitor.snapshot import OUR_RUNTIME, Snapshot
from arenascope_app.state.named_history import NamedHistory

_ROOMY_SHAPES = 28  # characters
_PLAIN_SHAPES = re.compile(r"\w+=\d+(, \w+=\d+)*")
_EVENT_WORDS = {"load": "session start", "trim": "trimmed"}
_TINTS = {"failed": "danger", "unexplained growth": "danger", "cancelled": "muted", "session start": "muted"}
_SWATCHES = {"failed": "danger", "unexplained growth": "danger", "grew for a larger need": "arena"}


@dataclass(frozen=True)
class Row:
    index: int
    snapshot: Snapshot
    status: str  # the run's label, or else the event


class HistoryRows(Sequence[Row]):
    """Builds only the rows that are asked for, and grows with the history."""

    def __init__(self, source: NamedHistory) -> None:
        self._source = source
        self._row = lru_cache(maxsize=256)(lambda index: _row(source, index))

    def __len__(self) -> int:
        return len(self._source.history)

    def __getitem__(self, index: Any) -> Any:
        return self._row(range(len(self))[index])


def _row(source: NamedHistory, index: int) -> Row:
    snapshot = source.history[index]
    if snapshot.event == "decoding":
        return Row(index, snapshot, f"token {snapshot.tokens or 0:,}")
    return Row(index, snapshot, source.judge.label(index) or _EVENT_WORDS.get(snapshot.event, snapshot.event))


def _cell(snapshot: Snapshot, key: str) -> Any:
    """A run that did not finish still carries the need of the one before, which would mislead."""
    unfinished = key == "required_bytes" and snapshot.event in ("failed", "cancelled")
    return None if unfinished else getattr(snapshot, key)


def _figure(runtime: str, key: str, title: str = "", text: Callable[[Any], str] = format_bytes) -> Column:
    return Column(
        title or glossary.TERMS[key].title,
        lambda row: _cell(row.snapshot, key),
        text,
        numeric=True,
        tooltip=glossary.tooltip(key, runtime),
    )


def _subject(row: Row) -> str:
    """Why a run failed, which includes its shapes where they matter, or else the shapes."""
    shapes, message = wording.spaced_spec(row.snapshot.shapes), row.snapshot.message
    if row.snapshot.event == "cancelled":
        return shapes
    return f"{shapes}: {message}" if shapes and message and shapes not in message else message or shapes


def _brief_subject(row: Row) -> str:
    """A failure's message starts with its kind. The rest is for the tooltip."""
    cause = row.snapshot.message.partition(":")[0] if row.snapshot.event == "failed" else ""
    return ": ".join(filter(None, (cause, _shortened(wording.spaced_spec(row.snapshot.shapes)))))


def _shortened(subject: str) -> str:
    """Long shapes lose each name's last word, as in `batch=8, sequence=512`, if the names stay distinct."""
    if len(subject) <= _ROOMY_SHAPES or not _PLAIN_SHAPES.fullmatch(subject):
        return subject
    short = re.sub(r"(?<=\w{3})_[a-z]+=", "=", subject)
    names = re.findall(r"\w+=", short)
    return short if len(set(names)) == len(names) else subject


def _session(row: Row) -> str:
    return f"Session {row.snapshot.session} of process {row.snapshot.process}: {row.snapshot.model}"


_SESSION = Column("Session", lambda row: f"{row.snapshot.session}: {row.snapshot.model}", full=_session)


def snapshot_columns(history: NamedHistory) -> list[Column]:
    figure = partial(_figure, history.runtime)
    wall = figure("wall_ms", text=wording.duration)
    if history.process_only or history.is_watched:
        columns = {
            "live_sessions": figure("held_bytes"),
            "driver_usage_bytes": figure("driver_usage_bytes", "GPU memory"),
            "host_bytes": figure("host_bytes"),
            "wall_ms": wall,
        }
        figures = [column for key, column in columns.items() if history.has(key)]
    elif history.runtime == OUR_RUNTIME:
        figures = [
            *map(figure, ("total_bytes", "arena_bytes", "required_bytes")),
            figure("gpu_ms", text=wording.duration),
        ]
    else:
        keys = ("total_bytes", "arena_bytes", "required_bytes", "retained_bytes")
        figures = [*map(figure, keys[:3] if history.has("constant_bytes") else keys[1:]), wall]
    if history.has("tokens"):
        figures[-2:] = [figure("cache_bytes"), figure("tokens_per_second", "Tokens/s", "{:,.1f}".format)]
    return [
        Column("Run", lambda row: row.snapshot.run or None, "{:,}".format, numeric=True),
        Column(
            "Status",
            lambda row: row.status,
            tooltip=glossary.labels_tooltip(),
            tint=lambda row: _TINTS.get(row.status),
            swatch=lambda row: _SWATCHES.get(row.status, "raised"),
        ),
        *([_SESSION] if history.is_watched else []),
        Column(
            "Shapes",
            _brief_subject,
            full=_subject,
            stretch=True,
            tint=lambda row: _TINTS.get(row.snapshot.event),
        ),
        *figures,
    ]


NODE_COLUMNS = (
    Column("Node", lambda node: node.name, stretch=True),
    Column("Operator", lambda node: node.operator),
    bytes_column("Output", lambda node: node.output_bytes, "The most that the node wrote in one run."),
    bytes_column("In use", lambda node: node.in_use_bytes, "The most of the arena in use at this node."),
    bytes_column("Arena grew", lambda node: node.grew_bytes, "What the arena grew by at this node, in all."),
    Column("Time", lambda node: node.ms, wording.duration, numeric=True),
)

_HOVERED: tuple[tuple[str, Callable[[Any], str], str | None], ...] = (
    ("total_bytes", format_bytes, None),
    ("arena_bytes", format_bytes, "arena"),
    ("required_bytes", format_bytes, "required"),
    ("cache_bytes", format_bytes, "cache"),
    ("constant_bytes", format_bytes, "weights"),
    ("fixed_bytes", format_bytes, None),
    ("retained_bytes", format_bytes, "retained"),
    ("driver_usage_bytes", format_bytes, "driver"),
    ("host_bytes", format_bytes, "host"),
    ("held_bytes", format_bytes, "required"),
    ("predicted_arena_bytes", format_bytes, "arena"),
    ("held_runs", "{:,}".format, None),
    ("live_sessions", "{:,}".format, None),
    ("memory_limit", format_bytes, "limit"),
    ("staging_bytes", format_bytes, None),
    ("device_allocations", "{:,}".format, None),
    ("arena_allocations", "{:,}".format, None),
    ("live_allocations", "{:,}".format, None),
    ("tokens_per_second", "{:,.1f}".format, None),
    ("first_token_ms", wording.duration, None),
    ("gpu_ms", wording.duration, None),
    ("wall_ms", wording.duration, None),
)


def hover(row: Row, whose: str) -> Hover:
    snapshot = row.snapshot
    title = wording.event_title(snapshot) + (f": {row.status}" if snapshot.event == "run" else "")
    figures = [
        (glossary.TERMS[key].title, text(_cell(snapshot, key)), color)
        for key, text, color in _HOVERED
        if _cell(snapshot, key) is not None
    ]
    if snapshot.host_steps:
        figures.append((glossary.TERMS["host_steps"].title, f"{snapshot.host_steps:,}", None))
    notes = [_subject(row), "Its sizes depend on the input values." if snapshot.data_dependent else "", whose]
    if snapshot.live_sessions is not None:
        notes.insert(0, _session(row))
    return Hover(title, figures, "\n".join(filter(None, notes)))
