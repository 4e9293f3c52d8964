"""A history and its verdict as text and as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from arenascope_app.cli import console
from arenascope_app.monitor.history import History
from arenascope_app.monitor.history_file import NodeUse
from arenascope_app.monitor.labels import Label
from arenascope_app.monitor.snapshot import COLUMNS, EVENTS, Snapshot
from arenascope_app.monitor.verdict import LABELS, Judge, Verdict
from arenascope_app.ort.settings import short_name

_ROWS_OF_A_KIND = 20
_ALWAYS_LISTED = (LABELS[Label.GREW], "load", "trim", "failed", "cancelled")
_LINE = "{:>7}  {:>9}  {:>9}  {:>9}  {:>9}  {:>9}  {:>9}  {:<22}  {}"
_WATCHED_LINE = "{:>7}  {:>7}  {:>9}  {:>9}  {:>9}  {:>9}  {:<22}  {}"


class Timeline:
    """Prints the rows of a history as they come. With `brief`, only the first few of each label."""

    def __init__(self, history: History, judge: Judge, *, brief: bool) -> None:
        self._history, self._judge = history, judge
        self._brief = brief
        self._next_row = 0
        self._session: int | None = None
        self._seen: dict[str, int] = {}
        self._left_out = 0

    def catch_up(self) -> None:
        for row in range(self._next_row, len(self._history)):
            if self._brief and self._history.codes("event")[row] == EVENTS.index("decoding"):
                continue
            label = self._judge.label(row)
            kind = label or self._history.text(self._history.codes("event")[row])
            self._seen[kind] = self._seen.get(kind, 0) + 1
            if self._brief and kind not in _ALWAYS_LISTED and self._seen[kind] > _ROWS_OF_A_KIND:
                self._left_out += 1
            else:
                snapshot = self._history[row]
                is_watched = snapshot.process is not None or snapshot.event == "sample"
                (self._say_watched if is_watched else self._say)(snapshot, label)
        self._next_row = len(self._history)

    def finish(self) -> None:
        self.catch_up()
        if self._left_out:
            console.say(f"({self._left_out:,} more runs are not listed; --all lists them.)")

    def _say_watched(self, snapshot: Snapshot, label: str) -> None:
        if self._session is None:
            self._session = snapshot.session
            whose = "from outside" if snapshot.event == "sample" else "in a program on ONNX Runtime"
            console.say(f"Measured {whose}")
            console.say(_WATCHED_LINE.format("session", "run", "held", "host", "GPU", "ms", "what", "model"))
        line = _WATCHED_LINE.format(
            snapshot.session,
            snapshot.run,
            *map(console.size, (snapshot.held_bytes, snapshot.host_bytes, snapshot.driver_usage_bytes)),
            _ms_text(snapshot),
            label or snapshot.event,
            f"{snapshot.model} {snapshot.shapes}",
        )
        console.say(line.rstrip())

    def _say(self, snapshot: Snapshot, label: str) -> None:
        if snapshot.session != self._session or snapshot.event == "load":
            gap = "" if self._session is None else "\n"
            self._session = snapshot.session
            console.say(gap + heading(snapshot))
            if snapshot.event == "load" and snapshot.message:
                console.say(snapshot.message)
            count = (
                "allocs" if not snapshot.provider else "GPU" if snapshot.driver_usage_bytes else "resident"
            )
            sizes = ("total", "weights", "arena", "in use")
            console.say(_LINE.format("run", *sizes, count, "ms", "what", "shapes"))
        allocations = "-" if snapshot.device_allocations is None else snapshot.device_allocations
        in_process = console.size(snapshot.driver_usage_bytes or snapshot.host_bytes)
        figures = (
            snapshot.total_bytes,
            snapshot.constant_bytes,
            snapshot.arena_bytes,
            snapshot.required_bytes,
        )
        line = _LINE.format(
            snapshot.run,
            *map(console.size, figures),
            in_process if snapshot.provider else allocations,
            _ms_text(snapshot),
            label or snapshot.event,
            snapshot.shapes + _generation_text(snapshot),
        )
        console.say(line.rstrip())


def _ms_text(snapshot: Snapshot) -> str:
    return "-" if snapshot.wall_ms is None else f"{snapshot.wall_ms:.2f}"


def _generation_text(snapshot: Snapshot) -> str:
    cache = f"{console.size(snapshot.cache_bytes)} cache" if snapshot.cache_bytes else ""
    rate = f"{snapshot.tokens_per_second:,.1f} tokens/s" if snapshot.tokens_per_second else ""
    return f" ({', '.join(filter(None, (cache, rate)))})" if cache or rate else ""


def heading(snapshot: Snapshot) -> str:
    """Whose figures these are, and on what."""
    adapter = f" on {snapshot.adapter}" if snapshot.adapter else ""
    software = " (a software adapter)" if snapshot.adapter_kind == "software" else ""
    mode = ", as written" * (snapshot.optimize is False) + ", made to fit" * bool(snapshot.make_fit)
    details = (snapshot.runtime_version, short_name(snapshot.provider), snapshot.settings)
    measured = f" ({', '.join(filter(None, details))}, measured)" if snapshot.provider else ""
    adapter = "" if snapshot.adapter == snapshot.provider else adapter
    return f"{snapshot.model or 'History'}{mode}: {snapshot.runtime}'s figures{adapter}{software}{measured}"


def say_nodes(nodes: Sequence[NodeUse], total: int) -> None:
    console.say_table(
        f"Nodes with the largest outputs ({len(nodes)} of {total})",
        ("outputs", "in use", "arena grew", "ms", "operator", "node"),
        [
            (
                *map(console.size, (n.output_bytes, n.in_use_bytes, n.grew_bytes)),
                f"{n.ms:.3f}",
                n.operator,
                n.name,
            )
            for n in nodes
        ],
        ">>>><<",
    )


def say_verdict(verdict: Verdict, sessions: int, say: Callable[[str], None] = console.say) -> None:
    which = f" in session {verdict.session}" if sessions > 1 else ""
    say(f"\n{verdict.headline}{which}. {verdict.summary} {verdict.advice}".rstrip())
    for line in verdict.evidence:
        say(f"  {line}")


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    fields = asdict(verdict)
    del fields["rows"]
    return fields


def history_json(history: History, judge: Judge) -> dict[str, Any]:
    return {
        **verdict_json(judge.overall()),
        "sessions": [verdict_json(judge.verdict(rows.start)) for rows in history.sessions()],
        "snapshots": [
            {
                **{name: getattr(snapshot, name) for name in COLUMNS},
                "time": snapshot.time and snapshot.time.isoformat(timespec="milliseconds"),
                "label": judge.label(row),
            }
            for row, snapshot in enumerate(history)
        ],
    }
