"""A lineup as sentences and as a table, for every front end."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from arenascope_app.analysis.comparison import Difference, Figures, failed_shapes
from arenascope_app.analysis.fitting import FitAnswer
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.sides import Limit
from arenascope_app.analysis.wording import (
    NO_FIGURE,
    TITLES,
    counted,
    figure_text,
    listed,
    match_title,
    ratio_text,
    spaced_spec,
    tone,
)
from arenascope_app.monitor.snapshot import UNKNOWN_RUNTIME

_RUNS_FOR_A_TIME = 3

MEANINGS = {
    "total_bytes": "Weights, arena and a provider's context together. A budget applies to this.",
    "constant_bytes": "The weights that lie outside the arena.",
    "required_bytes": "What one run needs of the arena.",
    "arena_bytes": "The pool that holds the tensors of a run. It keeps what earlier runs took.",
    "driver_usage_bytes": "The device's memory in use, as its driver reports it.",
    "host_bytes": "Resident memory of the whole process.",
    "gpu_ms": "A run's work on the device, by the device's clock.",
    "wall_ms": "A whole run, from inputs on the host to outputs on the host.",
    "largest": "Every valid size up to this one fits the budget. Planned is exact for Arenascope's own "
    "runtime; predicted comes from a model of ONNX Runtime's memory.",
    "outputs": "The largest difference from A's outputs on the same inputs, as a share of that output's "
    "largest magnitude. Of integers, it is the share that differ. It does not measure accuracy on your data.",
}


@dataclass(frozen=True)
class Cell:
    value: float | None = None
    text: str = NO_FIGURE
    change: str = ""  # against the first side
    tone: str | None = None

    def __str__(self) -> str:
        return self.text + f" ({self.change})" * bool(self.change)


@dataclass(frozen=True)
class Measure:
    """One column of the table of sides."""

    key: str
    title: str
    basis: str  # empty where each cell names its own
    cells: tuple[Cell, ...]


def measures(lineup: Lineup) -> list[Measure]:
    sides = range(len(lineup.sides))
    figures = dict.fromkeys((lineup.memory, "constant_bytes", "required_bytes", lineup.time))
    found = [
        Measure(figure, TITLES[figure], "measured", tuple(cell_of(lineup, figure, i, values) for i in sides))
        for figure, values in zip(figures, map(lineup.summaries.__getitem__, figures), strict=True)
        if any(value is not None for value in values)
    ]
    if lineup.fits:
        answer = next(iter(lineup.fits.values())).answer
        bases = {limit.answer.origin.basis for limit in lineup.fits.values()}
        cells = tuple(_limit_cell(lineup.fits, side, with_basis=len(bases) > 1) for side in sides)
        basis = answer.origin.basis if len(bases) == 1 else ""
        found.append(Measure("largest", f"Largest {answer.dimension}", basis, cells))
    if differences := _differences(lineup):
        cells = tuple(
            Cell(differences[side], share_text(differences[side])) if side in differences else Cell()
            for side in sides
        )
        found.append(Measure("outputs", "Outputs differ", "measured", cells))
    return found


def cell_of(lineup: Lineup, figure: str, side: int, values: Figures) -> Cell:
    """It has no change where the figure does not compare with the first side's."""
    difference = Difference(values[0], values[side])
    text = figure_text(figure, difference.b)
    if not side or not lineup.is_alike(figure, side) or (figure.endswith("_ms") and _ran_apart(lineup, side)):
        return Cell(difference.b, text)
    return Cell(difference.b, text, ratio_text(difference), tone(difference))


def _limit_cell(fits: Mapping[int, Limit], side: int, *, with_basis: bool) -> Cell:
    if side not in fits:
        return Cell()
    size = fits[side].size or 0
    difference = Difference(fits[0].size if side and 0 in fits else None, size)
    more_is_better = Difference(difference.b, difference.a)
    text = _size_text(fits[side]) + f" {fits[side].answer.origin.basis}" * with_basis
    return Cell(size, text, ratio_text(difference), tone(more_is_better))


def _size_text(limit: Limit) -> str:
    answer, need = limit.answer, limit.answer.leading
    return " × ".join(f"{need.dimensions[name]:,}" for name in answer.varied) if need else "none"


def share_text(share: float) -> str:
    if math.isinf(share):
        return "without bound"
    if share < 1e-5:
        return "under 0.001%" if share else "not at all"
    return f"{100 * share:.3g}%" if share < 1 else f"{share:,.0%}"


def answer(lineup: Lineup) -> list[str]:
    """The first entry leads: a leak, or else the fit, since small runs can mislead."""
    memory = f"{_memory_sentence(lineup)} {_reversal(lineup)}".strip()
    sentences = [_fit_sentence(lineup), memory, _time_sentence(lineup)]
    if differences := _differences(lineup):
        side = max(differences, key=differences.__getitem__)
        most = ("most " if len(differences) > 1 else "") + "from A's"
        sentences.append(
            f"The outputs of {lineup.label(side)} differ {most}: {share_text(differences[side])}."
            if differences[side]
            else "The outputs that were compared are the same as A's."
        )
    sentences[:0] = (
        f"{lineup.label(index)} leaks. {each.verdict.summary.partition('. ')[0].rstrip('.')}."
        for index, each in enumerate(lineup.sides)
        if each.verdict.verdict == "leak"
    )
    return [*filter(None, sentences)] or ["There is no finished run with a figure of memory."]


def _ranking(
    lineup: Lineup, scores: Mapping[int, float], text: Callable[[int], str], verb: str, plain: str, best: str
) -> tuple[str, list[int]]:
    """The side with the lowest score against A or, where that is A, against the next; and the sides named."""
    order = sorted(scores, key=scores.__getitem__)
    winners = [side for side in order if scores[side] == scores[order[0]]]
    who = listed([lineup.label(side) for side in winners])
    start = f"{who} {verb}s" if len(winners) == 1 else f"{who} each {verb}"
    if not (rest := order[len(winners) :]):
        return f"{start}{plain} {text(order[0])}", winners
    other = 0 if 0 in rest else rest[0]
    against = f"against {text(other)} for {lineup.label(other)}"
    return f"{start}{best}: {text(order[0])}, {against}", [*winners, other]


def _fit_sentence(lineup: Lineup) -> str:
    if not (fits := lineup.fits):
        return ""
    first = next(iter(fits.values())).answer
    names = " × ".join(first.varied)
    scores = {side: -(limit.size or 0) for side, limit in fits.items()}
    words = "fit", f" {names} up to", f" the largest {names}"
    ranking, named = _ranking(lineup, scores, lambda side: _size_text(fits[side]), *words)
    ranking = ranking if any(scores.values()) else f"no {names} fits"
    whose = "; ".join(dict.fromkeys(fits[side].answer.origin.text for side in named))
    return f"In {first.budget.text}{_held_text(fits[named[0]].answer)}, {ranking} ({whose})."


def _held_text(fit: FitAnswer) -> str:
    held = ", ".join(f"{name}={size}" for name, size in fit.held.items())
    return f" at {held}" if held else ""


def _known(lineup: Lineup, figure: str) -> dict[int, float]:
    """The sides whose figure can be ranked with the first's."""
    values = enumerate(lineup.summaries[figure])
    return {side: value for side, value in values if value is not None and lineup.is_alike(figure, side)}


def _memory_sentence(lineup: Lineup) -> str:
    figure, match = lineup.memory, lineup.match_with(np.argmax)
    if match is None or not (known := _known(lineup, figure)):
        return ""
    where = "In these runs"
    if lineup.comparison.matched_by == "shapes" and any(lineup.comparison.shapes(match)):
        where = f"In runs up to {match_title(lineup.comparison, match)}"
    elif not len(lineup.sides[next(iter(known))].history.rows("run")):
        where = "In these samples"
    elif lineup.comparison.matched_by == "order":
        where = "In runs whose shapes differ"
    ranking, named = _ranking(
        lineup, known, lambda side: figure_text(figure, known[side]), "hold", "", " the least"
    )
    part = "" if figure == "total_bytes" else f"{TITLES[figure].lower()}; "
    return f"{where}, {ranking} ({part}{_runtimes(lineup, named)}, measured)."


def _runtimes(lineup: Lineup, sides: Iterable[int]) -> str:
    runtimes = dict.fromkeys(lineup.sides[side].last.runtime for side in sides)
    return listed(["an unknown runtime" if name == UNKNOWN_RUNTIME else name for name in runtimes])


def _reversal(lineup: Lineup) -> str:
    """Weights are paid for once, and the rest grows with the shapes."""
    held, fits = _known(lineup, lineup.memory), lineup.fits
    if len(held) < 2:
        return ""
    least = min(held, key=held.__getitem__)
    beaten = [side for side in held if held[side] > held[least]]
    if least in fits:
        if any(side in fits and (fits[side].size or 0) > (fits[least].size or 0) for side in beaten):
            return f"That does not last: {lineup.label(least)} grows faster with the shapes."
        return ""
    required = _known(lineup, "required_bytes")
    if any(required.get(least, 0) > required.get(side, math.inf) for side in beaten):
        return f"That may not last: {lineup.label(least)} saves on weights, and its runs require more."
    return ""


def _time_sentence(lineup: Lineup) -> str:
    figure = lineup.time
    known = _known(lineup, figure)
    if len(known) < len(lineup.sides) or any(_ran_apart(lineup, side) for side in known):
        return ""
    ranking, _ = _ranking(
        lineup, known, lambda side: figure_text(figure, known[side]), "take", "", " the least"
    )
    where = " on a software adapter" * (lineup.sides[0].last.adapter_kind == "software")
    return f"In the median run, {ranking} (measured{where})."


def _ran_apart(lineup: Lineup, side: int) -> bool:
    """On another device than the first side, as far as its name tells."""
    return lineup.sides[side].last.adapter != lineup.sides[0].last.adapter


def _differences(lineup: Lineup) -> dict[int, float]:
    return {side: share for side, share in lineup.outputs.items() if not isinstance(share, str)}


def matching(lineup: Lineup) -> str:
    comparison = lineup.comparison
    matched, alone = int(comparison.matched.sum()), int((~comparison.matched).sum())
    shared = f" All have {', '.join(lineup.shared)}." if lineup.shared else ""
    if len(lineup.sides) == 1:
        noun = "run" if len(lineup.sides[0].history.rows("run")) else "sample"
        return f"{counted(matched, noun)}.{shared}"
    how = "by shapes" if comparison.matched_by == "shapes" else "by order, since no shapes are the same"
    rest = f"; {alone:,} more, which a side lacks, {'is' if alone == 1 else 'are'} left out" if alone else ""
    return f"{counted(matched, 'run')} of each side, matched {how}{rest}.{shared}"


def caveats(lineup: Lineup) -> list[str]:
    """What makes the figures less than like for like, and why some are missing."""
    return list(dict.fromkeys([*_of_runs(lineup), *_of_models(lineup)]))


def _of_runs(lineup: Lineup) -> Iterator[str]:
    sides = lineup.sides
    for index, side in enumerate(sides):
        if len(sides) > 1 and index not in lineup.comparison.sides_with_runs:
            yield f"{lineup.label(index)} has no finished run to set against the others."
        if index and (failed := failed_shapes(sides[0].history, side.history)):
            yield f"{lineup.label(index)} failed at {spaced_spec(failed[0])}, which {lineup.label(0)} ran."
    if len({side.last.runtime for side in sides}) > 1:
        yield "Only totals compare between runtimes: ONNX Runtime counts weights in its arena."
    if any(_ran_apart(lineup, side) for side in range(len(sides))):
        yield "The sides ran on different devices, so their times do not compare."
    if any(side.last.adapter_kind == "software" for side in sides):
        yield "A software adapter's times say little about a GPU."
    if 0 < lineup.comparison.matched.sum() < _RUNS_FOR_A_TIME:
        yield "With so few runs, the time includes what only a first run does."


def _of_models(lineup: Lineup) -> Iterator[str]:
    for side, limit in lineup.limits.items():
        if isinstance(limit, str):
            yield f"{lineup.label(side)} has no largest size. {limit}"
        elif limit.answer.limited_by != "budget":
            yield f"{lineup.label(side)}: {limit.answer.reason}"
    if len({tuple(limit.answer.held.items()) for limit in lineup.fits.values()}) > 1:
        each = (lineup.label(side) + _held_text(limit.answer) for side, limit in lineup.fits.items())
        yield f"The largest sizes are not for the same shapes: {'; '.join(each)}."
    for side, share in lineup.outputs.items():
        if isinstance(share, str):
            yield f"The outputs of {lineup.label(side)} were not compared. {share}"


def conditions(lineup: Lineup) -> list[str]:
    """What the fits and the differences hold for."""
    found = []
    for side, limit in lineup.fits.items():
        fit = limit.answer
        if remarks := " ".join([*fit.remarks, fit.aside]).strip():
            found.append(f"{lineup.label(side)}, {fit.origin.text}: {remarks}")
    if _differences(lineup):
        inputs = "the given values" if lineup.question.values else "generated inputs"
        at = f" at {spaced_spec(lineup.outputs_at)}" if lineup.outputs_at else ""
        found.append(f"Outputs were compared on {inputs}{at}, each side on its own runtime.")
    return list(dict.fromkeys(found))
