"""Operators that select and order elements. Where the data decides how many, that count is read back."""

from math import prod
from typing import Annotated

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor, dense_strides
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.kernels.pad import pad
from arenascope.kernels.reduce import arg_reduce, reduce
from arenascope.kernels.scan import scan, true_positions
from arenascope.kernels.scatter import scatter_elements
from arenascope.kernels.sort import sorted_order, top_k
from arenascope.kernels.terms import Term, compute
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index, dtype_of
from arenascope.ops.lanes import leading, other_than
from arenascope.ops.operands import Holds, Moved, Rank, Setting, Usually
from arenascope.ops.random import uniform
from arenascope.ops.registry import op


@op("TopK", lanes=other_than("axis"), growth=growth.top)
def top_k_by_attribute(b: Builder, x: Tensor, *, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    return top_k(b, x, k, axis_index(axis, x.rank))


@op("TopK", since=10, lanes=other_than("axis"), growth=growth.top)
def top_k_by_input(
    b: Builder,
    x: Tensor,
    k: Annotated[Setting, Holds.HOW_MANY, Rank(1)],
    *,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> tuple[Tensor, Tensor]:
    return top_k(b, x, b.item(k), axis_index(axis, x.rank), bool(largest))


@op("Multinomial", since=7, lanes=leading())
def multinomial(
    b: Builder, logits: Tensor, *, sample_size: int = 1, dtype: int = 6, seed: float | None = None
) -> Tensor:
    """The highest logit after adding Gumbel noise is a draw from their softmax."""
    batch, classes = logits.shape
    noise = Term(uniform(b, (batch, sample_size, classes), seed)).apply("log").apply("neg").apply("log")
    noisy = compute(b, Term(logits.unsqueeze(1)) - noise, DType.float32)
    return b.cast(arg_reduce(b, "max", noisy, 2, keepdims=False), dtype_of(dtype))


@op("NonZero", since=9, growth=growth.counted(1))
def non_zero(b: Builder, x: Tensor) -> Tensor:
    found = true_positions(b, b.cast(x, DType.bool)).unsqueeze(0)
    if x.rank <= 1 or not found.size:
        return found.expand((x.rank, found.size)) if x.rank else found.narrow(0, 0, 0)
    strides, sizes = [
        b.constant(each, DType.int64).unsqueeze(1) for each in (dense_strides(x.shape), x.shape)
    ]
    return b.map("mod", b.map("div", found, strides), sizes)


@op("Compress", since=9, growth=growth.selected)
def compress(
    b: Builder, x: Moved, condition: Annotated[Tensor, Usually(1)], *, axis: int | None = None
) -> Tensor:
    if condition.rank != 1:
        raise ShapeError(f"its condition {list(condition.shape)} is no vector")
    x, axis = (b.reshape(x, (x.size,)), 0) if axis is None else (x, axis_index(axis, x.rank))
    return gather(b, x, true_positions(b, condition.narrow(0, 0, min(condition.size, x.shape[axis]))), axis)


@op("Unique", since=11, growth=growth.selected)
def unique(b: Builder, x: Moved, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (b.reshape(x, (x.size,)), 0) if axis is None else (x, axis_index(axis, x.rank))
    count = x.shape[axis]
    if not count:
        return x, *[b.arange(0)] * 3
    slices = x.move_axis(axis, 0)
    keys = b.reshape(slices, (count, prod(slices.shape[1:])))
    order = b.cast(sorted_order(b, keys), DType.int64)

    # In sorted order, equal slices form groups. A stable sort puts the first occurrence at the head of each.
    ordered = gather(b, keys, order, 0)
    differs = b.map("ne", ordered.narrow(0, 1, count - 1), ordered.narrow(0, 0, count - 1))
    is_head = pad(b, reduce(b, "max", differs, [1], keepdims=False), [1], [0], fill=True)
    heads = true_positions(b, is_head)
    firsts = gather(b, order, heads, 0)
    counts = b.map("sub", pad(b, heads, [-1], [1], fill=count), heads)
    groups = b.map("sub", scan(b, "sum", is_head, 0, dtype=DType.int64), 1)

    if not sorted:
        by_arrival = sorted_order(b, firsts.unsqueeze(1))
        firsts, counts = gather(b, firsts, by_arrival, 0), gather(b, counts, by_arrival, 0)
        groups = gather(b, _put(b, b.arange(heads.size), by_arrival), groups, 0)
    return gather(b, x, firsts, axis), firsts, _put(b, groups, order), counts


def _put(b: Builder, values: Tensor, permutation: Tensor) -> Tensor:
    """The vector that has `values[i]` at `permutation[i]`."""
    return scatter_elements(b, b.full(values.shape, 0, values.dtype), permutation, values, 0, distinct=True)
