"""Operators that pick elements by index or by position."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Annotated

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather, gather_elements, look_up
from arenascope.kernels.indexing import positions_along, tuples_lookup
from arenascope.ops import counts, growth
from arenascope.ops.arguments import axis_index, dtype_of
from arenascope.ops.lanes import Application, Lane, Measure, before, inserted, looked_up, other_than
from arenascope.ops.operands import MODEST, Holds, Indexes, Moved, Outline, Setting, Usually
from arenascope.ops.registry import MICROSOFT, op


def _in_order(call: Application, sizes: Shape) -> Iterator[Lane]:
    """Indices that count through axes of these `sizes` only reshape, as `mask[arange(batch), :]` does."""
    count = prod(sizes)
    indices = call.known("indices") if count > 1 and prod(call.result) == prod(call.inputs[0]) else None
    if indices is None:
        return
    if np.array_equal(indices.reshape(-1), np.indices(sizes).reshape(-1, count).T.flat):
        for source, target in product(range(call.rank), range(len(call.result))):
            yield call.lane({0: source}, target, regrouped=True, restate=True)


def _slice_lanes(call: Application) -> Iterator[Lane | Measure]:
    yield from looked_up("axis")(call)
    yield from _in_order(call, (call.inputs[0][call.axes("axis")[0]],))


@op("Gather", lanes=_slice_lanes, growth=growth.consumed, counts=counts.moved(0))
def gather_slices(
    b: Builder, data: Moved, indices: Annotated[Tensor, Indexes("data", "axis")], *, axis: int = 0
) -> Tensor:
    return gather(b, data, indices, axis_index(axis, data.rank))


@op("GatherElements", since=11, lanes=other_than("axis"), growth=growth.shaped_like(1))
def gather_each(
    b: Builder, data: Moved, indices: Annotated[Tensor, Indexes("data", "axis")], *, axis: int = 0
) -> Tensor:
    return gather_elements(b, data, indices, axis_index(axis, data.rank))


def _tuple_lanes(call: Application) -> Iterator[Lane]:
    shared, (*outer, depth) = call.argument("batch_dims"), call.inputs[1]
    for axis in range(len(outer)):
        yield call.lane({0: axis, 1: axis} if axis < shared else {1: axis}, axis)
    for count, axis in enumerate(range(shared + depth, call.rank)):
        yield call.lane({0: axis}, len(outer) + count)
    if not shared:
        yield from _in_order(call, call.inputs[0][:depth])


@op("GatherND", since=11, lanes=_tuple_lanes, growth=growth.consumed)
def gather_tuples(
    b: Builder,
    data: Moved,
    indices: Annotated[Tensor, Indexes("data", "batch_dims", tuples=True)],
    *,
    batch_dims: int = 0,
) -> Tensor:
    return look_up(b, tuples_lookup(data, indices, batch_dims))


@op("ReverseSequence", since=10)
def reverse_sequence(
    b: Builder,
    x: Tensor,
    lengths: Annotated[Tensor, Holds.STEP_COUNTS],
    *,
    batch_axis: int = 1,
    time_axis: int = 0,
) -> Tensor:
    if {batch_axis, time_axis} != {0, 1} or x.rank < 2:
        raise ModelError("its batch and time axes must be the first two of its input")
    lengths = b.reshape(lengths, (x.shape[batch_axis],) + (1,) * (x.rank - 1 - batch_axis))
    times = positions_along(b, x.shape, time_axis)
    mirrored = b.map("sub", b.map("sub", lengths, 1), times)
    return gather_elements(
        b, x, b.map("where", b.map("lt", times, lengths), mirrored, times).expand(x.shape), time_axis
    )


@op("OneHot", since=9, lanes=lambda call: inserted(call, call.axes("axis", call.rank + 1)))
def one_hot(
    b: Builder,
    indices: Annotated[Tensor, Indexes("depth", counted=True)],
    depth: Annotated[Setting, Usually(MODEST)],
    values: Tensor,
    *,
    axis: int = -1,
    opset: int,
) -> Tensor:
    axis, classes = axis_index(axis, indices.rank + 1), b.item(depth)
    if not 1 <= classes < 1 << 63:
        raise ShapeError(f"its depth is {classes}, and must be at least 1")
    off, on = [b.reshape(values, (2,)).select(0, at) for at in range(2)]
    indices = b.cast(indices, DType.int64).unsqueeze(axis)
    if opset >= 11:
        indices = b.map("where", b.map("lt", indices, 0), b.map("add", indices, int(classes)), indices)
    shape = (*indices.shape[:axis], int(classes), *indices.shape[axis + 1 :])
    return b.map("where", b.map("eq", indices, positions_along(b, shape, axis)), on, off)


@op("Trilu", since=14, lanes=before(-2))
@op("Trilu", domain=MICROSOFT, lanes=before(-2))
def triangle(
    b: Builder, x: Tensor, k: Annotated[Setting, Usually(0)] | None = None, *, upper: int = 1
) -> Tensor:
    if x.rank < 2:
        raise ShapeError(f"its input {list(x.shape)} is no matrix")
    inside = _compare_with_diagonal(b, "ge" if upper else "le", x, 0 if k is None else b.item(k))
    return b.map("where", inside, x, 0)


@op("EyeLike", since=9)
def eye_like(b: Builder, x: Outline, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.rank != 2:
        raise ShapeError(f"its input {list(x.shape)} is no matrix")
    return b.cast(_compare_with_diagonal(b, "eq", x, k), dtype_of(dtype) if dtype else x.dtype)


def _compare_with_diagonal(b: Builder, comparison: str, x: Tensor, k: int) -> Tensor:
    rows, columns = x.shape[-2:]
    diagonal = b.map("add", b.arange(rows), min(max(k, -rows), columns))
    return b.map(comparison, b.arange(columns), diagonal.unsqueeze(1))
