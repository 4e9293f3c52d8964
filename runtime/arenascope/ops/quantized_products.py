"""Matrix products and convolutions of 8-bit tensors."""

from collections.abc import Iterator, Sequence

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.integer_product import Rescaling, integer_convolve, integer_matmul
from arenascope.kernels.terms import Term, compute
from arenascope.kernels.window import sliding_window
from arenascope.ops.convolution import kernel_of
from arenascope.ops.lanes import Application, Lane, leading, product
from arenascope.ops.operands import Image, Scale
from arenascope.ops.quantization import dynamic_quantize_linear
from arenascope.ops.registry import MICROSOFT, op
from arenascope.ops.windows import convolved


def _by_row(values: Tensor) -> Tensor:
    """A vector of the left operand's scales or zero points has one for each row."""
    return values.unsqueeze(1) if values.rank == 1 else values


@op("MatMulInteger", since=10, lanes=product("x", "y"))
def matmul_integer(
    b: Builder, x: Tensor, y: Tensor, x_zero: Tensor | None = None, y_zero: Tensor | None = None
) -> Tensor:
    return integer_matmul(b, x, x_zero and _by_row(x_zero), y, y_zero, Rescaling())


@op("QLinearMatMul", since=10, lanes=product("x", "y"))
def qlinear_matmul(
    b: Builder,
    x: Tensor,
    x_scale: Scale,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Scale,
    y_zero: Tensor,
    out_scale: Scale,
    out_zero: Tensor,
) -> Tensor:
    scale = compute(b, Term(_by_row(x_scale)) * y_scale / out_scale, DType.float32)
    return integer_matmul(b, x, _by_row(x_zero), y, y_zero, Rescaling(out_zero.dtype, scale, zero=out_zero))


@op("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    b: Builder,
    x: Tensor,
    y: Tensor,
    x_scale: Tensor,
    y_scale: Tensor,
    x_zero: Tensor | None = None,
    y_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    scale = compute(b, Term(x_scale) * y_scale, DType.float32)
    out = integer_matmul(b, x, x_zero, y, y_zero, Rescaling(DType.float32, scale))
    return b.cast(out, x_scale.dtype) if bias is None else compute(b, Term(out) + bias, x_scale.dtype)


@op("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    b: Builder,
    x: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, scale, zero = dynamic_quantize_linear(b, x)
    return matmul_integer_to_float(b, codes, y, scale, y_scale, zero, y_zero, bias)


def _gemm_rows(call: Application) -> Iterator[Lane]:
    bias = [call.position("bias")]
    yield call.lane({0: call.argument("transA"), **call.aligned(0, bias)}, 0, broadcast=frozenset(bias))


@op("QGemm", domain=MICROSOFT, lanes=_gemm_rows, gives_codes=True)
def quantized_gemm(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    out_scale: Tensor | None = None,
    out_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """The result is float32 unless it has a zero point."""
    if x.rank != 2 or y.rank != 2:
        raise ShapeError(f"{list(x.shape)} and {list(y.shape)} are not both matrices")
    scale = Term(x_scale) * alpha * y_scale
    if out_scale is not None:
        scale /= out_scale
    dtype = out_zero.dtype if out_zero else DType.float32
    rescaling = Rescaling(dtype, compute(b, scale, DType.float32), bias, out_zero)
    x, y = x.move_axis(0, int(bool(transA))), y.move_axis(0, int(bool(transB)))
    return integer_matmul(b, x, x_zero, y, y_zero, rescaling)


@op("ConvInteger", since=10, lanes=leading(), windows=convolved)
def conv_integer(
    b: Builder,
    x: Image,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = sliding_window(x.shape[2:], kernel_of(x, w, kernel_shape), strides, dilations, pads, auto_pad)
    return integer_convolve(b, x, x_zero, w, w_zero, Rescaling(), window, group)


@op("QLinearConv", since=10, lanes=leading(), windows=convolved, gives_codes=True)
@op("QLinearConv", domain=MICROSOFT, lanes=leading(), windows=convolved, gives_codes=True)
def qlinear_conv(
    b: Builder,
    x: Image,
    x_scale: Scale,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Scale,
    w_zero: Tensor,
    out_scale: Scale,
    out_zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    channels_last: int = 0,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    """Only ONNX Runtime's has `channels_last`."""
    channel_axis = -1 if channels_last else 1
    x = x.move_axis(channel_axis, 1)
    window = sliding_window(x.shape[2:], kernel_of(x, w, kernel_shape), strides, dilations, pads, auto_pad)
    scale = compute(b, Term(x_scale) * w_scale / out_scale, DType.float32)
    rescaling = Rescaling(out_zero.dtype, scale, bias, out_zero)
    return integer_convolve(b, x, x_zero, w, w_zero, rescaling, window, group).move_axis(1, channel_axis)
