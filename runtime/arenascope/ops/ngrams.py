"""TfIdfVectorizer, for integer tokens."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.reduce import reduce
from arenascope.kernels.scatter import scatter_elements
from arenascope.ops.registry import op


@op("TfIdfVectorizer", since=9)
def count_ngrams(
    b: Builder,
    x: Tensor,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    if x.rank > 2:
        raise ShapeError(f"its input {list(x.shape)} is neither a sequence nor a batch of them")
    tokens = b.cast(x if x.rank == 2 else b.reshape(x, (1, x.size)), DType.int64)
    counts = b.full((tokens.shape[0], max(ngram_indexes) + 1), 0, DType.float32)
    first = 0
    ends = [*ngram_counts[1:], len(pool_int64s)]
    for length, (start, end) in enumerate(zip(ngram_counts, ends, strict=True), 1):
        grams = np.reshape(pool_int64s[start:end], (-1, length))
        columns = b.constant(ngram_indexes[first : first + len(grams)], DType.int64)
        first += len(grams)
        if len(grams) and min_gram_length <= length <= max_gram_length:
            widest = 1 if length == 1 else min(max_skip_count + 1, (tokens.shape[1] - 1) // (length - 1))
            for step in range(1, widest + 1):
                found = _occurrences(b, tokens, grams, step)
                counts = scatter_elements(b, counts, columns.expand(found.shape), found, 1, "add")
    if mode == "IDF":
        counts = b.map("min", counts, 1)
    if mode != "TF" and weights:
        if len(weights) != counts.shape[1]:
            raise ModelError(f"it has {len(weights)} weights for {counts.shape[1]} outputs")
        counts = b.map("mul", counts, b.constant(weights, DType.float32))
    return counts if x.rank == 2 else counts.select(0, 0)


def _occurrences(b: Builder, tokens: Tensor, grams: Array, step: int) -> Tensor:
    """How often each row of `grams` occurs in each row of `tokens`, with its items `step` apart."""
    starts = tokens.shape[1] - (grams.shape[1] - 1) * step
    matches = b.constant(True)
    for at, items in enumerate(grams.T):
        shifted = tokens.narrow(1, at * step, starts).unsqueeze(2)
        matches = b.map("and", matches, b.map("eq", shifted, b.constant(items, DType.int64)))
    return reduce(b, "sum", matches, [1], keepdims=False, dtype=DType.float32)
