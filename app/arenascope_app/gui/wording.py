"""Figures and shapes as the window words them."""

import re
from collections.abc import Sequence
from typing import Any

from arenascope import format_bytes
from arenascope_app.analysis.wording import NO_FIGURE as NO_FIGURE
from arenascope_app.analysis.wording import counted as counted
from arenascope_app.analysis.wording import duration as duration
from arenascope_app.analysis.wording import spaced_spec as spaced_spec
from arenascope_app.monitor.snapshot import Snapshot
from arenascope_app.monitor.target import Target


def bytes_or_dash(count: float | None) -> str:
    return NO_FIGURE if count is None else format_bytes(count)


def shape_text(shape: Sequence[int | str] | None) -> str:
    if shape is None:
        return "any shape"
    times = " × " if any(isinstance(size, str) for size in shape) else "×"
    return times.join(map(str, shape)) or "scalar"


def type_and_shape(tensor: Any) -> str:
    return f"{tensor.dtype}, {shape_text(tensor.shape)}"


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
