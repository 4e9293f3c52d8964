"""How arithmetic on sizes that depend on the data is followed: `op(counts=rule)`. See `growth.py`.

A rule gives the marks of the results' elements. Where it gives None, or there is none, they count as data.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Tensor
from arenascope.ops.growth import FIXED, new_mark

_EXACT = 2**24  # whole numbers below this survive every type of 32 bits


@dataclass(frozen=True)
class Counting:
    """One node whose operands and results are all known. `marks` has those of the operands that vary."""

    operands: Mapping[int, Tensor]
    marks: Mapping[int, Array]
    result: Tensor
    apply_to: Callable[[Mapping[int, Array]], list[Array]]  # the operator, with some operands replaced

    def marks_of(self, position: int) -> Array:
        return self.marks.get(position, np.full(self.operands[position].shape, FIXED))


CountRule = Callable[[Counting], Sequence[Array] | None]


def moved(*positions: int) -> CountRule:
    """The elements of these inputs, or of all, are only rearranged."""

    def rule(node: Counting) -> list[Array] | None:
        data = positions or tuple(node.operands)
        return (
            node.apply_to({at: node.marks_of(at) for at in data}) if node.marks.keys() <= set(data) else None
        )

    return rule


def rising(*positions: int) -> CountRule:
    """While no operand is negative, the result does not fall as these inputs, or any, rise."""

    def rule(node: Counting) -> list[Array] | None:
        values = [tensor.numpy().astype(np.float64) for tensor in node.operands.values()]
        if positions and not node.marks.keys() <= set(positions):
            return None
        # No sum or product of the operands may wrap around.
        ceiling = np.prod([np.prod(each + 1) for each in values])
        if not (
            all((each >= 0).all() for each in values) and ceiling < min(node.result.dtype.limits[1], 2**62)
        ):
            return None
        varies = np.ones(node.result.shape, bool)
        if all(tensor.shape in ((), node.result.shape) for tensor in node.operands.values()):
            varies &= sum(node.marks.values()) != FIXED
        return [np.reshape([new_mark() if each else FIXED for each in varies.flat], varies.shape)]

    return rule


def converted(node: Counting) -> Sequence[Array] | None:
    source, dtype = node.operands[0], node.result.dtype
    if source.dtype.is_integer and dtype.bits >= 32 and (abs(source.numpy()) < _EXACT).all():
        return [node.marks[0]]
    return rising()(node) if dtype.bits >= 32 else None


def never_negative(node: Counting) -> list[Array] | None:
    """A test for equality, with which exporters look for the -1 in a shape. No count is ever that."""
    settled = [(node.marks_of(at) == FIXED) | (node.operands[1 - at].numpy() < 0) for at in range(2)]
    return [np.full(node.result.shape, FIXED)] if all(each.all() for each in settled) else None
