"""Convolutions."""

from collections.abc import Sequence

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.convolution import convolve, convolve_transposed
from arenascope.kernels.window import sliding_window, transposed_window
from arenascope.ops.lanes import leading
from arenascope.ops.matmul import FusedActivation, fused_activation
from arenascope.ops.operands import Image
from arenascope.ops.registry import MICROSOFT, op
from arenascope.ops.windows import convolved, spread


@op("Conv", lanes=leading("residual"), windows=convolved, float64=False)
@op("FusedConv", domain=MICROSOFT, lanes=leading("residual"), windows=convolved, float64=False)
def conv(
    b: Builder,
    x: Image,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    activation: FusedActivation = "",
    activation_params: Sequence[float] = (),
) -> Tensor:
    """Only FusedConv has a residual and an activation."""
    window = sliding_window(x.shape[2:], kernel_of(x, w, kernel_shape), strides, dilations, pads, auto_pad)
    out = convolve(b, x, w, bias, window, group)
    if residual is not None:
        out = b.map("add", out, residual)
    return fused_activation(b, out, activation, activation_params)


@op("ConvTranspose", lanes=leading(), windows=spread, float64=False)
def conv_transpose(
    b: Builder,
    x: Image,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = transposed_window(
        x.shape[2:],
        kernel_of(x, w, kernel_shape),
        strides=strides,
        dilations=dilations,
        pads=pads,
        auto_pad=auto_pad,
        output_padding=output_padding,
        output_shape=output_shape,
    )
    return convolve_transposed(b, x, w, bias, window, group)


def kernel_of(x: Tensor, w: Tensor, stated: Sequence[int]) -> Shape:
    if x.rank != w.rank or x.rank < 3:
        raise ShapeError(f"its input {list(x.shape)} and weights {list(w.shape)} need one rank of at least 3")
    if stated and tuple(stated) != w.shape[2:]:
        raise ModelError(f"its kernel_shape {list(stated)} is not that of its weights {list(w.shape)}")
    return w.shape[2:]
