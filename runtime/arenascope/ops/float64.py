"""Functions that Vulkan lacks in float64, from those that it has. Position embeddings use them."""

import math
from collections.abc import Callable

from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder

# Pi in two parts. The first is short enough that its multiples are exact.
_PI_HIGH, _PI_LOW = 3.1415926218032837, 3.178650954705639e-08
_SINE_TERMS = 11  # of the Taylor series, for full precision up to a quarter turn


def _sign_by_parity(b: Builder, whole: Tensor) -> Tensor:
    """-1 to the power of `whole`."""
    half = b.map("mul", whole, 0.5)
    return b.map("sub", 1, b.map("mul", b.map("sub", half, b.map("floor", half)), 4))


def _sine(b: Builder, x: Tensor, half_turns: float) -> Tensor:
    """`sin(x + half_turns * pi)`."""
    nearest = b.map("round", b.map("add", b.map("div", x, math.pi), half_turns))
    taken = b.map("sub", nearest, half_turns)
    rest = b.map("sub", b.map("sub", x, b.map("mul", taken, _PI_HIGH)), b.map("mul", taken, _PI_LOW))
    square = b.map("mul", rest, rest)
    series = b.full((), 1, x.dtype)
    for term in range(_SINE_TERMS, 0, -1):
        series = b.map("sub", 1, b.map("div", b.map("mul", series, square), 2 * term * (2 * term + 1)))
    return b.map("mul", b.map("mul", rest, series), _sign_by_parity(b, nearest))


def power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    size = b.map("exp", b.map("mul", b.map("log", b.map("abs", x)), y))
    negative = b.map("where", b.map("eq", b.map("floor", y), y), _sign_by_parity(b, y), math.nan)
    signed = b.map("where", b.map("lt", x, 0), b.map("mul", size, negative), size)
    return b.map("where", b.map("or", b.map("eq", y, 0), b.map("eq", x, 1)), 1, signed)


UNARY: dict[str, Callable[[Builder, Tensor], Tensor]] = {
    "sin": lambda b, x: _sine(b, x, 0),
    "cos": lambda b, x: _sine(b, x, 0.5),
    "sigmoid": lambda b, x: b.map("div", 1, b.map("add", b.map("exp", b.map("neg", x)), 1)),
}
