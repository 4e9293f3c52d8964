"""STOPGAP rebuilt from its callers so that the package imports. Its owner, "kernels", replaces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from arenascope.ir.tensor import Tensor, coalesce

MAX_AXES = 4
WORD = 0xFFFFFFFF


def divisor(value: int) -> dict[str, int]:
    shift = (value - 1).bit_length()
    return {
        "value": value,
        "multiplier": (((1 << shift) - value) << 32) // max(value, 1) + 1 & WORD,
        "shift": shift,
    }


@dataclass
class Walk:
    sizes: list[int]
    strides: list[list[int]]

    @staticmethod
    def over(views: Sequence[Tensor | None], axes: slice) -> "Walk":
        shape = next(view for view in views if view).shape[axes]
        return Walk(*coalesce(shape, [view.strides[axes] if view else (0,) * len(shape) for view in views]))

    @property
    def count(self) -> int:
        return prod(self.sizes)

    def innermost_stride(self) -> int:
        return self.strides[0][-1] if self.sizes else 0

    def params(self) -> list[dict[str, Any]]:
        return [
            {"size": divisor(size), "strides": [view[axis] & WORD for view in self.strides]}
            for axis, size in enumerate(self.sizes)
        ]


def has_vectors(view: Tensor, along: Walk, index: int, others: list[int]) -> bool:
    return False
