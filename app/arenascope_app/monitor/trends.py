"""Whether a figure keeps reaching new highs. This is the one test behind every verdict."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Course = Literal["level", "over", "unclear", "rising"]

_FINE, _COARSE, _QUARTERS = 36, 9, 4  # stretches: many show when a rise ended, few see through noise
_LEAST_HIGHS = 4
_LEAST_HIGHS_IN_NOISE = 6
_ROUNDING = 0.01
_BASE_SHARE = 1 / 8  # of a figure's range
_LEAST_ENDING = 4  # readings, over which a program that ends gives its memory back


@dataclass(frozen=True)
class Trend:
    """`level`: no high beyond its own ups and downs. `over`: there were some, and they have ended."""

    course: Course
    first: int = 0  # places in the series: from where the gain is counted, and the last high
    last: int = 0
    gain: float = 0
    swing: float = 0  # its deepest fall
    steady: float = 0  # the gain without a jump that stands out from the rest


def trend(levels: Floats, least_gain: float = 0, *, is_noisy: bool = False) -> Trend:
    """The course of a figure after its first quarter, which is set aside as warm-up.

    Work in progress and garbage push a figure up but never down, so each stretch counts by its lowest.
    """
    fine = _scan(levels, _FINE, least_gain, is_noisy=is_noisy)
    if fine.course in ("rising", "over") or len(levels) < 3 * _COARSE:
        return fine
    coarse = _scan(levels, _COARSE, least_gain, is_noisy=is_noisy, least_highs=_LEAST_HIGHS_IN_NOISE)
    # Without noise a blurred view adds nothing, and a rise and fall in step with it could pass for a rise.
    is_higher = levels[len(levels) * 3 // 4 :].max() > levels[len(levels) // 4 : len(levels) // 2].max()
    if coarse.course == "rising" and fine.swing and coarse.gain > fine.swing / 2 and is_higher:
        return coarse
    if fine.course == "unclear":
        return fine
    places, floors = _floors(levels, _QUARTERS)
    gain = float(floors[-1] - floors[0])
    if gain > least_gain + _ROUNDING and np.diff(floors).min() >= gain / 8:
        return Trend("unclear", int(places[0]), int(places[-1]), gain, coarse.swing)
    return replace(fine, swing=coarse.swing)


def rises_at_rest(levels: Floats, work: Floats) -> bool:
    """Whether a figure keeps rising through the longest stretch in which the work reaches no new high."""
    edges = np.flatnonzero(np.diff(np.maximum.accumulate(work), prepend=-1, append=np.inf))
    longest = np.diff(edges).argmax()
    stretch = levels[edges[longest] : edges[longest + 1]]
    return len(stretch) >= len(levels) / 4 and trend(stretch).course == "rising"


def rises_cut_short(levels: Floats, least_gain: float, least_length: int) -> list[Trend]:
    """The rises that went on until the figure fell back to its base, as it does when a program ends."""
    is_up = levels - levels.min() > np.ptp(levels) * _BASE_SHARE
    edges = np.flatnonzero(np.diff(is_up, prepend=False))
    rises = []
    for start, stop in zip(edges[::2].tolist(), edges[1::2].tolist(), strict=False):
        if stop - start < least_length:
            continue
        ending = max((stop - start) // 10, _LEAST_ENDING)
        last = stop - int(levels[stop - ending : stop][::-1].argmax())
        found = trend(levels[start:last], least_gain, is_noisy=True)
        if found.course in ("rising", "unclear"):
            rises.append(replace(found, first=start + found.first, last=start + found.last))
    return rises


def _floors(levels: Floats, stretches: int) -> tuple[NDArray[np.intp], Floats]:
    """Where each stretch is lowest, and how low."""
    warm = len(levels) // 4
    edges = np.linspace(warm, len(levels), min(stretches, len(levels) - warm) + 1).astype(np.intp)
    places = np.array([start + levels[start:stop].argmin() for start, stop in pairwise(edges)])
    return places, levels[places]


def _scan(
    levels: Floats, stretches: int, least_gain: float, *, is_noisy: bool, least_highs: int = 0
) -> Trend:
    if len(levels) < 2:
        return Trend("level")
    places, floors = _floors(levels, stretches)
    top = np.maximum.accumulate(floors)
    gain, swing = float(top[-1] - top[0]), float((top - floors).max())
    # A reading twitches by a page now and then, which is no high.
    highs = np.flatnonzero(np.diff(top) > _ROUNDING + (gain / len(top) / 16 if is_noisy else 0)) + 1
    if gain <= max(least_gain, swing) + _ROUNDING or not len(highs):
        return Trend("level", swing=swing)
    end, span = len(top) - 1, highs[-1] - highs[0]
    quiet, pace = end - highs[-1], span / max(len(highs) - 1, 1)
    least_highs = least_highs or (_LEAST_HIGHS_IN_NOISE if is_noisy else _LEAST_HIGHS)
    # One jump is no leak, however large: each third of the rise has to do its part.
    early, middle, late = np.diff(np.interp(np.linspace(highs[0] - 1, highs[-1], 4), range(len(top)), top))
    is_flattening = is_noisy and late < 0.6 * early and late < 0.85 * middle
    course: Course = "unclear"
    if (
        len(highs) >= max(min(least_highs, end), 3)
        and 3 * (span + 1) >= end
        and quiet <= 2 * pace
        and 3 * min(early, middle, late) > max(least_gain, 2 * swing)
        and not is_flattening
    ):
        course = "rising"
    elif quiet >= max(2, 3 * pace, span / 2, end / 8):
        course = "over"
    usual = 3 * float(np.median([early, middle, late]))
    steady = usual if gain > 1.3 * usual else gain
    return Trend(course, int(places[highs[0] - 1]), int(places[highs[-1]]), gain, swing, steady)
