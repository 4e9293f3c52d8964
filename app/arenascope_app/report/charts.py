"""Where the marks of a report's charts lie. The template draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from arenascope import format_bytes
from arenascope_app.analysis.comparison import Numbers, letter
from arenascope_app.analysis.lineup import Lineup
from arenascope_app.analysis.wording import TITLES
from arenascope_app.monitor.history import History

WIDTH, LEFT, RIGHT, TOP, BELOW = 760, 72, 24, 18, 42
_LEAST_POINTS, _MOST_POINTS = 4, 400
_BAR_ROOM = 660
_TIMELINE = ("arena_bytes", "required_bytes", "retained_bytes", "driver_usage_bytes", "host_bytes")
_NAMES = {**TITLES, "retained_bytes": "Retained"}

Tick = tuple[float, str]


@dataclass(frozen=True)
class Line:
    name: str
    style: str  # its class in the template
    points: list[tuple[float, float]]
    end: str = ""  # a label at its last point


@dataclass(frozen=True)
class Plot:
    height: int
    x_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[Line]
    rule: Tick | None = None


@dataclass(frozen=True)
class Bar:
    name: str
    total: str
    parts: list[tuple[str, float, float, str]]  # name, left, width, and size in words


def bars(lineup: Lineup) -> list[Bar]:
    """Each side's memory, with the weights set apart where it is a total."""
    figure = lineup.memory
    totals = {side: total for side, total in enumerate(lineup.summaries[figure]) if total is not None}
    scale, found = _BAR_ROOM / (max(totals.values(), default=0) or 1), []
    for side, total in totals.items():
        sizes = {TITLES[figure]: total}
        if figure == "total_bytes":
            context = min(lineup.sides[side].last.fixed_bytes or 0, total)
            arena = min(lineup.summaries["arena_bytes"][side] or 0, total - context)
            sizes = {"Weights": total - context - arena, "Arena": arena, "Context": context}
        lefts = np.cumsum([0, *sizes.values()]).tolist()
        parts = [
            (name, round(left * scale, 1), round(size * scale, 1), format_bytes(size))
            for (name, size), left in zip(sizes.items(), lefts, strict=False)
            if size
        ]
        found.append(Bar(lineup.label(side), format_bytes(total), parts))
    return found


def growth(lineup: Lineup) -> Plot | None:
    """Each model's total against the size that varies, up to the budget."""
    fits = {side: limit for side, limit in lineup.fits.items() if len(limit.curve) > 1}
    if not fits:
        return None
    answer = next(iter(fits.values())).answer
    lines = [
        Line(
            lineup.label(side),
            f"c{side % 6}",
            list(limit.curve),
            letter(side) if len(lineup.sides) > 1 else "",
        )
        for side, limit in fits.items()
    ]
    return _plot(lines, answer.dimension, 300, (answer.budget.room, f"Budget: {answer.budget.text}"))


def timeline(history: History) -> Plot | None:
    """One history's memory from run to run, which is what its verdict is about."""
    event = "run" if len(history.rows("run")) else "sample"
    rows = history.rows(event)
    columns = {name: history.column(name)[rows] for name in _TIMELINE}
    known = [name for name, values in columns.items() if not np.isnan(values).all()]
    shown = [name for name in known if name in _TIMELINE[:3]] or known
    lines = [Line(_NAMES[name], _NAMES[name].split()[0], _steps(columns[name])) for name in shown]
    return _plot(lines, event, 190) if len(rows) >= _LEAST_POINTS and lines else None


def _steps(values: Numbers) -> list[tuple[float, float]]:
    """Of many values, the highest of each stretch, so that no spike is lost."""
    edges = np.unique(np.linspace(0, len(values), _MOST_POINTS + 1).astype(np.intp))
    highs = np.fmax.reduceat(values, edges[:-1])
    return [
        (float(edge) + 0.5, float(high))
        for start, stop, high in zip(edges, edges[1:], highs, strict=False)
        if not math.isnan(high)
        for edge in (start, stop)
    ]


def _plot(lines: Sequence[Line], x_title: str, height: int, rule: Tick | None = None) -> Plot:
    most_x = max(x for line in lines for x, _ in line.points)
    most_y = max(1, rule[0] if rule else 0, *(y for line in lines for _, y in line.points))
    y_step: int = 2 ** max(0, math.ceil(math.log2(most_y / 4)))
    top = y_step * math.ceil(most_y / y_step)

    def to_x(x: float) -> float:
        return round(LEFT + x / most_x * (WIDTH - LEFT - RIGHT), 1)

    def to_y(y: float) -> float:
        return round(height - BELOW - y / top * (height - BELOW - TOP), 1)

    def ticks(
        most: float, step: int, place: Callable[[float], float], text: Callable[[int], str]
    ) -> list[Tick]:
        return [(place(value), text(value)) for value in range(0, int(most) + 1, step)]

    placed = [
        Line(line.name, line.style, [(to_x(x), to_y(y)) for x, y in line.points], line.end) for line in lines
    ]
    x_ticks = ticks(most_x, _decimal_step(most_x), to_x, "{:,}".format)
    y_ticks = ticks(top, y_step, to_y, format_bytes)
    return Plot(height, x_title, x_ticks, y_ticks, placed, rule and (to_y(rule[0]), rule[1]))


def _decimal_step(most: float) -> int:
    power: int = 10 ** max(0, math.floor(math.log10(max(most / 6, 1))))
    return next(factor * power for factor in (1, 2, 5, 10) if most / (factor * power) <= 7)
