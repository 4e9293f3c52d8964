"""Where sizes that were not planned could fit although their neighbours do not, or the other way round."""

import math
from collections.abc import Mapping
from itertools import pairwise

from arenascope.sizing.budget import Verdict

_NEAR = 3  # the waste of plans within this factor of the budget tells of the others there
_NEIGHBOURS = 3
_SUSPECTED_WASTE = 1.25
_STEEPEST_POWER = 2  # that memory is taken to follow between two plans with other steps
_GOLDEN_RATIO = 0.618_033_988_75


def phases_in_order(period: int) -> list[int]:
    """Round sizes and those beside them first, as they need no padding or the most. Then the rest, spread."""

    def rank(phase: int) -> tuple[int, float]:
        roundness = max(math.gcd(phase + side, period) for side in (-1, 0, 1))
        return -roundness, phase * _GOLDEN_RATIO % 1

    return sorted(range(period), key=rank)


def doubtful_gaps(
    verdicts: Mapping[int, Verdict], largest: int | None, first_over: int | None, *, suspicious: bool
) -> list[tuple[int, int]]:
    """Pairs of planned sizes between which an edge may lie hidden, those nearest to the budget first.

    The live bytes of like plans rise steadily, and the waste on top of them stays within that of their
    neighbours. `suspicious` trusts neither.
    """
    sizes = sorted(verdicts)
    margin = _SUSPECTED_WASTE if suspicious else 1
    gaps = []
    for index, (low, high) in enumerate(pairwise(sizes)):
        one, other = verdicts[low], verdicts[high]
        below_edge = first_over is None or high <= first_over
        if high - low < 2 or not (below_edge or low >= (largest or 0)):
            continue
        around = (verdicts[size] for size in sizes[max(index - _NEIGHBOURS, 0) : index + 2 + _NEIGHBOURS])
        near = [one, other, *(each for each in around if 1 / _NEAR < each.load < _NEAR)]
        wastes = [each.load / each.live_load for each in near]
        spread = (high / low) ** _STEEPEST_POWER if suspicious or one.structure != other.structure else 1
        if below_edge:
            risk = max(one.live_load * spread, other.live_load) * max(wastes) * margin
        else:
            risk = margin / (min(one.live_load, other.live_load / spread) * min(wastes))
        if risk > 1:
            gaps.append((min(abs(math.log(each.load)) for each in (one, other)), low, high))
    return [(low, high) for _, low, high in sorted(gaps)]
