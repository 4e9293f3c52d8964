"""Pooling under a sliding window, and over whole images."""

from collections.abc import Callable, Sequence

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import HALVES, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.pool import max_pool_with_positions, pool
from arenascope.kernels.reduce import reduce
from arenascope.kernels.window import sliding_window
from arenascope.ops.lanes import Application, Lane
from arenascope.ops.operands import Image
from arenascope.ops.registry import op
from arenascope.ops.windows import pooled


def _planes(call: Application) -> list[Lane]:
    return [call.lane({0: axis}, axis) for axis in (0, 1)]


def _max_pool_lanes(call: Application) -> list[Lane]:
    """The positions of the maxima count through the whole batch."""
    return [] if 1 in call.outputs else _planes(call)


@op("MaxPool", lanes=_max_pool_lanes, windows=pooled, float64=False)
def max_pool(
    b: Builder,
    x: Image,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    output_count: int,
) -> Tensor | Sequence[Tensor]:
    window = sliding_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    if output_count > 1:
        return max_pool_with_positions(b, x, window, column_major=bool(storage_order))
    return pool(b, "max", x, window)


@op("AveragePool", lanes=_planes, windows=pooled, float64=False)
def average_pool(
    b: Builder,
    x: Image,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    window = sliding_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    if count_include_pad and max(window.dilations) > 1 and window.overhangs:
        raise ModelError(
            "a dilated window reaches past its padding, and ONNX's reference and ONNX Runtime disagree on "
            "what count_include_pad then means"
        )
    return pool(b, "padded_mean" if count_include_pad else "mean", x, window)


@op("LpPool", lanes=_planes, windows=pooled, float64=False)
def lp_pool(
    b: Builder,
    x: Image,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    p: float = 2,
) -> Tensor:
    window = sliding_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    return _norm(b, x, p, lambda powers: pool(b, "sum", powers, window))


@op("GlobalMaxPool", lanes=_planes)
def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    return reduce(b, "max", x, _spatial_axes(x))


@op("GlobalAveragePool", lanes=_planes)
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    return reduce(b, "mean", x, _spatial_axes(x))


@op("GlobalLpPool", lanes=_planes, float64=False)
def global_lp_pool(b: Builder, x: Tensor, *, p: float = 2) -> Tensor:
    return _norm(b, x, p, lambda powers: reduce(b, "sum", powers, _spatial_axes(x)))


def _spatial_axes(x: Tensor) -> range:
    if x.rank < 2:
        raise ShapeError(f"its input {list(x.shape)} lacks a batch or channel axis")
    return range(2, x.rank)


def _norm(b: Builder, x: Tensor, p: float, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    if p <= 0:
        raise ModelError(f"p={p} is not supported, only positive powers")
    wide = b.cast(x, DType.float32) if x.dtype in HALVES else x
    return b.cast(b.map("pow", add_up(b.map("pow", b.map("abs", wide), p)), 1 / p), x.dtype)
