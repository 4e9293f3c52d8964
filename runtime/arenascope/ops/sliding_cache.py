"""A key and value cache of fixed capacity, which drops what has left the attention's window."""

from collections.abc import Sequence
from typing import NamedTuple

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.cache_append import append_to_cache
from arenascope.kernels.gather import gather_elements


class Slid(NamedTuple):
    attended: list[Tensor]  # the rows that the cache held, then the new ones
    presents: list[Tensor]
    attended_lengths: Tensor


def slide(
    b: Builder, pasts: Sequence[Tensor], news: Sequence[Tensor], ends: Tensor, lengths: Tensor, window: int
) -> Slid:
    """`ends` counts each sequence's tokens from its very first, with any padding, and `lengths` without."""
    (batch, _, capacity, _), count = pasts[0].shape, news[0].shape[2]
    if capacity < window:
        message = f"its cache has room for {capacity} positions, and its window is {window}"
        raise ShapeError(message, found=capacity, expected=window)

    def evicted(tokens: Tensor) -> Tensor:
        """ONNX Runtime frees all the room above the window at once, and callers' caches have that layout."""
        at_once = capacity - window + 1
        excess = b.map("max", b.map("sub", tokens, window), 0)
        return b.map("mul", b.map("div", excess, at_once), at_once)

    gone = evicted(b.map("sub", ends, count))
    joined = [
        append_to_cache(b, past, new, b.map("sub", ends, gone), capacity + count)
        for past, new in zip(pasts, news, strict=True)
    ]
    first = b.reshape(b.map("sub", evicted(lengths), gone), (batch, 1, 1, 1))
    rows = b.map("add", first, b.cast(b.arange(capacity), DType.int32).unsqueeze(1))
    rows = b.map("clip", rows, 0, capacity + count - 1)  # rows past a sequence's end may hold anything
    presents = [
        gather_elements(b, both, rows.expand(past.shape), 2) for both, past in zip(joined, pasts, strict=True)
    ]
    return Slid(joined, presents, b.map("sub", lengths, gone))
