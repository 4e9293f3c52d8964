"""Conversion between real numbers and their quantized codes."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Annotated, Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.kernels.operations import ROUNDINGS
from arenascope.kernels.reduce import reduce
from arenascope.kernels.terms import Part, Term, compute, compute_into
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index, dtype_of, one_of
from arenascope.ops.lanes import Application, Lane, looked_up
from arenascope.ops.operands import Flow, Indexes, Scale, ZeroPoint
from arenascope.ops.registry import FUSED, MICROSOFT, op
from arenascope.units import ceil_div

_Conversion = Callable[[Tensor, Tensor, Tensor | None], Term]


def dequantized(codes: Tensor, scale: Tensor, zero: Tensor | None) -> Term:
    return (Term(codes) - zero if zero else Term(codes)) * scale


def to_codes(steps: Term, zero: Part | None, dtype: DType) -> Term:
    """The code of `dtype` that lies nearest to so many steps from the zero point."""
    rounded = steps.apply("round")
    return (rounded if zero is None else rounded + zero).apply("clip", *dtype.limits)


def _convert(
    b: Builder,
    conversion: _Conversion,
    x: Tensor,
    parameters: tuple[Tensor, Tensor | None],
    dtype: DType,
    axis: int,
    block_size: int,
) -> Tensor:
    """Apply `conversion` with the scale and zero point of each element: per tensor, per axis or per block."""
    out = b.empty(x.shape, dtype)
    scale, zero = (values and _lined_up(b, x, values, axis, block_size) for values in parameters)
    assert scale is not None
    if not block_size or scale.size == 1:
        compute_into(b, out, conversion(x, scale, zero))
        return out
    axis = axis_index(axis, x.rank)
    whole, rest = divmod(x.shape[axis], block_size)
    for first, blocks, length in ((0, whole, block_size), (whole, int(rest > 0), rest)):
        shape = (*x.shape[:axis], blocks, length, *x.shape[axis + 1 :])
        source, target = (
            b.reshape(t.narrow(axis, first * block_size, blocks * length), shape) for t in (x, out)
        )
        own_scale = scale.narrow(axis, first, blocks).unsqueeze(axis + 1)
        own_zero = zero and zero.expand(scale.shape).narrow(axis, first, blocks).unsqueeze(axis + 1)
        compute_into(b, target, conversion(source, own_scale, own_zero))
    return out


def _lined_up(b: Builder, x: Tensor, values: Tensor, axis: int, block_size: int) -> Tensor:
    """Scales or zero points as one value, or with the rank of `x`."""
    if values.size == 1:
        return b.reshape(values, ())
    axis = axis_index(axis, x.rank)
    if block_size < 0:
        raise ModelError(f"its block_size {block_size} is negative")
    count = ceil_div(x.shape[axis], block_size or 1)
    wanted = (*x.shape[:axis], count, *x.shape[axis + 1 :]) if block_size else (count,)
    if values.shape != wanted:
        message = f"{list(x.shape)} needs scales and zero points of {list(wanted)}, not {list(values.shape)}"
        raise ShapeError(message, found=prod(wanted), expected=values.size)
    return values if block_size else b.reshape(values, [count if at == axis else 1 for at in range(x.rank)])


def _with_one_scale(call: Application) -> Iterator[Lane]:
    if not call.argument("block_size"):
        scaled = call.axes("axis") if prod(call.inputs[1]) > 1 else []
        yield from (call.lane({0: axis}, axis) for axis in range(call.rank) if axis not in scaled)


@op("QuantizeLinear", since=10, lanes=_with_one_scale, gives_codes=True)
@op("QuantizeLinear", domain=MICROSOFT, lanes=_with_one_scale, gives_codes=True)
def quantize_linear(
    b: Builder,
    x: Annotated[Tensor, Flow.SAME_SHAPE],
    scale: Scale,
    zero: ZeroPoint | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1, 10, 16] = 0,
    saturate: int = 1,
) -> Tensor:
    """`saturate` concerns only float8. As in ONNX Runtime, the division is float32 by default."""
    dtype = zero.dtype if zero else dtype_of(output_dtype or DType.uint8.code)
    if not dtype.is_integer or dtype.bits > 16:
        raise ModelError(f"quantizing to {dtype} is not supported")

    def rounded(value: Part) -> Term:
        rounding = ROUNDINGS.get(dtype_of(precision or DType.float32.code))
        return Term(value).apply(rounding) if rounding else Term(value)

    def conversion(x: Tensor, scale: Tensor, zero: Tensor | None) -> Term:
        return to_codes(rounded(rounded(x) / rounded(scale)), zero, dtype)

    return _convert(b, conversion, x, (scale, zero), dtype, axis, block_size)


@op("DequantizeLinear", since=10, lanes=_with_one_scale)
@op("DequantizeLinear", domain=MICROSOFT, lanes=_with_one_scale)
def dequantize_linear(
    b: Builder,
    x: Annotated[Tensor, Flow.SAME_SHAPE],
    scale: Scale,
    zero: ZeroPoint | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    return _convert(b, dequantized, x, (scale, zero), dtype, axis, block_size)


@op("DynamicQuantizeLinear", since=11)
def dynamic_quantize_linear(b: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The codes, scale and zero point of the narrowest grid that holds every element and zero."""
    low, high = (Term(reduce(b, end, x, range(x.rank), False)).apply(end, 0) for end in ("min", "max"))
    span = high - low
    scale = compute(b, span.apply("eq", 0).apply("where", 1, span / 255), DType.float32)
    zero = compute(b, to_codes(low.apply("neg") / scale, None, DType.uint8), DType.uint8)
    return compute(b, to_codes(Term(x) / scale, zero, DType.uint8), DType.uint8), scale, zero


@op("GatherDequantized", domain=FUSED, lanes=looked_up("gather_axis"), growth=growth.looked_up)
def gather_dequantized(
    b: Builder,
    table: Tensor,
    indices: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    gather_axis: int = 0,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    """A Gather from a DequantizeLinear, which converts only what it picks."""
    gather_axis = axis_index(gather_axis, table.rank)
    flat = b.reshape(indices, (indices.size,))
    codes = gather(b, table, flat, gather_axis)
    parameters = [values and _lined_up(b, table, values, axis, block_size) for values in (scale, zero)]
    if block_size and axis_index(axis, table.rank) == gather_axis:
        flat = b.map("div", b.map("mod", flat, table.shape[gather_axis]), block_size)
        block_size = 0
    for position, values in enumerate(parameters):
        if values and values.rank and (block_size or values.shape[gather_axis] != 1):
            parameters[position] = gather(b, values, flat, gather_axis)
    picked_scale, picked_zero = parameters
    assert picked_scale is not None
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    if block_size:
        out = _convert(b, dequantized, codes, (picked_scale, picked_zero), dtype, axis, block_size)
    else:
        out = compute(b, dequantized(codes, picked_scale, picked_zero), dtype)
    return b.reshape(out, (*table.shape[:gather_axis], *indices.shape, *table.shape[gather_axis + 1 :]))


@op("GatherBlockQuantized", domain=MICROSOFT, lanes=looked_up("gather_axis"))
def gather_block_quantized(
    b: Builder,
    table: Tensor,
    indices: Annotated[Tensor, Indexes("table", "gather_axis")],
    scale: Scale,
    zero: Tensor | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """A uint8 table has its codes and zero points packed along the last axis."""
    if block_size < 1:
        raise ModelError(f"its block_size {block_size} is not supported")
    if table.dtype is not DType.uint8:
        return gather_dequantized(
            b, table, indices, scale, zero, gather_axis=gather_axis, axis=quantize_axis, block_size=block_size
        )
    one_of("gather_axis", axis_index(gather_axis, table.rank), 0)
    one_of("quantize_axis", axis_index(quantize_axis, table.rank), max(table.rank - 1, 1))
    codes, scale = unpack(b, gather(b, table, indices, 0), bits), gather(b, scale, indices, 0)
    if zero is None:
        zero = b.constant(1 << bits - 1, DType.uint8)
    else:
        padded = unpack(b, gather(b, zero, indices, 0), bits)
        zero = padded.narrow(padded.rank - 1, 0, min(padded.shape[-1], scale.shape[-1]))
    return _convert(b, dequantized, codes, (scale, zero), scale.dtype, -1, block_size)


def unpack(b: Builder, packed: Tensor, bits: int, *, in_planes: bool = False) -> Tensor:
    """A byte for each code along the last axis, lowest bits first: of each byte, or `in_planes` of all."""
    if bits == 8:
        return packed
    shifts = b.constant(range(0, 8, bits), DType.uint8)
    operands = (packed.unsqueeze(-2), shifts.unsqueeze(1)) if in_planes else (packed.unsqueeze(-1), shifts)
    codes = b.map("bit_and", b.map("shift_right", *operands), (1 << bits) - 1)
    return b.reshape(codes, (*packed.shape[:-1], packed.shape[-1] * 8 // bits))
