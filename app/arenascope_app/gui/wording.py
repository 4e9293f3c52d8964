"""Figures and shapes as the window words them."""

import re
from collections.abc import Sequence

from arenascope import Adapter, format_bytes
from arenascope_app.monitor.snapshot import Snapshot

NO_FIGURE = "–"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def bytes_or_dash(count: float | None) -> str:
    return NO_FIGURE if count is None else format_bytes(count)


def duration(ms: float) -> str:
    if abs(ms) >= 999.5:
        return f"{ms / 1000:,.2f} s"
    return f"{ms:.3g} ms" if abs(ms) >= 0.9995 or not ms else f"{ms * 1000:.3g} µs"


def shape_text(shape: Sequence[int | str] | None) -> str:
    if shape is None:
        return "any shape"
    times = " × " if any(isinstance(size, str) for size in shape) else "×"
    return times.join(map(str, shape)) or "scalar"


def spaced_spec(spec: str) -> str:
    """A SPEC with room to breathe. It still parses."""
    return spec if '"' in spec else spec.replace(",", ", ")


def wrappable(text: str, longest: int) -> str:
    """Drops the middle of each word that is too long for a line, which Qt would cut off instead."""
    kept = (longest - 1) // 2
    return re.sub(rf"[^\s/\\]{{{longest + 1},}}", lambda word: f"{word[0][:kept]}…{word[0][-kept:]}", text)


def adapter_title(adapter: Adapter) -> str:
    """The kind comes first, so that a narrow picker still shows it."""
    return f"{adapter.kind.capitalize()}: {adapter.name}"


def event_title(snapshot: Snapshot) -> str:
    if snapshot.event in ("load", "trim"):
        return "Session start" if snapshot.event == "load" else "Trim"
    subject = f"Run {snapshot.run:,}" if snapshot.run else "Session"
    return subject if snapshot.event == "run" else f"{subject} {snapshot.event}"
