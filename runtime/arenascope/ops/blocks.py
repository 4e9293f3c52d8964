"""Operators that trade blocks of pixels for channels."""

from collections.abc import Sequence
from math import prod
from typing import Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor, dense_strides
from arenascope.kernels.builder import Builder
from arenascope.kernels.indexing import tap_positions
from arenascope.kernels.pad import pad
from arenascope.kernels.scatter import scatter_elements
from arenascope.kernels.window import sliding_window
from arenascope.ops.lanes import Application, leading
from arenascope.ops.operands import Setting
from arenascope.ops.registry import op
from arenascope.ops.windows import Reach
from arenascope.units import round_up


def _unfolded(call: Application) -> list[Reach]:
    return [Reach(axis, factor=call.argument("blocksize")) for axis in (2, 3)]


def _folded(call: Application) -> list[Reach]:
    block = call.argument("blocksize")
    return [Reach(axis, block, after=block - 1) for axis in (2, 3)]


@op("DepthToSpace", lanes=leading(), windows=_unfolded)
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize)
    depth = _divided(channels, blocksize**2)
    if mode == "DCR":
        blocks = b.reshape(x, (batch, blocksize, blocksize, depth, height, width)).permute((0, 3, 4, 1, 5, 2))
    else:
        blocks = b.reshape(x, (batch, depth, blocksize, blocksize, height, width)).permute((0, 1, 4, 2, 5, 3))
    return b.reshape(blocks, (batch, depth, height * blocksize, width * blocksize))


@op("SpaceToDepth", lanes=leading(), windows=_folded)
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, height, width = _image_shape(x, blocksize)
    rows, columns = _divided(height, blocksize), _divided(width, blocksize)
    blocks = b.reshape(x, (batch, channels, rows, blocksize, columns, blocksize))
    blocks = blocks.permute((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return b.reshape(blocks, (batch, channels * blocksize**2, rows, columns))


@op("Col2Im", since=18, lanes=leading(), float64=False)
def columns_to_image(
    b: Builder,
    x: Tensor,
    image_shape: Setting,
    block_shape: Setting,
    *,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Tensor:
    window = sliding_window(
        tuple(b.ints(image_shape)), b.ints(block_shape), strides=strides, dilations=dilations, pads=pads
    )
    taps, blocks = prod(window.kernel), prod(window.outputs)
    if x.shape[2:] != (blocks,):
        message = f"its input {list(x.shape)} does not have the {blocks} blocks of its image"
        raise ShapeError(message, found=x.shape[-1], expected=blocks)
    planes = (x.shape[0], _divided(x.shape[1], taps))

    # Every tap adds to its pixel of the padded image, whose border is then cut off.
    padded = tuple(map(sum, zip(window.before, window.inputs, window.after, strict=True)))
    places = b.constant(0, DType.int64)
    for axis, stride in enumerate(dense_strides(padded)):
        along = b.map("add", tap_positions(b, window, axis), window.before[axis])
        places = b.map("add", places, b.map("mul", along, stride))
    shape = (*planes, taps * blocks)
    image = b.full((*planes, prod(padded)), 0, x.dtype)
    image = scatter_elements(
        b, image, b.reshape(places, shape[2:]).expand(shape), b.reshape(x, shape), 2, "add"
    )
    before, after = [[0, 0, *[-width for width in side]] for side in (window.before, window.after)]
    return pad(b, b.reshape(image, planes + padded), before, after)


def _image_shape(x: Tensor, blocksize: int) -> tuple[int, ...]:
    if blocksize < 1:
        raise ModelError(f"its blocksize is {blocksize}, and must be at least 1")
    if x.rank != 4:
        raise ShapeError(f"its input {list(x.shape)} is not batch, channels, height and width")
    return x.shape


def _divided(size: int, block: int) -> int:
    if size % block:
        raise ShapeError(
            f"{size} is no multiple of its block of {block}", found=size, expected=round_up(size, block)
        )
    return size // block
