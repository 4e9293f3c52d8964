"""Operators that put elements at indexed places."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.indexing import positions_along
from arenascope.kernels.scatter import REDUCTIONS, scatter_elements, scatter_tuples
from arenascope.kernels.window import transposed_window
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index
from arenascope.ops.lanes import leading, other_than
from arenascope.ops.operands import Holds, Image, Indexes, Moved, Setting, Usually
from arenascope.ops.registry import op

_Reduction = Annotated[str, (*REDUCTIONS, "mean")]


def _replaces(node: Node) -> bool:
    return bool(node.attributes.get("reduction", "none") == "none")


@op("Scatter", since=9, lanes=other_than("axis"), float64=_replaces, growth=growth.shaped_like(0))
@op("ScatterElements", since=11, lanes=other_than("axis"), float64=_replaces, growth=growth.shaped_like(0))
def scatter_each(
    b: Builder,
    data: Tensor,
    indices: Annotated[Tensor, Indexes("data", "axis", distinct=True)],
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: _Reduction = "none",
) -> Tensor:
    return scatter_elements(b, data, indices, updates, axis_index(axis, data.rank), reduction)


@op("ScatterND", since=11, float64=_replaces, growth=growth.shaped_like(0))
def scatter_slices(
    b: Builder,
    data: Moved,
    indices: Annotated[Tensor, Indexes("data", tuples=True, distinct=True)],
    updates: Tensor,
    *,
    reduction: _Reduction = "none",
) -> Tensor:
    return scatter_tuples(b, data, indices, updates, reduction)


@op("TensorScatter", since=24, lanes=leading("update", "starts"))
def update_cache(
    b: Builder,
    cache: Tensor,
    update: Tensor,
    starts: Annotated[Tensor, Usually(0)] | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    axis = axis_index(axis, cache.rank)
    if axis == 0:
        raise ModelError("its axis cannot be the batch axis")
    length, capacity = update.shape[axis], cache.shape[axis]
    if length > capacity:
        raise ShapeError(
            f"{length} entries do not fit a cache of {capacity}", found=length, expected=capacity
        )
    if update.shape != cache.narrow(axis, 0, length).shape:
        raise ShapeError(f"its update {list(update.shape)} does not match its cache {list(cache.shape)}")
    places = positions_along(b, update.shape, axis)
    if starts is not None:
        places = b.map("add", places, b.reshape(starts, cache.shape[:1] + (1,) * (cache.rank - 1)))
    if mode == "circular":
        places = b.map("mod", places, capacity)
    return scatter_elements(b, cache, places.expand(update.shape), update, axis, distinct=True)


@op("MaxUnpool", since=9)
def max_unpool(
    b: Builder,
    x: Image,
    positions: Annotated[Tensor, Indexes("x", None)],
    output_shape: Annotated[Setting, Holds.RESIZED_SHAPE] | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Tensor:
    if output_shape is None:
        shape = x.shape[:2] + transposed_window(x.shape[2:], kernel_shape, strides=strides, pads=pads).outputs
    else:
        shape = tuple(b.ints(output_shape))
    flat = [b.reshape(tensor, (tensor.size,)) for tensor in (positions, x)]
    return b.reshape(scatter_elements(b, b.full((prod(shape),), 0, x.dtype), flat[0], flat[1], 0), shape)
