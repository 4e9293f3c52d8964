"""Operators that read images at computed points."""

from collections.abc import Sequence
from math import prod
from typing import Annotated, Literal

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.indexing import positions_along, tap_positions
from arenascope.kernels.matmul import matmul
from arenascope.kernels.sample import sample
from arenascope.kernels.terms import Term, compute, compute_into
from arenascope.kernels.window import sliding_window
from arenascope.ops.lanes import leading
from arenascope.ops.operands import Holds, Image, Setting
from arenascope.ops.registry import MICROSOFT, op


@op("GridSample", since=16, lanes=leading("grid"), float64=False)
@op("GridSample", domain=MICROSOFT, lanes=leading("grid"), float64=False)
def grid_sample(
    b: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: int = 0,
) -> Tensor:
    interpolation = mode.removeprefix("bi")  # as the modes were named before opset 20
    return sample(b, x, grid, interpolation, padding_mode, "centers" if align_corners else "corners")


@op("AffineGrid", since=20, lanes=lambda call: [call.lane({0: 0}, 0, stated=(1, 0))], float64=False)
def affine_grid(
    b: Builder, theta: Tensor, size: Annotated[Setting, Holds.GRID_SHAPE], *, align_corners: int = 0
) -> Tensor:
    batch, _, *sizes = b.ints(size)
    rank = len(sizes)
    if rank not in (2, 3) or theta.shape != (batch, rank, rank + 1):
        raise ShapeError(f"its matrices {list(theta.shape)} do not fit the size {b.ints(size)}")
    shape = (batch, *sizes, rank)
    columns = b.reshape(theta, (batch, *[1] * rank, rank, rank + 1))
    grid = columns.select(-1, rank)
    for axis, length in enumerate(sizes):
        step = 2 / max(length - 1 if align_corners else length, 1)
        line = Term(positions_along(b, shape, axis + 1)) * step + (-1 if align_corners else step / 2 - 1)
        grid = compute(b, line * columns.select(-1, rank - 1 - axis) + grid, DType.float32)
    return b.cast(grid, theta.dtype)


@op("DeformConv", since=19, lanes=leading("offsets", "mask"), float64=False)
def deformable_convolution(
    b: Builder,
    x: Image,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    group: int = 1,
    offset_group: int = 1,
) -> Tensor:
    window = sliding_window(x.shape[2:], w.shape[2:], strides=strides, dilations=dilations, pads=pads)
    (batch, channels), filters = x.shape[:2], w.shape[0]
    if channels != w.shape[1] * group or channels % offset_group or filters % group:
        message = f"{channels} channels do not fit its weights {list(w.shape)} and groups"
        raise ShapeError(message, found=channels, expected=w.shape[1] * group)
    taps, planes = prod(window.kernel), batch * offset_group
    if offsets.shape != (wanted := (batch, offset_group * taps * window.rank, *window.outputs)):
        raise ShapeError(f"its offsets are {list(offsets.shape)} and must be {list(wanted)}")

    offsets = b.reshape(offsets, (planes, *window.kernel, window.rank, *window.outputs))
    points = b.empty((planes, *window.kernel, *window.outputs, window.rank), DType.float32)
    for axis in range(window.rank):
        place = Term(tap_positions(b, window, axis)) + offsets.select(1 + window.rank, axis)
        compute_into(b, points.select(-1, window.rank - 1 - axis), place)
    patches = sample(b, b.reshape(x, (planes, channels // offset_group, *window.inputs)), points, "linear")
    if mask is not None:
        patches = b.map("mul", patches, b.reshape(mask, (planes, 1, *patches.shape[2:])))

    depth = w.shape[1] * taps
    out = matmul(
        b,
        b.reshape(w, (group, filters // group, depth)),
        b.reshape(patches, (batch, group, depth, prod(window.outputs))),
        bias=bias and b.reshape(bias, (group, filters // group, 1)),
    )
    return b.reshape(out, (batch, filters, *window.outputs))
