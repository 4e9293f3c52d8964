"""ONNX Runtime's QLinear operators: a float operation between quantized inputs and a quantized result."""

from collections.abc import Iterator, Sequence

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.softmax import softmax
from arenascope.kernels.terms import Term, compute
from arenascope.ops.arguments import axis_index
from arenascope.ops.lanes import Application, Lane, elementwise, leading
from arenascope.ops.normalization import softmax_of_rest
from arenascope.ops.operands import Image
from arenascope.ops.pool import average_pool, global_average_pool
from arenascope.ops.quantization import dequantized, to_codes
from arenascope.ops.registry import MICROSOFT, op


def _real(b: Builder, codes: Tensor, scale: Tensor, zero: Tensor | None) -> Term:
    return dequantized(codes, b.reshape(scale, ()), zero and b.reshape(zero, ()))


def _laid_out(b: Builder, codes: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return compute(b, _real(b, codes, scale, zero), DType.float32)


def _quantize(b: Builder, real: Term | Tensor, scale: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    return compute(b, to_codes(Term(real) / b.reshape(scale, ()), zero and b.reshape(zero, ()), dtype), dtype)


def _register_binary(name: str, operation: str) -> None:
    @op(name, domain=MICROSOFT, lanes=elementwise, gives_codes=True)
    def binary(
        b: Builder,
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor | None,
        y: Tensor,
        y_scale: Tensor,
        y_zero: Tensor | None,
        out_scale: Tensor,
        out_zero: Tensor | None = None,
    ) -> Tensor:
        real = _real(b, x, x_scale, x_zero).apply(operation, _real(b, y, y_scale, y_zero))
        return _quantize(b, real, out_scale, out_zero, x.dtype)


_register_binary("QLinearAdd", "add")
_register_binary("QLinearMul", "mul")


@op("QLinearSigmoid", domain=MICROSOFT, lanes=elementwise, gives_codes=True)
def qlinear_sigmoid(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    out_scale: Tensor,
    out_zero: Tensor | None = None,
) -> Tensor:
    return _quantize(b, _real(b, x, scale, zero).apply("sigmoid"), out_scale, out_zero, x.dtype)


@op("QLinearLeakyRelu", domain=MICROSOFT, lanes=elementwise, gives_codes=True)
def qlinear_leaky_relu(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    out_scale: Tensor,
    out_zero: Tensor | None = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    return _quantize(b, _real(b, x, scale, zero).apply("leaky_relu", alpha), out_scale, out_zero, x.dtype)


@op("QLinearWhere", domain=MICROSOFT, lanes=elementwise, gives_codes=True)
def qlinear_where(
    b: Builder,
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    out_scale: Tensor,
    out_zero: Tensor,
) -> Tensor:
    choices = [_real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero)]
    return b.map("where", condition, *[_quantize(b, real, out_scale, out_zero, x.dtype) for real in choices])


def _joined(call: Application) -> Iterator[Lane]:
    rank = len(call.result)
    for axis in set(range(rank)).difference(call.axes("axis", rank)):
        yield call.lane(dict.fromkeys(range(2, max(call.inputs), 3), axis), axis)


@op("QLinearConcat", domain=MICROSOFT, lanes=_joined, gives_codes=True)
def qlinear_concat(b: Builder, out_scale: Tensor, out_zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    if len(inputs) % 3 or not inputs:
        raise ModelError("each of its tensors needs a scale and a zero point")
    reals = [_real(b, *inputs[at : at + 3]) for at in range(0, len(inputs), 3)]
    parts = [_quantize(b, real, out_scale, out_zero, out_zero.dtype) for real in reals]
    return b.concat(parts, axis_index(axis, inputs[0].rank))


def _softmax_lanes(call: Application) -> Iterator[Lane]:
    """Those that hold in every opset."""
    first = min(call.axes("axis") or [1, call.rank - 1])
    return (call.lane({0: axis}, axis) for axis in range(first))


@op("QLinearSoftmax", domain=MICROSOFT, lanes=_softmax_lanes, gives_codes=True)
def qlinear_softmax(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    out_scale: Tensor,
    out_zero: Tensor,
    *,
    opset: int,
    axis: int | None = None,
) -> Tensor:
    """Here `opset` is an attribute: that of the Softmax which was quantized."""
    real = _laid_out(b, x, scale, zero)
    if opset < 13:
        real = softmax_of_rest(b, real, 1 if axis is None else axis)
    else:
        real = softmax(b, real, axis_index(-1 if axis is None else axis, x.rank))
    # ONNX Runtime multiplies by a whole number of levels, which is 254 for a scale of 1/255 in float32.
    # It is a step of its own so that a constant scale is divided on the host, where that is exact.
    levels = compute(b, (Term(1) / b.reshape(out_scale, ())).apply("floor"), DType.float32)
    return compute(b, to_codes(Term(real) * levels, b.reshape(out_zero, ()), x.dtype), x.dtype)


@op("QLinearGlobalAveragePool", domain=MICROSOFT, lanes=leading(), gives_codes=True)
def qlinear_global_average_pool(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    out_scale: Tensor,
    out_zero: Tensor | None,
    *,
    channels_last: int = 0,
) -> Tensor:
    channel_axis = -1 if channels_last else 1
    pooled = global_average_pool(b, _laid_out(b, x.move_axis(channel_axis, 1), scale, zero))
    return _quantize(b, pooled.move_axis(1, channel_axis), out_scale, out_zero, x.dtype)


@op("QLinearAveragePool", domain=MICROSOFT, lanes=leading(), gives_codes=True)
def qlinear_average_pool(
    b: Builder,
    x: Image,
    scale: Tensor,
    zero: Tensor | None,
    out_scale: Tensor,
    out_zero: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    channel_axis = -1 if channels_last else 1
    pooled = average_pool(
        b,
        _laid_out(b, x.move_axis(channel_axis, 1), scale, zero),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _quantize(b, pooled.move_axis(1, channel_axis), out_scale, out_zero, x.dtype)
