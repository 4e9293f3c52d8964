"""Arithmetic, comparison, logic and conversion, element by element."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Annotated, Literal

from arenascope.errors import ModelError
from arenascope.ir.dtype import HALVES, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops import counts, growth
from arenascope.ops import float64 as doubles
from arenascope.ops.arguments import dtype_of
from arenascope.ops.lanes import elementwise
from arenascope.ops.operands import (
    FRACTION,
    POSITIVE,
    Fact,
    Flow,
    Holds,
    Kept,
    Moved,
    Outline,
    Positive,
    Usually,
    Within,
)
from arenascope.ops.registry import op


def _unary(
    name: str, operation: str, *facts: Fact, float64: bool = True, count_rule: counts.CountRule | None = None
) -> None:
    @op(name, lanes=elementwise, counts=count_rule, float64=float64, facts={"x": facts})
    def unary(b: Builder, x: Tensor) -> Tensor:
        if x.dtype is DType.float64 and not x.known and operation in doubles.UNARY:
            return doubles.UNARY[operation](b, x)
        return b.map(operation, x)


def _binary(name: str, operation: str, count_rule: counts.CountRule | None = None, **facts: Fact) -> None:
    @op(
        name, lanes=elementwise, counts=count_rule, facts={operand: [fact] for operand, fact in facts.items()}
    )
    def binary(b: Builder, x: Tensor, y: Tensor) -> Tensor:
        return b.map(operation, x, y)


def _variadic(name: str, operation: str, *facts: Fact) -> None:
    @op(name, lanes=elementwise, counts=counts.rising(), facts={"operands": facts})
    def variadic(b: Builder, *operands: Tensor) -> Tensor:
        return reduce(lambda x, y: b.map(operation, x, y), operands)


_unary("Abs", "abs", Flow.MOVED)
_unary("Atan", "atan", float64=False)
_unary("BitwiseNot", "bit_not")
_unary("Ceil", "ceil", Flow.MOVED, count_rule=counts.rising())
_unary("Cos", "cos")
_unary("Erf", "erf", float64=False)
_unary("Exp", "exp")
_unary("Expm1", "expm1")
_unary("Floor", "floor", Flow.MOVED, count_rule=counts.rising())
_unary("IsNaN", "is_nan")
_unary("Log", "log", POSITIVE)
_unary("Log1p", "log1p")
_unary("Neg", "neg")
_unary("Not", "not")
_unary("Relu", "relu", Flow.MOVED)
_unary("Round", "round", Flow.MOVED)
_unary("Sigmoid", "sigmoid")
_unary("Sign", "sign")
_unary("Sin", "sin")
_unary("Softplus", "softplus", float64=False)
_unary("Sqrt", "sqrt", POSITIVE)
_unary("Tanh", "tanh")

_binary("Add", "add", counts.rising(), x=Flow.ADDED, y=Flow.ADDED)
_binary("And", "and")
_binary("BitwiseAnd", "bit_and")
_binary("BitwiseOr", "bit_or")
_binary("BitwiseXor", "bit_xor")
_binary("Div", "div", counts.rising(0), y=POSITIVE)
_binary("Equal", "eq", counts.never_negative, x=Holds.MATCHED, y=Holds.MATCHED)
_binary("Greater", "gt", x=Holds.COMPARED, y=Holds.COMPARED)
_binary("GreaterOrEqual", "ge", x=Holds.COMPARED, y=Holds.COMPARED)
_binary("Less", "lt", x=Holds.COMPARED, y=Holds.COMPARED)
_binary("LessOrEqual", "le", x=Holds.COMPARED, y=Holds.COMPARED)
_binary("Mul", "mul", counts.rising(), x=Flow.MULTIPLIED, y=Flow.MULTIPLIED)
_binary("Or", "or")
_binary("Sub", "sub", x=Flow.ADDED, y=Flow.SUBTRACTED)
_binary("Xor", "ne")

_variadic("Max", "max", Flow.MOVED)
_variadic("Min", "min", Flow.MOVED)
_variadic("Sum", "add")


def formula(
    name: str, *facts: Fact, float64: bool = True
) -> Callable[[Callable[[Builder, Tensor], Tensor]], None]:
    """Register a function of one tensor that takes several operations. float16 is rounded only at the end."""

    def register(function: Callable[[Builder, Tensor], Tensor]) -> None:
        @op(name, lanes=elementwise, float64=float64, facts={"x": facts})
        def widened(b: Builder, x: Tensor) -> Tensor:
            return b.cast(function(b, b.cast(x, DType.float32) if x.dtype in HALVES else x), x.dtype)

    return register


@op("Mean", lanes=elementwise)
def mean(b: Builder, *operands: Tensor) -> Tensor:
    return b.map("div", reduce(lambda x, y: b.map("add", x, y), operands), len(operands))


@op("Reciprocal", lanes=elementwise)
def reciprocal(b: Builder, x: Positive) -> Tensor:
    return b.map("div", 1, x)


@op("Mod", lanes=elementwise, float64=False)
def mod(b: Builder, x: Tensor, y: Positive, *, fmod: int = 0) -> Tensor:
    return b.map("fmod" if fmod else "mod", x, y)


@op("Pow", lanes=elementwise, growth=growth.first_only)
def power(b: Builder, x: Annotated[Tensor, Holds.BASE], y: Annotated[Tensor, Usually(2)]) -> Tensor:
    if y.known and y.size == 1 and y.rank <= x.rank and b.item(y) in (2, 3):
        square = b.map("mul", x, x)
        return square if b.item(y) == 2 else b.map("mul", square, x)
    if x.dtype is DType.float64 and not (x.known and y.known):
        return doubles.power(b, x, b.cast(y, x.dtype))
    if x.dtype.is_integer and y.dtype.is_float and not (y.known and (b.value(y) % 1 == 0).all()):
        return b.cast(b.map("pow", b.cast(x, DType.float32), b.cast(y, DType.float32)), x.dtype)
    return b.map("pow", x, b.cast(y, x.dtype))


@op("BitShift", lanes=elementwise)
def bit_shift(
    b: Builder, x: Tensor, y: Annotated[Tensor, Within(0, 4)], *, direction: Literal["LEFT", "RIGHT"]
) -> Tensor:
    return b.map(f"shift_{direction.lower()}", x, y)


@op("IsInf", lanes=elementwise)
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return b.map("eq", b.map("abs", x), math.inf)
    if detect_negative or detect_positive:
        return b.map("eq", x, math.inf if detect_positive else -math.inf)
    return b.full(x.shape, False, DType.bool)


@op("Where", lanes=elementwise, counts=counts.moved(1, 2))
def where(b: Builder, condition: Tensor, x: Moved, y: Moved) -> Tensor:
    return b.map("where", condition, x, y)


@op("Clip", lanes=elementwise)
def clip_by_attributes(b: Builder, x: Moved, *, min: float = -math.inf, max: float = math.inf) -> Tensor:
    return b.map("clip", x, min, max)


@op("Clip", since=11, lanes=elementwise)
def clip(
    b: Builder,
    x: Moved,
    low: Annotated[Tensor, Usually(0)] | None = None,
    high: Annotated[Tensor, Usually(1)] | None = None,
) -> Tensor:
    lowest, highest = (-math.inf, math.inf) if x.dtype.is_float else x.dtype.limits
    return b.map("clip", x, b.reshape(low, ()) if low else lowest, b.reshape(high, ()) if high else highest)


# `saturate` and `round_mode` concern only the 8-bit float types, which are refused.
@op("Cast", since=6, lanes=elementwise, counts=counts.converted)
def cast(b: Builder, x: Kept, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return b.cast(x, dtype_of(to))


@op("CastLike", lanes=elementwise)
def cast_like(
    b: Builder, x: Kept, like: Annotated[Outline, Flow.IGNORED], *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    return b.cast(x, like.dtype)


@op("BitCast", lanes=elementwise)
def bit_cast(b: Builder, x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.bits != x.dtype.bits:
        raise ModelError(f"{x.dtype} and {dtype} differ in width")
    return b.reinterpret(x, dtype)


@formula("Tan", float64=False)
def tan(b: Builder, x: Tensor) -> Tensor:
    return b.map("div", b.map("sin", x), b.map("cos", x))


@formula("Asin", FRACTION, float64=False)
def asin(b: Builder, x: Tensor) -> Tensor:
    cosine = b.map("sqrt", b.map("mul", b.map("sub", 1, x), b.map("add", 1, x)))
    return b.map("mul", b.map("atan", b.map("div", x, b.map("add", cosine, 1))), 2)


@formula("Acos", FRACTION, float64=False)
def acos(b: Builder, x: Tensor) -> Tensor:
    half_tangent = b.map("sqrt", b.map("div", b.map("sub", 1, x), b.map("add", 1, x)))
    return b.map("mul", b.map("atan", half_tangent), 2)


@formula("Sinh")
def sinh(b: Builder, x: Tensor) -> Tensor:
    return b.map("mul", b.map("sub", b.map("expm1", x), b.map("expm1", b.map("neg", x))), 0.5)


@formula("Cosh")
def cosh(b: Builder, x: Tensor) -> Tensor:
    return b.map("mul", b.map("add", b.map("exp", x), b.map("exp", b.map("neg", x))), 0.5)


def _log_of_sum(b: Builder, x: Tensor, root: Tensor) -> Tensor:
    """log(x + root) for x >= 0, where `root` is about x and may have overflowed."""
    return b.map("log", b.map("add", x, b.map("where", b.map("gt", x, 1e9), x, root)))


@formula("Asinh")
def asinh(b: Builder, x: Tensor) -> Tensor:
    size = b.map("abs", x)
    value = _log_of_sum(b, size, b.map("sqrt", b.map("add", b.map("mul", x, x), 1)))
    return b.map("where", b.map("lt", size, 0.01), x, b.map("mul", value, b.map("sign", x)))


@formula("Acosh", Within(1, 2))
def acosh(b: Builder, x: Tensor) -> Tensor:
    return _log_of_sum(b, x, b.map("sqrt", b.map("mul", b.map("sub", x, 1), b.map("add", x, 1))))


@formula("Atanh", FRACTION)
def atanh(b: Builder, x: Tensor) -> Tensor:
    return b.map("mul", b.map("sub", b.map("log1p", x), b.map("log1p", b.map("neg", x))), 0.5)
