"""Reduces a long history to what a few hundred pixels can show, at a cost that does not grow with it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Reader = Callable[[int, int], Floats]
"""Gives a series from one row up to another. NaN is a row without a figure."""

_BLOCK = 64


def bucket_edges(start: int, stop: int, length: int, pixels: int) -> Rows:
    """Covers the rows from `start` to `stop` with at most about `pixels` buckets.

    Their size is a power of two and they are aligned to it, so that a growing chart does not shimmer.
    """
    size = 1 << max(0, (stop - start - 1) // max(1, pixels)).bit_length()
    return np.minimum(np.arange(start // size * size, stop + size, size), length)


class Envelope:
    """The least and the greatest value in each bucket. pyqtgraph's own way can drop the newest spike."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._lows: Floats = np.empty(0)  # of each whole block of rows
        self._highs: Floats = np.empty(0)

    def over(self, edges: Rows) -> tuple[Floats, Floats]:
        start, stop = int(edges[0]), int(edges[-1])
        if len(edges) < 3 or edges[1] - start < _BLOCK:
            values = self._read(start, stop)
            return _reduce(values, values, edges[:-1] - start)
        blocks = stop // _BLOCK
        self._summarize(blocks)
        tail = self._read(blocks * _BLOCK, stop)
        lows, highs = (
            np.append(known[start // _BLOCK : blocks], tail) for known in (self._lows, self._highs)
        )
        return _reduce(lows, highs, (edges[:-1] - start) // _BLOCK)

    def _summarize(self, blocks: int) -> None:
        if blocks > len(self._lows):
            values = self._read(len(self._lows) * _BLOCK, blocks * _BLOCK)
            lows, highs = _reduce(values, values, np.arange(0, len(values), _BLOCK))
            self._lows, self._highs = np.append(self._lows, lows), np.append(self._highs, highs)


def _reduce(lows: Floats, highs: Floats, starts: Rows) -> tuple[Floats, Floats]:
    return np.fmin.reduceat(lows, starts), np.fmax.reduceat(highs, starts)
