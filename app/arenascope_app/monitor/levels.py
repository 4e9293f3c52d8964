"""Takes out of a figure what the work explains. What is left is its level, which only a leak raises."""

import numpy as np
from numpy.typing import NDArray

from arenascope_app.monitor.trends import Floats

_LEAST_TO_SMOOTH = 16


def without_new_work(values: Floats, is_new_work: NDArray[np.bool_]) -> Floats:
    """For memory that is kept for reuse: a new high that comes with new work is taken out from there on."""
    highs = np.diff(np.maximum.accumulate(values), prepend=values[:1])
    return np.asarray(values - np.cumsum(highs * is_new_work), np.float64)


def kinds_of(*traits: NDArray[np.generic]) -> NDArray[np.intp]:
    """A number for each combination of traits."""
    kinds = np.zeros(len(traits[0]), np.intp)
    for trait in traits:
        distinct, codes = np.unique(trait, return_inverse=True)
        kinds = np.unique(kinds * len(distinct) + codes, return_inverse=True)[1]
    return kinds


def like_for_like(values: Floats, kinds: NDArray[np.intp], positions: NDArray[np.intp]) -> Floats:
    """For memory in use, of which each kind of run takes its own fixed share.

    The first run of a kind is taken to carry on from the runs before it, and later ones are compared with it.
    """
    order = np.argsort(kinds, kind="stable")
    is_pair = np.diff(kinds[order]) == 0
    steps = np.diff(values[order])[is_pair]
    slopes = steps / np.diff(positions[order])[is_pair]
    # What hardly ever falls is taken to have risen between kinds as it does within them.
    slope = np.median(slopes) if steps.sum() > 0.95 * np.abs(steps).sum() else 0.0
    drift = slope * (positions - positions[0])
    levels = values - drift
    for members in sorted(np.split(order, np.flatnonzero(~is_pair) + 1), key=lambda members: members[0]):
        before = sorted(levels[max(members[0] - 3, 0) : members[0]].tolist()) or [0.0]
        levels[members] += before[len(before) // 2] - levels[members[0]]
    return without_outliers(levels + drift)


def without_outliers(values: Floats) -> Floats:
    """A single run may borrow the block of another shape, or follow a long prompt."""
    if len(values) < _LEAST_TO_SMOOTH:
        return values
    middles = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    return np.concatenate([values[:1], middles, values[-1:]])
