"""What a shrinking has found: the remedies that apply, and the file and settings that come of the chosen."""

from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

from arenascope import Rewrite, format_bytes
from arenascope_app.analysis.shrink_files import LAST_TOKEN, Workshop, hand_over
from arenascope_app.analysis.shrink_gauges import Figure
from arenascope_app.analysis.tuning_candidates import Candidate
from arenascope_app.ort.snippets import python_lines

SLICES, SETTINGS = "slices", "settings"
CONVERSIONS = ("float16", "int8", "int4")
LOSSY = (LAST_TOKEN, *CONVERSIONS)
TITLES = {
    SLICES: "Slices",
    SETTINGS: "Settings",
    LAST_TOKEN: "Last token alone",
    "float16": "float16",
    "int8": "int8 weights",
    "int4": "4-bit weights",
}


@dataclass(frozen=True)
class Remedy:
    """Its figures are for it alone, but that exact ones come on top of the lossy ones that were chosen."""

    name: str
    chosen: bool = False
    total_bytes: int | None = None
    saved_bytes: int | None = None
    time_ratio: float | None = None
    difference: float | None = None  # of the outputs, as `agreement.difference` has it
    details: tuple[str, ...] = ()  # what it does, or why it has no figures

    @property
    def exact(self) -> bool:
        return self.name not in LOSSY

    @property
    def effect(self) -> str:
        """On the outputs."""
        if self.total_bytes is None:
            return "not tried"
        if self.name == LAST_TOKEN:
            return "other tokens dropped"
        if self.difference is None:
            return "the same" if self.exact else "not compared"
        return difference_text(self.difference, exact=self.exact)


def difference_text(gap: float, *, exact: bool) -> str:
    if not gap:
        return "identical"
    return f"the same to {gap:.0e}" if exact else f"off by up to {100 * gap:.2g}%"


@dataclass(frozen=True)
class Shrinking:
    budget_bytes: int
    before: Figure | None  # None where the original can be neither run nor predicted
    after: Figure  # the least that was found, if nothing fits
    time_ratio: float | None
    difference: float | None  # against the original; None where nothing was compared
    compared_at: tuple[dict[str, int], ...]
    remedies: tuple[Remedy, ...]
    notes: tuple[str, ...]
    _chosen: Candidate = field(repr=False)
    _rewrite: Rewrite = field(repr=False)
    _sources: tuple[Path, ...] = field(repr=False)
    _workshop: Workshop = field(repr=False)  # has the files that `_rewrite` reads

    @property
    def fits(self) -> bool:
        return self.after.total_bytes <= self.budget_bytes

    @property
    def chosen(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.remedies if each.chosen)

    @property
    def changes_the_file(self) -> bool:
        return bool(set(self.chosen) - {SETTINGS})

    @property
    def headline(self) -> str:
        total, budget = format_bytes(self.after.total_bytes), format_bytes(self.budget_bytes)
        means = " and ".join(TITLES[name].lower() for name in self.chosen)
        if not self.fits:
            return (
                f"Nothing that was tried fits in {budget}. The best is {total}{means and ', with '}{means}."
            )
        if not means:
            return f"It fits as it is: {total} of {budget}."
        was = ""
        if self.before:
            basis = self.before.origin.basis
            was = f" in place of {format_bytes(self.before.total_bytes)}"
            was += f" ({basis})" * (basis != self.after.origin.basis)
        about = "about " * (self.after.origin.basis == "planned")
        time = f", at {about}{self.time_ratio:.2f} times the time" if self.time_ratio else ""
        return f"With {means} it fits in {budget}: {total}{was}{time}."

    @property
    def comparison(self) -> str:
        if self.difference is None:
            return ""
        shapes = " and ".join(", ".join(f"{k}={v}" for k, v in each.items()) for each in self.compared_at)
        effect = difference_text(self.difference, exact=set(self.chosen).isdisjoint(CONVERSIONS))
        return f"Both files were run{shapes and ' at '}{shapes}, and the outputs are {effect}."

    def python_lines(self, path: str) -> str:
        """Empty where the file needs no other settings."""
        if SETTINGS not in self.chosen:
            return ""
        return python_lines(path, self._chosen.settings, self._chosen.warm_up)

    def write(self, path: Path, cancel: Event | None = None) -> list[Path]:
        return hand_over(self._rewrite, path, self._sources, cancel)
