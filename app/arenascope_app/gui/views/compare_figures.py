"""The figures that the Compare tab shows, and how it words their differences."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

import numpy as np

from arenascope import format_bytes
from arenascope_app.analysis.comparison import Comparison, Difference, compare
from arenascope_app.gui import glossary
from arenascope_app.gui.wording import NO_FIGURE, duration, spaced_spec
from arenascope_app.state.named_history import NamedHistory


@dataclass(frozen=True)
class Figure:
    key: str
    color: str

    @property
    def title(self) -> str:
        return glossary.TERMS[self._term].title

    @property
    def _term(self) -> str:
        return "session_total" if self.key == "total_bytes" else self.key

    def tooltip(self, runtimes: Iterable[str]) -> str:
        over = "median" if self.key.endswith("_ms") else "largest"
        meanings = {glossary.tooltip(self._term, runtime): runtime for runtime in runtimes}
        meaning = "\n\n".join(
            f"{runtime}: {text}" if len(meanings) > 1 else text for text, runtime in meanings.items()
        )
        return f"{meaning}\n\nThis is the {over} of the runs that both sides have."

    def text(self, value: float | None) -> str:
        if value is None:
            return NO_FIGURE
        return duration(value) if self.key.endswith("_ms") else format_bytes(value)


FIGURES = (
    Figure("total_bytes", "total"),
    Figure("constant_bytes", "weights"),
    Figure("required_bytes", "required"),
    Figure("arena_bytes", "arena"),
    Figure("gpu_ms", "time"),
    Figure("wall_ms", "time"),
)


@dataclass(frozen=True)
class Digest:
    """A comparison with all that takes a pass over its runs, which is done off the GUI thread."""

    comparison: Comparison
    names: tuple[str, str]
    summaries: dict[str, Difference]
    shared: list[str]
    origins: tuple[str, str]  # whose figures each side has
    runtimes: tuple[str, str]
    software: bool  # whether a side ran on a software adapter

    @classmethod
    def of(cls, a: NamedHistory, b: NamedHistory) -> "Digest":
        comparison = compare(a.history, b.history)
        summaries = {figure.key: comparison.summary(figure.key) for figure in FIGURES}
        software = any(side.history[-1].adapter_kind == "software" for side in (a, b))
        return cls(
            comparison,
            (a.name, b.name),
            summaries,
            shared_shapes(comparison),
            (a.whose(), b.whose()),
            (a.runtime, b.runtime),
            software,
        )


def ratio_text(difference: Difference) -> str:
    ratio = difference.ratio
    if difference.change == 0:
        return "same"
    if ratio is None:
        return NO_FIGURE
    if ratio >= 2 or 0 < ratio < 0.05:
        times = max(ratio, 1 / ratio)
        return (f"{times:,.0f}×" if times >= 100 else f"{times:.3g}×") + (" less" if ratio < 1 else "")
    digits = 1 if abs(ratio - 1) < 0.01 else 0
    return f"{ratio - 1:+.{digits}%}".replace("-", "−")


def change_text(difference: Difference, figure: Figure) -> str:
    change = difference.change
    if not change:
        return ratio_text(difference)
    amount = f"{'+' if change > 0 else '−'}{figure.text(abs(change))}"
    return amount if difference.ratio is None else f"{amount} ({ratio_text(difference)})"


def tone(difference: Difference) -> str | None:
    """Less of every figure is better."""
    change = difference.change
    return None if not change else "good" if change < 0 else "danger"


def pair_title(comparison: Comparison, pair: int, leave_out: Set[str] = frozenset()) -> str:
    a, b = (
        ", ".join(item for item in _items(spec) if item not in leave_out) for spec in comparison.shapes(pair)
    )
    if comparison.matched_by == "order" and a and b:
        return f"{a}  |  {b}"
    return a or b or "fixed shapes"


def shared_shapes(comparison: Comparison) -> list[str]:
    """What every run has, such as `batch=1`, where the runs differ in something else."""
    specs = {
        history.text(code)
        for history in (comparison.a, comparison.b)
        for code in np.unique(history.codes("shapes")[history.rows("run")])
    }
    each = [_items(spec) for spec in specs]
    return [item for item in each[0] if all(item in items for items in each)] if len(each) > 1 else []


def _items(spec: str) -> list[str]:
    return spaced_spec(spec).split(", ") if '"' not in spec else [spec]
