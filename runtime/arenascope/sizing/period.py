"""The cycle in which a model's shapes repeat as a dimension grows, such as 32 after five halvings.

Sizes a whole number of cycles apart round alike at every node. So the model takes all of them or none, and
their memory rises steadily even where that of neighbouring sizes does not.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from arenascope.ir.tensor import Shape

MAX_PERIOD = 1 << 16
_COMPARED = 40  # sizes, as every pair of them is


class _Stairs(NamedTuple):
    """An axis at some sizes, as how many steps it has risen."""

    sizes: tuple[int, ...]
    counts: tuple[int, ...]


def find_period(shapes_by_size: Mapping[int, Mapping[str, Shape]]) -> int:
    """From the shapes of a graph's values at some of the sizes that it takes."""
    stairs: dict[_Stairs, int] = {}  # and the height of one step
    for sizes, lengths in _axes(shapes_by_size):
        if height := math.gcd(*(length - lengths[0] for length in lengths)):
            key = _Stairs(sizes, tuple((length - lengths[0]) // height for length in lengths))
            stairs[key] = min(height, stairs.get(key, height))
    period = 1
    # The finest first: each coarser one is then nearly always a small multiple of what is known.
    for key in sorted(stairs, key=lambda key: (-len(set(key.counts)), stairs[key], -key.counts[-1], key)):
        if slopes := _slopes(*key):
            period = _extended(period, *slopes, stairs[key], may_divide=len(set(key.counts)) > 2)
    return period


def _axes(shapes_by_size: Mapping[int, Mapping[str, Shape]]) -> Iterator[tuple[Shape, Shape]]:
    """Each distinct axis, as sizes and its lengths there. A cropped one comes also without its flat end."""
    sizes = sorted(shapes_by_size)
    if len(sizes) > _COMPARED:
        sizes = [sizes[index * (len(sizes) - 1) // (_COMPARED - 1)] for index in range(_COMPARED)]
    samples = [shapes_by_size[size] for size in sizes]
    axes = set()
    for shapes in {tuple([each.get(name) for each in samples]) for name in set().union(*samples)}:
        present = {size: shape for size, shape in zip(sizes, shapes, strict=True) if shape is not None}
        axes |= {(tuple(present), lengths) for lengths in zip(*present.values(), strict=False)}
    for at, lengths in axes:
        yield at, lengths
        if 0 < (end := lengths.index(lengths[-1])) < len(lengths) - 1:
            yield at[:end], lengths[:end]


def _slopes(sizes: Sequence[int], counts: Sequence[int]) -> tuple[Fraction, Fraction] | None:
    """The open range of `s` for which the counts are `s * size + c`, rounded. None if they follow no line."""
    low, high = (0, 1), (1, 0)
    for (size, count), (later_size, later_count) in combinations(zip(sizes, counts, strict=True), 2):
        run, rise = later_size - size, later_count - count
        if (rise - 1) * low[1] > low[0] * run:
            low = rise - 1, run
        if (rise + 1) * high[1] < high[0] * run:
            high = rise + 1, run
        if low[0] * high[1] >= high[0] * low[1]:
            return None
    return Fraction(*low), Fraction(*high)


def _extended(period: int, low: Fraction, high: Fraction, height: int, *, may_divide: bool) -> int:
    """The simplest multiple of `period` in which an axis with such a slope makes whole steps."""
    if math.floor(low * period) + 1 < high * period:
        return period
    # An axis of only two lengths may be a padding, but is too little to read a stride from.
    for parts in range(period, MAX_PERIOD + 1 if may_divide else period + 1, period):
        rise = low.numerator * height * parts // low.denominator + 1
        if rise * high.denominator < high.numerator * height * parts:
            extended = math.lcm(period, Fraction(rise, parts * height).denominator)
            return extended if extended <= MAX_PERIOD else period
    return period
