"""Sizes that a file declares as arithmetic, such as `past_length + length` or `floor(height/2)`."""

import ast
import math
import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

MAX_SIZE = (1 << 62) - 1

_MAX_CHARACTERS = 300
_ALLOWED = re.compile(r"[\w\s+\-*/%(),]+")
_NAME = re.compile(r"[^\W\d]\w*")


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if (
        exponent.denominator != 1
        or abs(exponent) > 8
        or max(abs(base.numerator), base.denominator) > MAX_SIZE
    ):
        raise ArithmeticError
    return base ** int(exponent)


_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
# As SymPy prints them, for ONNX Runtime's shape inference and for PyTorch.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "int": math.trunc,
    "min": min,
    "max": max,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: -(-a // b),
    "floortoint": math.floor,
    "ceiltoint": math.ceil,
    "inttruediv": operator.truediv,
}


@dataclass(frozen=True)
class Expression:
    names: tuple[str, ...]
    _tree: ast.expr

    def evaluate(self, sizes: Mapping[str, int]) -> int | None:
        """Rounded down. None where it is undefined, as in a division by zero."""
        try:
            return math.floor(_evaluate(self._tree, sizes))
        except (ArithmeticError, TypeError):
            return None

    def solve(self, name: str, result: int, sizes: Mapping[str, int]) -> int | None:
        """The smallest size of `name` that gives `result`, for an expression that grows with it."""

        def reaches(size: int) -> bool:
            value = self.evaluate({**sizes, name: size})
            return value is not None and value >= result

        size = bisect_left(range(MAX_SIZE), True, key=reaches)
        return size if self.evaluate({**sizes, name: size}) == result else None


def parse(text: str) -> Expression | None:
    """None for a plain name, and for any other label that is not arithmetic over names."""
    if len(text) > _MAX_CHARACTERS or not _ALLOWED.fullmatch(text) or _NAME.fullmatch(text):
        return None
    if re.search(r"\b\d+[^\W\d]", text):  # such as `2if`, at which Python's parser warns
        return None
    try:
        tree = ast.parse(text, mode="eval").body
        names = tuple(dict.fromkeys(_names(tree)))
    except (SyntaxError, ValueError, RecursionError):
        return None
    return Expression(names, tree) if names else None


def _names(tree: ast.expr) -> list[str]:
    match tree:
        case ast.Name(name):
            return [name]
        case ast.Constant(int()):
            return []
        case ast.UnaryOp(ast.USub(), operand):
            return _names(operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _names(left) + _names(right)
        case ast.Call(ast.Name(function), arguments, []) if function.lower() in _FUNCTIONS:
            return [name for argument in arguments for name in _names(argument)]
    raise ValueError("not arithmetic")


def _evaluate(tree: ast.expr, sizes: Mapping[str, int]) -> Fraction:
    match tree:
        case ast.Name(name):
            return Fraction(sizes[name])
        case ast.Constant(int(number)):
            return Fraction(number)
        case ast.UnaryOp(_, operand):
            return -_evaluate(operand, sizes)
        case ast.BinOp(left, op, right):
            return Fraction(_OPERATORS[type(op)](_evaluate(left, sizes), _evaluate(right, sizes)))
        case ast.Call(ast.Name(function), arguments):
            return Fraction(_FUNCTIONS[function.lower()](*(_evaluate(each, sizes) for each in arguments)))
    raise AssertionError("parse lets nothing else through")
