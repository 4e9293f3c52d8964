"""Operators that read, change or make shapes. Most give views and cost nothing."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated

from arenascope.errors import InputError, ModelError, ShapeError
from arenascope.ir.dtype import HALVES, DType
from arenascope.ir.tensor import Shape, Tensor, broadcast_shapes
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.ops import counts, growth, shape_lanes
from arenascope.ops.arguments import axis_index, axis_indices
from arenascope.ops.lanes import elementwise, other_than
from arenascope.ops.operands import MODEST, Axes, Flow, Holds, Kept, Moved, Outline, Rank, Setting, Usually
from arenascope.ops.registry import op
from arenascope.units import ceil_div


@op("Identity", lists=True, lanes=elementwise, counts=counts.moved())
@op("OptionalGetElement", since=18, lanes=elementwise)
@op("MemcpyFromHost", lanes=elementwise)
@op("MemcpyToHost", lanes=elementwise)
def identity(b: Builder, x: Kept) -> Tensor:
    return x


@op("OptionalHasElement", since=18)
def has_element(b: Builder, x: Outline | None = None) -> Tensor:
    """Optional values are refused at load, so its input is a tensor or is left out."""
    return b.constant(x is not None)


@op("Shape", lanes=shape_lanes.measured, growth=growth.told_shape)
def shape_of(b: Builder, x: Outline, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.constant(x.shape[start:end], DType.int64)


@op("Size", growth=growth.told_size)
def size_of(b: Builder, x: Outline) -> Tensor:
    return b.constant(x.size, DType.int64)


def resolve_shape(source: Shape, wanted: list[int], *, keep_zero: bool) -> list[int]:
    """Reshape's target, with 0 copied from the source and -1 taking what is left."""
    if not keep_zero and 0 in wanted[len(source) :]:
        raise ShapeError(
            f"{list(source)} cannot be reshaped to {wanted}, where 0 means an axis that it lacks"
        )
    sizes = [source[axis] if size == 0 and not keep_zero else size for axis, size in enumerate(wanted)]
    if sizes.count(-1) == 1:
        total, rest = math.prod(source), -math.prod(sizes)
        if rest == 0 == total:
            # Nothing fixes the size. Like ONNX Runtime, leave the empty axes out of the sum.
            total, rest = math.prod(filter(None, source)), -math.prod(filter(None, sizes))
        if rest == 0 or total % rest:
            raise ShapeError(f"{list(source)} cannot be reshaped to {wanted}", found=total, expected=rest)
        sizes[sizes.index(-1)] = total // rest
    return sizes


@op("Reshape", since=5, lanes=shape_lanes.reshaped, growth=growth.reshaped, counts=counts.moved(0))
def reshape(
    b: Builder, x: Moved, shape: Annotated[Setting, Holds.NEW_SHAPE, Rank(1)], *, allowzero: int = 0
) -> Tensor:
    return b.reshape(x, resolve_shape(x.shape, b.ints(shape), keep_zero=bool(allowzero)))


@op("Flatten", lanes=shape_lanes.flattened, growth=growth.flattened)
def flatten(b: Builder, x: Moved, *, axis: int = 1) -> Tensor:
    split = axis if axis == x.rank else axis_index(axis, x.rank)
    return b.reshape(x, (math.prod(x.shape[:split]), math.prod(x.shape[split:])))


@op("Squeeze", lanes=shape_lanes.squeezed, growth=growth.squeezed, counts=counts.moved(0))
def squeeze_by_attribute(b: Builder, x: Moved, *, axes: Sequence[int] = ()) -> Tensor:
    dropped = axis_indices(axes, x.rank) if axes else [axis for axis, size in enumerate(x.shape) if size == 1]
    for axis in sorted(dropped, reverse=True):
        if x.shape[axis] != 1:
            raise ShapeError(f"axis {axis} of {list(x.shape)} is not 1", found=x.shape[axis], expected=1)
        x = x.select(axis, 0)
    return x


@op("Squeeze", since=13, lanes=shape_lanes.squeezed, growth=growth.squeezed, counts=counts.moved(0))
def squeeze(b: Builder, x: Moved, axes: Annotated[Setting, Holds.AXES_OF_SIZE_ONE] | None = None) -> Tensor:
    return squeeze_by_attribute(b, x, axes=b.ints(axes) if axes else ())


@op("Unsqueeze", lanes=shape_lanes.unsqueezed, counts=counts.moved(0))
def unsqueeze_by_attribute(b: Builder, x: Moved, *, axes: Sequence[int]) -> Tensor:
    for axis in sorted(axis_indices(axes, x.rank + len(axes))):
        x = x.unsqueeze(axis)
    return x


@op("Unsqueeze", since=13, lanes=shape_lanes.unsqueezed, counts=counts.moved(0))
def unsqueeze(b: Builder, x: Moved, axes: Axes) -> Tensor:
    return unsqueeze_by_attribute(b, x, axes=b.ints(axes))


@op("Transpose", lanes=shape_lanes.transposed)
def transpose(
    b: Builder, x: Annotated[Tensor, Flow.MOVED, Rank(listing="perm")], *, perm: Sequence[int] | None = None
) -> Tensor:
    order = range(x.rank)[::-1] if perm is None else axis_indices(perm, x.rank)
    if len(order) != x.rank:
        raise ShapeError(f"perm {list(order)} does not suit the shape {list(x.shape)}")
    return x.permute(order)


@op("Expand", lanes=shape_lanes.expanded, growth=growth.expanded)
def expand(b: Builder, x: Moved, shape: Annotated[Setting, Holds.BROADCAST_SHAPE, Rank(1)]) -> Tensor:
    sizes = tuple(b.ints(shape))
    if min(sizes, default=0) < 0:
        raise ShapeError(f"{list(x.shape)} cannot be expanded to {list(sizes)}")
    return x.expand(broadcast_shapes(x.shape, sizes))


@op("Tile", since=6, lanes=shape_lanes.tiled, growth=growth.tiled)
def tile(b: Builder, x: Moved, repeats: Annotated[Setting, Usually(1), Rank(1)]) -> Tensor:
    counts = b.ints(repeats)
    if len(counts) != x.rank or min(counts, default=0) < 0:
        raise ShapeError(f"{list(x.shape)} cannot be repeated {counts} times")
    pairs = list(zip(counts, x.shape, strict=True))
    for axis in range(len(pairs)):
        x = x.unsqueeze(2 * axis)
    repeated = x.expand(tuple(size for pair in pairs for size in pair))
    return b.reshape(repeated, [count * size for count, size in pairs])


def _sliced(
    x: Tensor, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int], steps: Sequence[int]
) -> Tensor:
    axes = axis_indices(axes or range(len(starts)), x.rank)
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        if step == 0:
            raise InputError("a slice's step is 0")
        size = x.shape[axis]
        start, end = (position + size if position < 0 else position for position in (start, end))
        last = size if step > 0 else size - 1
        start, end = min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last)
        x = x.narrow(axis, start, max(ceil_div(end - start, step), 0), step)
    return x


@op(
    "Slice",
    lanes=shape_lanes.sliced,
    windows=shape_lanes.cropped,
    growth=growth.sliced,
    counts=counts.moved(0),
)
def slice_by_attributes(
    b: Builder, x: Moved, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] = ()
) -> Tensor:
    return _sliced(x, starts, ends, axes, ())


@op(
    "Slice",
    since=10,
    lanes=shape_lanes.sliced,
    windows=shape_lanes.cropped,
    growth=growth.sliced,
    counts=counts.moved(0),
)
@op("DynamicSlice", lanes=shape_lanes.sliced)
def slice_by_inputs(
    b: Builder,
    x: Moved,
    starts: Annotated[Setting, Usually(0)],
    ends: Annotated[Setting, Holds.SLICE_ENDS],
    axes: Axes | None = None,
    steps: Annotated[Setting, Usually(1)] | None = None,
) -> Tensor:
    view = _sliced(
        x, b.ints(starts), b.ints(ends), b.ints(axes) if axes else (), b.ints(steps) if steps else ()
    )
    return b.copy(view) if min(view.strides, default=0) < 0 else view


@op("Split", lanes=other_than("axis"), counts=counts.moved(0))
def split_by_attribute(
    b: Builder, x: Moved, *, output_count: int, axis: int = 0, split: Sequence[int] = ()
) -> list[Tensor]:
    axis = axis_index(axis, x.rank)
    size = x.shape[axis]
    sizes = list(split) or [size // output_count] * output_count
    if sum(sizes) != size or min(sizes) < 0 or len(sizes) != output_count:
        parts = list(split) or f"{output_count} equal parts"
        raise ShapeError(f"a size of {size} cannot be split into {parts}", found=size, expected=sum(sizes))
    return [x.narrow(axis, end - count, count) for count, end in zip(sizes, accumulate(sizes), strict=True)]


@op("Split", since=13, lanes=other_than("axis"), counts=counts.moved(0))
def split(
    b: Builder,
    x: Moved,
    sizes: Annotated[Setting, Holds.PART_SIZES] | None = None,
    *,
    output_count: int,
    axis: int = 0,
    num_outputs: int | None = None,
) -> list[Tensor]:
    parts = b.ints(sizes) if sizes else []
    if num_outputs and not parts:
        size = x.shape[axis_index(axis, x.rank)]
        each = ceil_div(size, output_count)
        parts = [min(each, max(size - index * each, 0)) for index in range(output_count)]
    return split_by_attribute(b, x, output_count=output_count, axis=axis, split=parts)


@op("Concat", since=4, lanes=other_than("axis"), growth=growth.rising, counts=counts.moved())
def concat(b: Builder, *parts: Moved, axis: int) -> Tensor:
    return b.concat(parts, axis_index(axis, max(part.rank for part in parts)))


@op("ConstantOfShape", growth=growth.filled)
def constant_of_shape(
    b: Builder, shape: Annotated[Setting, Holds.FILLED_SHAPE, Rank(1)], *, value: Weight | None = None
) -> Tensor:
    if value is not None and value.size != 1:
        raise ModelError(f"its value has {value.size} elements, not one")
    fill, dtype = (0, DType.float32) if value is None else (value.read().item(), value.dtype)
    return b.full(tuple(b.ints(shape)), fill, dtype)


@op("Range", growth=growth.ranged)
def number_range(
    b: Builder,
    start: Annotated[Setting, Usually(0), Rank(0)],
    limit: Annotated[Setting, Usually(MODEST), Rank(0), Holds.RANGE_END],
    delta: Annotated[Setting, Usually(1), Rank(0)],
    *,
    stash_type: int = 1,
) -> Tensor:
    first, end, step = b.item(start), b.item(limit), b.item(delta)
    if step == 0 or (start.dtype.is_float and not math.isfinite((end - first) / step)):
        raise InputError(f"there is no range from {first} to {end} in steps of {step}")
    count = math.ceil((end - first) / step) if start.dtype.is_float else ceil_div(end - first, step)
    working = DType.float32 if start.dtype in HALVES else start.dtype
    values = b.cast(b.arange(max(count, 0)), working)
    values = values if step == 1 else b.map("mul", values, step)
    return b.cast(values if first == 0 else b.map("add", values, first), start.dtype)
