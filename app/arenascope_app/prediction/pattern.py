"""The memory pattern: a shape's first run lays its tensors out, and later runs take them as one block."""

from bisect import insort
from collections.abc import Iterable
from functools import reduce
from operator import xor

from arenascope_app.prediction.records import Shape

_ALIGNMENT = 64


def _aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


def pattern_key(input_shapes: Iterable[Shape]) -> int:
    """Shapes with the same key share a pattern: 32x4 picks up that of 4x32, whose tensors do not suit it."""
    return reduce(xor, (size for shape in input_shapes for size in shape), 0)


class Pattern:
    """Each tensor goes into the tightest gap between those alive, or else on top of them."""

    def __init__(self) -> None:
        self.block_bytes = 0
        self._sizes: dict[object, int] = {}
        self._offsets: dict[object, int] = {}
        self._alive: list[tuple[int, int]] = []

    def holds(self, tensor: object, nbytes: int) -> bool:
        return self._sizes.get(tensor) == _aligned(nbytes)

    def add(self, tensor: object, nbytes: int) -> None:
        nbytes = _aligned(nbytes)
        best: tuple[int, int] | None = None
        end = 0
        for offset, size in self._alive:
            if offset - end >= nbytes and (best is None or offset - end < best[0]):
                best = offset - end, end
            end = offset + size
        if self.block_bytes - end >= nbytes and (best is None or self.block_bytes - end < best[0]):
            best = self.block_bytes - end, end
        offset = end if best is None else best[1]
        self._sizes[tensor], self._offsets[tensor] = nbytes, offset
        self.block_bytes = max(self.block_bytes, offset + nbytes)
        insort(self._alive, (offset, nbytes))

    def remove(self, tensor: object) -> None:
        self._alive.remove((self._offsets.pop(tensor), self._sizes[tensor]))
