"""Chart axes. pyqtgraph's own would print 1 MiB as "1.05 MB" and put ticks between whole runs."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import QRectF

from arenascope import format_bytes

Ticks = list[tuple[float, list[float]]]


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]


class _Axis(pg.AxisItem):
    def __init__(self, orientation: str) -> None:
        super().__init__(orientation)
        self.rename: Callable[[float], str] | None = None
        """Set this to label ticks with something other than their values."""
        self.move_ticks: Callable[[list[float], float], list[float]] = lambda values, step: values
        """Set this to put the ticks elsewhere than at multiples of their step."""
        self.ceiling = math.inf
        """No tick goes above this."""
        self.enableAutoSIPrefix(False)
        self.setStyle(tickLength=0, tickTextOffset=6, maxTickLevel=0, hideOverlappingLabels=False)

    def boundingRect(self) -> QRectF:
        """Larger than pyqtgraph's, which drops the labels at either end of an axis with a grid."""
        return QRectF(super().boundingRect()).adjusted(0, -10, 0, 10)

    def tickValues(self, low: float, high: float, size: float) -> Ticks:
        low, high = sorted((low, high))
        if not math.isfinite(high - low) or high == low:
            return []
        pixels_per_tick = 24 if self.orientation in ("left", "right") else 72
        least_step = (high - low) / max(2.0, size / pixels_per_tick)
        if not self.logMode:
            step = self.round_step(least_step)
            return [(step, self.move_ticks(_multiples(step, low, min(high, self.ceiling)), step))]
        # In log mode the values are powers of ten; ticks go on powers of two.
        step = math.ceil(least_step / math.log10(2)) * math.log10(2)
        return [(step, [value for value in _multiples(step, low, high) if value >= 0])]

    def tickStrings(self, values: list[float], scale: float, spacing: Any) -> list[str]:
        if self.rename is not None:
            names = ["", *map(self.rename, values)]  # the tokens of a generation all have one run's number
            return ["" if name == before else name for before, name in pairwise(names)]
        if self.logMode:
            return [self.text(round(10**value), 10**value) for value in values]
        return [self.text(value, spacing) for value in values]

    def round_step(self, least: float) -> float:
        raise NotImplementedError

    def text(self, value: float, step: float) -> str:
        raise NotImplementedError


class BytesAxis(_Axis):
    """Ticks at multiples of a power of two, labelled in binary units."""

    def round_step(self, least: float) -> float:
        return float(2 ** math.ceil(math.log2(max(1.0, least))))

    def text(self, value: float, step: float) -> str:
        if value == 0:
            return "0"
        if abs(value) <= 64 * step:
            return format_bytes(value)
        # Zoomed far in, three digits would give every tick the same label.
        unit = 1024 ** int(math.log2(step) // 10)
        return f"{value / unit:,.0f} {format_bytes(unit).split()[1]}"


class NumberAxis(_Axis):
    """Ticks at multiples of 1, 2 or 5 times a power of ten."""

    def round_step(self, least: float) -> float:
        power = 10.0 ** math.floor(math.log10(least))
        return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))

    def text(self, value: float, step: float) -> str:
        return f"{value:,.{max(0, -math.floor(math.log10(step)))}f}"


class CountAxis(NumberAxis):
    """Ticks at whole numbers only."""

    def tickValues(self, low: float, high: float, size: float) -> Ticks:
        ticks = super().tickValues(low, high, size)
        if not self.logMode and ticks and len(ticks[0][1]) == 1 and math.floor(high) > ticks[0][1][0]:
            ticks[0][1].append(math.floor(high))  # one tick gives no scale
        return ticks

    def round_step(self, least: float) -> float:
        return super().round_step(max(1.0, least))
