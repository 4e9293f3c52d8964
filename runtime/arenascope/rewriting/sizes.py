"""Arithmetic on sizes, as nodes of opset 9 and later. What is known beforehand is worked out at once."""

import numpy as np

from arenascope.ir.draft import Draft
from arenascope.ir.weight import ArrayWeight

Size = int | str
"""A number, or the name of an int64 value."""

OLDEST_OPSET = 9
_RANGE_OPSET = 11


class Sizes(Draft):
    def named(self, size: Size) -> str:
        return size if isinstance(size, str) else self.ints(size)

    def size(self, value: str, axis: int) -> str:
        return self.add("Gather", self.add("Shape", value), self.ints(axis))

    def plus(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self._of("Add", a, b)

    def minus(self, a: Size, b: Size) -> Size:
        return self.plus(a, -b) if isinstance(b, int) else self._of("Sub", a, b)

    def times(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return a if b == 1 else b if a == 1 else self._of("Mul", a, b)

    def over(self, a: Size, b: Size) -> Size:
        """Rounded towards 0."""
        if isinstance(a, int) and isinstance(b, int):
            return abs(a) // b * (1 if a > 0 else -1)
        return a if b == 1 else self._of("Div", a, b)

    def over_up(self, a: Size, b: Size) -> Size:
        return self.over(self.plus(a, self.minus(b, 1)), b)

    def least(self, a: Size, b: Size) -> Size:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self._where_less(a, b, a, b)

    def most(self, a: Size, b: Size) -> Size:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self._where_less(a, b, b, a)

    def listed(self, size: Size) -> str:
        return self.ints([size]) if isinstance(size, int) else self.add("Reshape", size, self.ints([1]))

    def counting_to(self, end: Size) -> str:
        if self.opset >= _RANGE_OPSET:
            return self._of("Range", 0, end, 1)
        ones = self.add("ConstantOfShape", self.listed(end), value=ArrayWeight("", np.ones(1, np.int64)))
        return self.add("Reshape", self.add("NonZero", ones), self.listed(end))

    def only_at(self, entry: int, shape: tuple[int, ...], size: Size, elsewhere: int) -> Size:
        """A number or a list of this shape, which has `size` at `entry`."""
        if not shape:
            return size
        if isinstance(size, int):
            return self.ints([size if at == entry else elsewhere for at in range(shape[0])])
        place = self.ints([int(at == entry) for at in range(shape[0])])
        return self.plus(self.times(place, self.minus(size, elsewhere)), elsewhere)

    def _where_less(self, a: Size, b: Size, then: Size, otherwise: Size) -> str:
        """Min and Max take integers only from opset 12 on."""
        return self._of("Where", self._of("Less", a, b), then, otherwise)

    def _of(self, op_type: str, *sizes: Size) -> str:
        return self.add(op_type, *map(self.named, sizes))
