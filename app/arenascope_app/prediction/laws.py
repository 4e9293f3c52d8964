"""How the size of a kernel's scratch follows from the axes of its node, found from the small runs."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations, combinations_with_replacement
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from arenascope_app.prediction.axes import Axes, Series, Term, ratio, varies

_MOST_FACTORS = 4
_MOST_AXES = 5
_PADDING_BYTES = 512  # kernels align the parts of a buffer


class Law(NamedTuple):
    """A sum of terms. `exact` says that it gave every small run's size, with runs to spare."""

    terms: tuple[Term, ...]
    exact: bool = True

    def at(self, sizes: Mapping[Series, int]) -> int:
        return ceil(sum(term.at(sizes) for term in self.terms))


def constant(nbytes: int, *, exact: bool = True) -> Law:
    return Law((Term(Fraction(nbytes), ()),), exact)


def scratch_law(nbytes: Series, tensors: Sequence[Sequence[Series]], axes: Axes) -> Law:
    """`tensors` are the axes of the node's results and operands."""
    if not varies(nbytes):
        return constant(nbytes[0])
    shapes = [tuple(axis for axis in tensor if varies(axis) and axes.term(axis)) for tensor in tensors]
    parts = [part for shape in shapes for n in range(len(shape), 0, -1) for part in combinations(shape, n)]
    own = list(dict.fromkeys(axis for shape in shapes for axis in shape))[:_MOST_AXES]
    mixed = [part for n in range(1, _MOST_FACTORS + 1) for part in combinations_with_replacement(own, n)]

    def terms(products: Sequence[tuple[Series, ...]]) -> dict[Series, Term]:
        found: dict[Series, Term] = {}
        for product in products:
            term = Term(Fraction(1), ())
            for axis in product:
                term *= axes.term(axis) or term
            found.setdefault(tuple(map(prod, zip(*product, strict=True))), term)
        return found

    candidates = terms(parts + mixed)
    for series, term in candidates.items():
        if factor := ratio(nbytes, series):
            return Law((Term(factor, ()) * term,))
    return _exact_sum(nbytes, candidates) or _nearest(nbytes, terms([*filter(None, shapes)]))


def _exact_sum(nbytes: Series, candidates: Mapping[Series, Term]) -> Law | None:
    """A constant and one or two terms. Two runs more than there are unknowns must agree."""
    wanted = np.array(nbytes, float)
    for count in (1, 2):
        groups = list(combinations(candidates, count))
        if not groups or len(set(nbytes)) < count + 3:
            break
        columns = np.array([[(1,) * len(nbytes), *group] for group in groups], float).transpose(0, 2, 1)
        scales = columns.max(axis=1, keepdims=True)
        factors = np.linalg.pinv(columns / scales) @ wanted / scales[:, 0]
        misses = np.abs((columns @ factors[..., None])[..., 0] - wanted).max(axis=1)
        misses[(factors[:, 1:] <= 0).any(axis=1) | (factors[:, 0] < -_PADDING_BYTES)] = np.inf
        best = int(misses.argmin())
        if misses[best] <= min(_PADDING_BYTES, np.ptp(wanted) / 200):
            base, *slopes = (round(float(factor), 6) for factor in factors[best])
            grown = (Term(slope, ()) * candidates[s] for slope, s in zip(slopes, groups[best], strict=True))
            return Law((Term(max(base, 0), ()), *grown))
    return None


def _nearest(nbytes: Series, tensors: Mapping[Series, Term]) -> Law:
    """For a size that a library chooses, such as cuDNN's workspace: a line through the largest run."""
    best, least = constant(max(nbytes), exact=False), float("inf")
    for series, term in tensors.items():
        x, y = np.array(series, float), np.array(nbytes, float)
        last = int(x.argmax())
        dx, dy = x - x[last], y - y[last]
        slope = float(np.clip(dx @ dy / (dx @ dx), 0, y[last] / x[last])) if dx.any() else 0.0
        if (miss := float(np.abs(dy - slope * dx).sum())) < least:
            base = Term(float(y[last] - slope * x[last]), ())
            best, least = Law((base, Term(slope, ()) * term), exact=False), miss
    return best
