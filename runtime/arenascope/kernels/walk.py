"""Several axes that a shader counts through with one flat index (walk.glsl)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from arenascope.errors import InputError
from arenascope.ir.step import Step
from arenascope.ir.tensor import Shape, Tensor, coalesce
from arenascope.kernels.launch import WORD

MAX_AXES = 4


@dataclass(frozen=True, slots=True)
class Walk:
    """The fewest axes for up to four views, and each view's strides along them."""

    sizes: list[int]
    strides: list[list[int]]

    @classmethod
    def over(cls, views: Sequence[Tensor | None], axes: slice) -> "Walk":
        """The walk over some axes of views of one shape. A view that is None stands still."""
        shape: Shape = next(view for view in views if view is not None).shape[axes]
        return cls(*coalesce(shape, [view.strides[axes] if view else (0,) * len(shape) for view in views]))

    @property
    def count(self) -> int:
        return prod(self.sizes)

    def innermost_stride(self, view: int = 0) -> int:
        return self.strides[view][-1] if self.sizes else 0

    def params(self) -> list[dict[str, Any]]:
        """The shader's `Axis` array, innermost first."""
        axes = zip(self.sizes, zip(*self.strides, strict=True), strict=True)
        return [
            {"size": divisor(size), "strides": [stride & WORD for stride in strides]}
            for size, strides in axes
        ][::-1]


def require_countable(step: Step, *counts: int) -> None:
    """Broadcast views can be longer than any tensor in memory, and than the shaders can count."""
    if any(count >= 2**31 for count in counts):
        raise InputError(
            f"Node {', '.join(step.nodes)}: too large for the {step.primitive} kernel, which counts to 2^31 "
            f"and would need {max(counts):,}. Use smaller shapes."
        )


def divisor(value: int) -> dict[str, int]:
    """The shader's `Divisor`: what divides a 31-bit number by `value` with a multiplication and a shift."""
    shift = (max(value, 1) - 1).bit_length()
    multiplier = (1 << 32) * ((1 << shift) - value) // value + 1 if value else 0
    return {"value": value, "multiplier": multiplier, "shift": shift}


def has_vectors(view: Tensor, walk: Walk, index: int, others: Sequence[int], width: int = 4) -> bool:
    """Whether each `width` steps of `walk` are one aligned vector of `view`, which is its `index`th view.

    `others` are the view's strides along all remaining axes.
    """
    if not view.dtype.is_float or walk.innermost_stride(index) != 1 or walk.sizes[-1] % width:
        return False
    return not any(step % width for step in (view.offset, *walk.strides[index][:-1], *others))
