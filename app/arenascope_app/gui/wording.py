"""Figures and shapes as the window words them."""

import re
from collections.abc import Sequence

from arenascope import format_bytes
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target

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


_IN_THE_WINDOW = {
    "with --python": "in the ONNX Runtime settings",
    "With make_fit (--make-fit)": "Made to fit,",
    "even with make_fit": "even when made to fit",
    "`": "",
}


def for_window(message: str) -> str:
    """A message that the command line shares, with the window's way in place of its flag."""
    for flag, words in _IN_THE_WINDOW.items():
        message = message.replace(flag, words)
    return message


def device_noun(target: Target) -> str:
    return "Provider" if target.provider else "Adapter"


def event_title(snapshot: Snapshot) -> str:
    if snapshot.event in ("load", "trim"):
        return "Session start" if snapshot.event == "load" else "Trim"
    if snapshot.event == "sample":
        return f"Sample {snapshot.run:,}"
    subject = f"Run {snapshot.run:,}" if snapshot.run else "Session"
    return subject if snapshot.event == "run" else f"{subject} {snapshot.event}"
