"""The course of what is in use as ONNX Runtime's runs begin.

Beside what the program holds, a run finds there the block for its own intermediates and those of the runs in
flight. So runs are compared like for like, and a rise is set against that of the work.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arenascope_app.monitor.history import History
from arenascope_app.monitor.levels import kinds_of, like_for_like, without_outliers
from arenascope_app.monitor.trends import Floats, Trend, rises_at_rest, trend

_MAX_COMPARED = 8192
_MOST_CONVERSATIONS = 64


@dataclass(frozen=True)
class Retained:
    rows: NDArray[np.intp]  # the runs that have another like them; the trend's places are among these
    trend: Trend
    compared: int
    may_be_work: bool  # it rises, but so would a healthy program's
    is_drowned: bool  # it does not rise, but neither would a leak have shown


def judge_retained(history: History, rows: NDArray[np.intp], is_first: NDArray[np.bool_]) -> Retained | None:
    """`is_first` marks each shape's first run, which takes no block, so that those are all alike."""

    def column(name: str, missing: float = 0) -> Floats:
        return np.nan_to_num(history.column(name)[rows], nan=missing)

    retained, shapes = column("retained_bytes"), history.codes("shapes")[rows]
    outputs = column("output_bytes", np.nan)
    outputs = np.where(np.isnan(outputs), np.maximum(column("required_bytes") - retained, 0), outputs)
    chosen = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _MAX_COMPARED)).astype(np.intp))
    kinds = kinds_of(np.where(is_first, -1, shapes)[chosen], column("runs_in_flight")[chosen])
    has_peer = np.bincount(kinds)[kinds] > 1
    chosen, kinds = chosen[has_peer], kinds[has_peer]
    if not len(chosen):
        return None

    # Most callers hold one run's outputs until the next returns. Where this one does, they are taken out.
    previous = np.append(0, outputs[:-1])
    exact = np.append(0, (outputs * np.where(is_first, _share(retained, outputs, shapes, is_first), 1))[:-1])
    plain, *others = (
        like_for_like((retained - held)[chosen], kinds, rows[chosen]) for held in (0, previous, exact)
    )
    found = trend(min(plain, *others, key=lambda levels: np.abs(np.diff(levels)).sum()))
    previous = without_outliers(previous[chosen])
    callers = np.maximum.accumulate(column("callers", 1))[chosen]
    # What a long queue holds wanders with the sizes in it, but by little against its whole.
    may_be_work = bool(found.swing) and found.course == "rising" and found.steady < plain[-1] / 3
    if found.course in ("rising", "unclear") and (work := trend(previous * callers)).gain:
        has_more_callers = callers[-1] > callers[work.first]  # the first ones may have held nothing yet
        explained = work.gain + has_more_callers * (callers[work.first] + 1) * previous[work.first]
        if trend(plain).gain <= explained:
            found = Trend("level")
        may_be_work |= _may_follow_the_work(plain, previous, callers, work)
    is_drowned = found.course == "level" and 2 * found.swing > previous.sum() > 0
    return Retained(rows[chosen], found, len(chosen) - len(np.unique(kinds)), bool(may_be_work), is_drowned)


def _share(
    retained: Floats, outputs: Floats, shapes: NDArray[np.int32], is_first: NDArray[np.bool_]
) -> float:
    """How much of what a first run leaves is outputs. The rest is the last node's inputs, not yet freed."""
    firsts = dict(zip(shapes[is_first].tolist(), outputs[is_first].tolist(), strict=True))
    again = np.flatnonzero(~is_first)[:_MAX_COMPARED].tolist()
    shares = [outputs[run] / firsts[shapes[run]] for run in again if firsts.get(shapes[run])]
    if not shares:  # then by how the memory in use follows them
        steps = np.diff(outputs[:-1])
        shares = (np.diff(retained[1:])[steps != 0] / steps[steps != 0]).tolist()
    return float(np.clip(np.median(shares), 0, 1)) if shares else 1.0


def _may_follow_the_work(levels: Floats, outputs: Floats, callers: Floats, work: Trend) -> bool:
    """A queue holds a fixed number of runs, and several conversations each add to their own cache."""
    steps = np.count_nonzero(np.diff(np.maximum.accumulate(outputs[work.first : work.last + 1])))
    turns = round((work.last - work.first) / steps) if steps >= 4 and trend(outputs).gain else 1
    if trend(levels).gain <= 1.05 * min(turns, _MOST_CONVERSATIONS) * work.gain:
        return True
    runs_held = levels / np.maximum(outputs * callers, 1)
    keeps_more = trend(runs_held, is_noisy=True).course == "rising"
    # A caller that keeps everything holds a good part of all that was ever returned.
    keeps_most = levels[-1] >= 0.7 * outputs.sum() and not trend(levels).swing
    return not (keeps_more or keeps_most or rises_at_rest(levels, outputs * callers))
