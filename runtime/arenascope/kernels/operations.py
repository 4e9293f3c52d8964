"""The operations of elementwise programs: where each is defined, and what it means in numpy."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from arenascope.ir.dtype import Array, DType


class Domain(StrEnum):
    """The kind of number that a program computes in. Each value is numpy's name for it."""

    FLOAT = "float32"
    DOUBLE = "float64"
    INT = "int64"
    UNSIGNED = "uint64"


def domain_of(dtype: DType) -> Domain:
    if dtype is DType.float64:
        return Domain.DOUBLE
    if dtype is DType.uint64:
        return Domain.UNSIGNED
    return Domain.INT if dtype.is_integer else Domain.FLOAT


class Operation(NamedTuple):
    evaluate: Callable[..., Any]
    domains: frozenset[Domain]  # those in which a shader has it
    predicate: bool = False  # gives bool


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    return np.where((exponent < 0) & (abs(base) != 1), 0, np.power(base, abs(exponent)))


def _hash(counter: Array, seed: Array) -> Any:
    z = (counter + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + seed.astype(np.uint64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z >> np.uint64(40)


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _clip(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


_erf = np.vectorize(math.erf, otypes=[np.float64])

_ALL = frozenset(Domain)
_FLOAT = frozenset({Domain.FLOAT})
_REAL = _FLOAT | {Domain.DOUBLE}
_WHOLE = _ALL - _REAL

OPERATIONS = {
    "add": Operation(np.add, _ALL),
    "sub": Operation(np.subtract, _ALL),
    "mul": Operation(np.multiply, _ALL),
    "div": Operation(_divide, _ALL),
    "mod": Operation(np.mod, _FLOAT | _WHOLE),
    "fmod": Operation(np.fmod, _FLOAT | _WHOLE),
    "pow": Operation(_power, _FLOAT | _WHOLE),
    "min": Operation(np.minimum, _ALL),
    "max": Operation(np.maximum, _ALL),
    "neg": Operation(np.negative, _ALL),
    "abs": Operation(np.abs, _ALL),
    "sign": Operation(np.sign, _ALL),
    "relu": Operation(lambda x: np.maximum(x, 0), _ALL),
    "clip": Operation(_clip, _ALL),
    "eq": Operation(np.equal, _ALL, predicate=True),
    "ne": Operation(np.not_equal, _ALL, predicate=True),
    "lt": Operation(np.less, _ALL, predicate=True),
    "le": Operation(np.less_equal, _ALL, predicate=True),
    "gt": Operation(np.greater, _ALL, predicate=True),
    "ge": Operation(np.greater_equal, _ALL, predicate=True),
    "and": Operation(np.logical_and, _ALL, predicate=True),
    "or": Operation(np.logical_or, _ALL, predicate=True),
    "not": Operation(np.logical_not, _ALL, predicate=True),
    "where": Operation(np.where, _ALL),
    "bit_and": Operation(np.bitwise_and, _WHOLE),
    "bit_or": Operation(np.bitwise_or, _WHOLE),
    "bit_xor": Operation(np.bitwise_xor, _WHOLE),
    "bit_not": Operation(np.invert, _WHOLE),
    "shift_left": Operation(np.left_shift, _WHOLE),
    "shift_right": Operation(np.right_shift, _WHOLE),
    "hash": Operation(_hash, _WHOLE),
    "floor": Operation(np.floor, _REAL),
    "ceil": Operation(np.ceil, _REAL),
    "round": Operation(np.rint, _REAL),
    "sqrt": Operation(np.sqrt, _REAL),
    "is_nan": Operation(np.isnan, _REAL, predicate=True),
    "round_to_half": Operation(lambda x: x.astype(np.float16), _FLOAT),
    "round_to_bfloat": Operation(lambda x: x.astype(DType.bfloat16.numpy), _FLOAT),
    "exp": Operation(np.exp, _REAL),
    "expm1": Operation(np.expm1, _REAL),
    "log": Operation(np.log, _REAL),
    "log1p": Operation(np.log1p, _REAL),
    "sin": Operation(np.sin, _FLOAT),
    "cos": Operation(np.cos, _FLOAT),
    "atan": Operation(np.arctan, _FLOAT),
    "tanh": Operation(np.tanh, _REAL),
    "erf": Operation(_erf, _FLOAT),
    "sigmoid": Operation(_sigmoid, _FLOAT),
    "softplus": Operation(lambda x: np.logaddexp(x, 0), _FLOAT),
    "gelu": Operation(lambda x: x / 2 * (1 + _erf(x / math.sqrt(2))), _FLOAT),
    "gelu_tanh": Operation(lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)), _FLOAT),
    "swish": Operation(lambda x, alpha: x * _sigmoid(alpha * x), _FLOAT),
    "leaky_relu": Operation(lambda x, slope: np.where(x < 0, x * slope, x), _FLOAT),
    "hard_sigmoid": Operation(lambda x, alpha, beta: _clip(alpha * x + beta, 0, 1), _FLOAT),
    "hard_swish": Operation(lambda x, alpha, beta: x * _clip(alpha * x + beta, 0, 1), _FLOAT),
}

ROUNDINGS = {DType.float16: "round_to_half", DType.bfloat16: "round_to_bfloat"}
