"""The figures that the Compare tab shows, and how it words their differences."""

from dataclasses import dataclass

from arenascope import format_bytes
from arenascope_app.analysis.comparison import Comparison, Difference
from arenascope_app.gui import glossary
from arenascope_app.gui.wording import NO_FIGURE, duration, spaced_spec


@dataclass(frozen=True)
class Figure:
    key: str
    color: str

    @property
    def title(self) -> str:
        return "Weights + arena" if self.key == "total_bytes" else glossary.TERMS[self.key].title

    @property
    def tooltip(self) -> str:
        over = "median" if self.key.endswith("_ms") else "largest"
        meaning = (
            "What a memory limit applies to." if self.key == "total_bytes" else glossary.tooltip(self.key)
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


def ratio_text(difference: Difference) -> str:
    ratio = difference.ratio
    if difference.change == 0:
        return "same"
    if ratio is None:
        return NO_FIGURE
    if ratio >= 2:
        return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"
    digits = 1 if abs(ratio - 1) < 0.01 or 0 < ratio < 0.01 else 0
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


def pair_title(comparison: Comparison, pair: int) -> str:
    a, b = map(spaced_spec, comparison.shapes(pair))
    if comparison.matched_by == "order" and a and b:
        return f"{a}  |  {b}"
    return a or b or "fixed shapes"
