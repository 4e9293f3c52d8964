"""Follows the extremes of integers through arithmetic, so that planning sees positions outgrow a table."""

import operator
from collections.abc import Callable, Sequence
from itertools import product

from arenascope.ir.tensor import Bounds

# Each is monotonic in one operand while the other is held.
_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
}
FOLLOWED = frozenset({*_MONOTONIC, "eq", "ne", "where"})


def result_bounds(
    operation: str, operands: Sequence[Bounds | None], *, crossed: bool = False
) -> Bounds | None:
    """None unless the result reaches them: a wider range would refuse indices that never occur.

    `crossed` says that every element of one operand meets every element of the others.
    """
    if operation == "where":
        condition, chosen, otherwise = operands
        return (chosen if condition[0] else otherwise) if condition and is_uniform(condition) else None
    known = [bounds for bounds in operands if bounds]
    varying = sum(not is_uniform(bounds) for bounds in known)
    if len(known) < len(operands) or (varying > 1 and not (crossed and operation in _MONOTONIC)):
        return None
    if operation in ("eq", "ne"):
        (low, high), (other_low, other_high) = known
        if known[0] != known[1] and low <= other_high and other_low <= high:
            return None
        answer = int((known[0] == known[1]) == (operation == "eq"))
        return answer, answer
    ends = [_MONOTONIC[operation](*end) + 0 for end in product(*known)]  # truth values become numbers
    return min(ends), max(ends)


def running_sum_bounds(addends: Bounds | None, count: int, *, exclusive: bool) -> Bounds | None:
    if not (addends and is_uniform(addends) and count):
        return None
    first, last = addends[0] * (1 - exclusive), addends[0] * (count - exclusive)
    return min(first, last), max(first, last)


def reduced_bounds(operation: str, elements: Bounds | None, count: int) -> Bounds | None:
    if not (elements and is_uniform(elements)) or operation not in ("sum", "max", "min"):
        return None
    result = elements[0] * (count if operation == "sum" else 1)
    return result, result


def is_uniform(bounds: Bounds) -> bool:
    return bounds[0] == bounds[1]
