"""Figures and their differences in words, the same in the window, the terminal and a report."""

from collections.abc import Sequence, Set

import numpy as np

from arenascope import format_bytes
from arenascope_app.analysis.comparison import Comparison, Difference

NO_FIGURE = "–"

TITLES = {
    "total_bytes": "Total",
    "constant_bytes": "Weights",
    "required_bytes": "In use",
    "arena_bytes": "Arena",
    "driver_usage_bytes": "Driver usage",
    "host_bytes": "Host memory",
    "gpu_ms": "GPU time",
    "wall_ms": "Wall time",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def duration(ms: float) -> str:
    if abs(ms) >= 999.5:
        return f"{ms / 1000:,.2f} s"
    return f"{ms:.3g} ms" if abs(ms) >= 0.9995 or not ms else f"{ms * 1000:.3g} µs"


def spaced_spec(spec: str) -> str:
    """A SPEC with room to breathe. It still parses."""
    return spec if '"' in spec else spec.replace(",", ", ")


def figure_text(figure: str, value: float | None) -> str:
    if value is None:
        return NO_FIGURE
    return duration(value) if figure.endswith("_ms") else format_bytes(value)


def ratio_text(difference: Difference) -> str:
    ratio = difference.ratio
    if difference.change == 0:
        return "same"
    if ratio is None:
        return ""
    if ratio >= 2 or 0 < ratio < 0.05:
        times = max(ratio, 1 / ratio)
        return (f"{times:,.0f}×" if times >= 100 else f"{times:.3g}×") + (" less" if ratio < 1 else "")
    digits = 1 if abs(ratio - 1) < 0.01 else 0
    return f"{ratio - 1:+.{digits}%}".replace("-", "−")


def tone(difference: Difference) -> str | None:
    """For a figure of which less is better."""
    change = difference.change
    return None if not change else "good" if change < 0 else "danger"


def match_title(comparison: Comparison, match: int, leave_out: Set[str] = frozenset()) -> str:
    titles = [
        ", ".join(item for item in _items(spec) if item not in leave_out) for spec in comparison.shapes(match)
    ]
    distinct = list(filter(None, dict.fromkeys(titles)))
    return " | ".join(distinct if comparison.matched_by == "order" else distinct[:1]) or "fixed shapes"


def shared_shapes(comparison: Comparison) -> list[str]:
    """What every run has, such as `batch=1`, where the runs differ in something else."""
    specs = {
        history.text(code)
        for history in comparison.histories
        for code in np.unique(history.codes("shapes")[history.rows("run")])
    }
    each = [_items(spec) for spec in specs]
    return [item for item in each[0] if all(item in items for items in each)] if len(each) > 1 else []


def _items(spec: str) -> list[str]:
    return spaced_spec(spec).split(", ") if '"' not in spec else [spec]
