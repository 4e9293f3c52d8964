"""Arithmetic, comparison, logic and conversion, element by element."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Literal

from arenascope.errors import ModelError
from arenascope.ir.dtype import HALVES, DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops import float64
from arenascope.ops.arguments import dtype_of
from arenascope.ops.registry import Outline, op

_UNARY = {
    "Abs": "abs",
    "Atan": "atan",
    "BitwiseNot": "bit_not",
    "Ceil": "ceil",
    "Cos": "cos",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "IsNaN": "is_nan",
    "Log": "log",
    "Log1p": "log1p",
    "Neg": "neg",
    "Not": "not",
    "Relu": "relu",
    "Round": "round",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Softplus": "softplus",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
_BINARY = {
    "Add": "add",
    "And": "and",
    "BitwiseAnd": "bit_and",
    "BitwiseOr": "bit_or",
    "BitwiseXor": "bit_xor",
    "Div": "div",
    "Equal": "eq",
    "Greater": "gt",
    "GreaterOrEqual": "ge",
    "Less": "lt",
    "LessOrEqual": "le",
    "Mul": "mul",
    "Or": "or",
    "Sub": "sub",
    "Xor": "ne",
}
_VARIADIC = {"Max": "max", "Min": "min", "Sum": "add"}


def _register(name: str, operation: str) -> None:
    def unary(b: Builder, x: Tensor) -> Tensor:
        if x.dtype is DType.float64 and not x.known and operation in float64.UNARY:
            return float64.UNARY[operation](b, x)
        return b.map(operation, x)

    def binary(b: Builder, x: Tensor, y: Tensor) -> Tensor:
        return b.map(operation, x, y)

    def variadic(b: Builder, *operands: Tensor) -> Tensor:
        return reduce(lambda x, y: b.map(operation, x, y), operands)

    op(name)(unary if name in _UNARY else binary if name in _BINARY else variadic)


for _name, _operation in (_UNARY | _BINARY | _VARIADIC).items():
    _register(_name, _operation)


def formula(name: str) -> Callable[[Callable[[Builder, Tensor], Tensor]], None]:
    """Register a function of one tensor that takes several operations. float16 is rounded only at the end."""

    def register(function: Callable[[Builder, Tensor], Tensor]) -> None:
        @op(name)
        def widened(b: Builder, x: Tensor) -> Tensor:
            return b.cast(function(b, b.cast(x, DType.float32) if x.dtype in HALVES else x), x.dtype)

    return register


@op("Mean")
def mean(b: Builder, *operands: Tensor) -> Tensor:
    return b.map("div", reduce(lambda x, y: b.map("add", x, y), operands), len(operands))


@op("Reciprocal")
def reciprocal(b: Builder, x: Tensor) -> Tensor:
    return b.map("div", 1, x)


@op("Mod")
def mod(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    return b.map("fmod" if fmod else "mod", x, y)


@op("Pow")
def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if y.known and y.size == 1 and y.rank <= x.rank and b.item(y) in (2, 3):
        square = b.map("mul", x, x)
        return square if b.item(y) == 2 else b.map("mul", square, x)
    if x.dtype is DType.float64 and not (x.known and y.known):
        return float64.power(b, x, b.cast(y, x.dtype))
    if x.dtype.is_integer and y.dtype.is_float and not (y.known and (b.value(y) % 1 == 0).all()):
        return b.cast(b.map("pow", b.cast(x, DType.float32), b.cast(y, DType.float32)), x.dtype)
    return b.map("pow", x, b.cast(y, x.dtype))


@op("BitShift")
def bit_shift(b: Builder, x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return b.map(f"shift_{direction.lower()}", x, y)


@op("IsInf")
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return b.map("eq", b.map("abs", x), math.inf)
    if detect_negative or detect_positive:
        return b.map("eq", x, math.inf if detect_positive else -math.inf)
    return b.full(x.shape, False, DType.bool)


@op("Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.map("where", condition, x, y)


@op("Clip")
def clip_by_attributes(b: Builder, x: Tensor, *, min: float = -math.inf, max: float = math.inf) -> Tensor:
    return b.map("clip", x, min, max)


@op("Clip", since=11)
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    lowest, highest = (-math.inf, math.inf) if x.dtype.is_float else x.dtype.limits
    return b.map("clip", x, b.reshape(low, ()) if low else lowest, b.reshape(high, ()) if high else highest)


# `saturate` and `round_mode` concern only the 8-bit float types, which are refused.
@op("Cast", since=6)
def cast(b: Builder, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return b.cast(x, dtype_of(to))


@op("CastLike")
def cast_like(b: Builder, x: Tensor, like: Outline, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return b.cast(x, like.dtype)


@op("BitCast")
def bit_cast(b: Builder, x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.bits != x.dtype.bits:
        raise ModelError(f"{x.dtype} and {dtype} differ in width")
    return b.reinterpret(x, dtype)


@formula("Tan")
def tan(b: Builder, x: Tensor) -> Tensor:
    return b.map("div", b.map("sin", x), b.map("cos", x))


@formula("Asin")
def asin(b: Builder, x: Tensor) -> Tensor:
    cosine = b.map("sqrt", b.map("mul", b.map("sub", 1, x), b.map("add", 1, x)))
    return b.map("mul", b.map("atan", b.map("div", x, b.map("add", cosine, 1))), 2)


@formula("Acos")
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


@formula("Acosh")
def acosh(b: Builder, x: Tensor) -> Tensor:
    return _log_of_sum(b, x, b.map("sqrt", b.map("mul", b.map("sub", x, 1), b.map("add", x, 1))))


@formula("Atanh")
def atanh(b: Builder, x: Tensor) -> Tensor:
    return b.map("mul", b.map("sub", b.map("log1p", x), b.map("log1p", b.map("neg", x))), 0.5)
