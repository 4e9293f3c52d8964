"""Does a computation once on sizes that note all that is done to them, and then repeats only that.

Planning is mostly the walking of a graph, and little of it is arithmetic on the sizes that vary. A `Trace`
writes that arithmetic down as a function, with a guard wherever a decision hung on it. So the function gives
either exactly what the computation would, or None. Code needs no change to be traced: where a `Symbol` is
taken for a plain number, a guard pins it to its value, and the function is merely of less use.
"""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from types import FunctionType, NoneType
from typing import Any, TypeVar, cast

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.ir.weight import Weight

_Result = TypeVar("_Result")

_OPAQUE = (NoneType, int, float, str, bytes, Enum, type, np.generic, np.dtype, Weight)
_VARIABLE = re.compile(r"\bv\d+\b")

_active: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class UntraceableError(Exception):
    """The result holds something, such as a closure, in which symbols could hide."""


class Symbol:
    """A number or an array that follows from a trace's inputs. It passes `isinstance` as its value does."""

    __slots__ = ("name", "terms", "trace", "value")

    def __init__(self, trace: "Trace", name: str, value: Any) -> None:
        self.trace, self.name, self.value = trace, name, value
        self.terms: list[Any] | None = None  # the elements of a short array of sizes

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def pinned(self) -> Any:
        test = "same({}, {})" if isinstance(self.value, np.ndarray) else "{} == {}"
        self.trace.guard(test.format(self.name, self.trace.text(self.value)), outcome=True)
        return self.value

    def __index__(self) -> int:
        return operator.index(self.pinned())

    def __int__(self) -> int:
        return int(self.pinned())

    def __float__(self) -> float:
        return float(self.pinned())

    def __hash__(self) -> int:
        return hash(self.pinned())

    def __repr__(self) -> str:
        return repr(self.pinned())

    def __format__(self, spec: str) -> str:
        return format(self.pinned(), spec)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pinned(), dtype)

    def __bool__(self) -> bool:
        return self.trace.guard(self.name, outcome=bool(self.value))

    def __neg__(self) -> Any:
        return self.trace.assign(f"-{self.name}", -self.value)

    def __abs__(self) -> Any:
        return self.trace.assign(f"abs({self.name})", abs(self.value))

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def bit_length(self) -> Any:
        return self.trace.assign(f"{self.name}.bit_length()", self.value.bit_length())


def _operator(sign: str, function: Any, *, reflected: bool = False, neutral: int | None = None) -> Any:
    is_test = function.__name__ in ("eq", "ne", "lt", "le", "gt", "ge")

    def apply(self: Symbol, other: Any) -> Any:
        trace, kind = self.trace, type(other)
        if kind is Symbol:
            text, value = other.name, other.value
        elif kind is int and other == neutral:
            return self
        elif kind is int and other == 0 and sign == "*" and type(self.value) is int:
            return 0
        elif isinstance(other, int | float | np.number):
            text, value = trace.text(other), other
        else:
            return NotImplemented
        if reflected:
            return trace.assign(f"{text} {sign} {self.name}", function(value, self.value))
        line, result = f"{self.name} {sign} {text}", function(self.value, value)
        return trace.guard(line, outcome=bool(result)) if is_test else trace.assign(line, result)

    return apply


for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    setattr(Symbol, f"__{_name}__", _operator(_sign, getattr(operator, _name)))
for _name, _sign, _neutral in (
    ("add", "+", 0),
    ("sub", "-", 0),
    ("mul", "*", 1),
    ("truediv", "/", None),
    ("floordiv", "//", None),
    ("mod", "%", None),
    ("pow", "**", None),
    ("and", "&", None),
    ("or", "|", None),
    ("lshift", "<<", None),
    ("rshift", ">>", None),
):
    _function = getattr(operator, f"__{_name}__")
    setattr(Symbol, f"__{_name}__", _operator(_sign, _function, neutral=_neutral))
    _commuted = getattr(Symbol, f"__{_name}__") if _sign in ("+", "*") else None
    setattr(Symbol, f"__r{_name}__", _commuted or _operator(_sign, _function, reflected=True))


class Trace:
    """A `steady` one is for a size that rises by one from run to run. Its function is to hold for long, even
    if the computation would by then prefer something else.
    """

    def __init__(self, *, steady: bool = False) -> None:
        self.steady = steady
        self.guards_now = True
        self._inputs: list[str] = []
        self._lines: list[tuple[str | None, str]] = []  # what is assigned to a name, or else must be true
        self._symbols: dict[str, Symbol] = {}
        self._tuples: dict[str, str] = {}
        self._guards: set[str] = set()
        self._constants: dict[int, str] = {}
        self._scope: dict[str, Any] = {"same": np.array_equal, "replayed": replayed}

    def input(self, value: int) -> Symbol:
        self._inputs.append(name := f"v{len(self._lines)}")
        self._lines.append((name, name))
        self._scope[name] = value
        return Symbol(self, name, value)

    def assign(self, text: str, value: Any) -> Symbol:
        if (symbol := self._symbols.get(text)) is None:
            symbol = self._symbols[text] = Symbol(self, self._line(text), value)
            self._scope[symbol.name] = value
        return symbol

    def guard(self, text: str, *, outcome: bool) -> bool:
        if self.guards_now and text not in self._guards:
            self._guards.add(text)
            self._lines.append((None, text if outcome else f"not ({text})"))
        return outcome

    def text(self, constant: Any) -> str:
        """The function's source has whole numbers and names of its own making, and nothing of a model."""
        if type(constant) is int:
            return str(constant) if constant >= 0 else f"({constant})"
        if id(constant) not in self._constants:
            self._scope[self._constants.setdefault(id(constant), f"c{len(self._constants)}")] = constant
        return self._constants[id(constant)]

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        first = len(self._lines)
        done: dict[int, str | None] = {}
        names = [None if type(each) is int else self._copy(each, done) for each in arguments]
        if not any(names):
            return function(*arguments)
        for name, line in self._lines[first:]:
            self._scope[name or ""] = eval(line, self._scope)
        given = list(zip(names, arguments, strict=True))
        text = (
            f"replayed({self.text(function)}, {', '.join([name or self.text(each) for name, each in given])})"
        )
        if (result := self._symbols.get(text)) is None:
            result = self.assign(
                text, function(*[self._scope[name] if name else each for name, each in given])
            )
        if type(result.value) is not tuple:
            return result
        return tuple([self.assign(f"{result.name}[{at}]", each) for at, each in enumerate(result.value)])

    def function(self, result: Any) -> Callable[..., Any]:
        """From other inputs to their `result`, or to None. It shares all of `result` that does not vary."""
        returned = self._copy(result, {}) or self.text(result)
        needed, body = {returned}, [f"return {returned}"]
        for name, line in reversed(self._lines):
            if name is None or (name in needed and name != line):
                needed.update(_VARIABLE.findall(line))
                body.append(f"{name} = {line}" if name else f"if not ({line}): return None")
        scope = {name: value for name, value in self._scope.items() if not _VARIABLE.match(name)}
        exec("\n ".join([f"def repeat({', '.join(self._inputs)}):", *reversed(body)]), scope)
        return cast(Callable[..., Any], scope.pop("repeat"))

    def _line(self, text: str) -> str:
        self._lines.append((name := f"v{len(self._lines)}", text))
        return name

    def _copy(self, part: Any, done: dict[int, str | None]) -> str | None:
        """The name of a copy of `part` with values for its symbols, or None if it has none."""
        if type(part) is Symbol:
            return part.name if part.trace is self else None  # one that an earlier trace left behind, unread
        if isinstance(part, _OPAQUE):
            return None
        if id(part) not in done:
            check_cancelled()
            done[id(part)] = self._rebuilt(part, done)
        return done[id(part)]

    def _rebuilt(self, part: Any, done: dict[int, str | None]) -> str | None:
        kind, items = type(part), _items(part)
        names = [self._copy(item, done) for item in items]
        if not any(names):
            return None
        listed = "".join([f"{name or self.text(item)}, " for name, item in zip(names, items, strict=True)])
        if isinstance(part, tuple):
            text = f"({listed})" if kind is tuple else f"{self.text(kind)}({listed})"
            return self._tuples.get(text) or self._tuples.setdefault(text, self._line(text))
        if isinstance(part, dict):
            return self._line(f"dict(zip(*[iter(({listed}))] * 2))")
        if isinstance(part, list | set | frozenset):
            return self._line(f"{self.text(kind)}(({listed}))")
        return self._line(f"{self.text(_builder(kind, _attributes(part)))}({listed})")  # type: ignore[arg-type]


def _items(part: Any) -> Sequence[Any]:
    if isinstance(part, tuple | list | set | frozenset):
        return list(part)
    if isinstance(part, dict):
        return [each for pair in part.items() for each in pair]
    if isinstance(part, np.ndarray) and not part.dtype.hasobject:
        return ()
    if isinstance(part, FunctionType) and not part.__closure__:
        return ()
    if is_dataclass(part) or (_slots(type(part)) and not hasattr(part, "__dict__")):  # type: ignore[arg-type]
        return [getattr(part, name) for name in _attributes(part)]
    raise UntraceableError(type(part).__name__)


@cache
def _slots(kind: type) -> tuple[str, ...]:
    return tuple([name for each in kind.__mro__ for name in vars(each).get("__slots__", ())])


def _attributes(part: Any) -> tuple[str, ...]:
    slots = _slots(type(part))  # type: ignore[arg-type]
    return (*slots, *vars(part)) if hasattr(part, "__dict__") else slots


@cache
def _builder(kind: type, names: tuple[str, ...]) -> Callable[..., Any]:
    """Makes an object from its attributes. It is written out, as a loop over them is slow."""
    frozen = any("__setattr__" in vars(each) for each in kind.__mro__[:-1])
    body = [f"_put(_made, '{name}', {name})" if frozen else f"_made.{name} = {name}" for name in names]
    scope: dict[str, Any] = {"_kind": kind, "_new": object.__new__, "_put": object.__setattr__}
    exec("\n ".join([f"def build({', '.join(names)}):", "_made = _new(_kind)", *body, "return _made"]), scope)
    return cast(Callable[..., Any], scope["build"])


def traced(
    compute: Callable[..., _Result], inputs: Sequence[int], *, steady: bool = False
) -> Callable[..., _Result | None]:
    """The function that repeats `compute(*inputs)` for other inputs. It can be traced in its turn."""
    trace = Trace(steady=steady)
    token = _active.set(trace)
    try:
        return trace.function(compute(*map(trace.input, inputs)))
    finally:
        _active.reset(token)


def replayed(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """For what symbols cannot go through, such as numpy: a trace calls it again with each set of inputs.

    It must change no argument. If it gives a tuple, that must always have the same length.
    """
    trace = _active.get()
    return function(*arguments) if trace is None else cast(_Result, trace.call(function, arguments))


def current_trace() -> Trace | None:
    return _active.get()


def is_symbol(value: object) -> bool:
    return type(value) is Symbol


def plain(value: _Result) -> _Result:
    """A symbol's value, to which the trace is then pinned."""
    return cast(_Result, cast(Symbol, value).pinned()) if is_symbol(value) else value


class _Sizes(tuple[int, ...]):
    def __hash__(self) -> int:
        return len(self)


def key_of(*sizes: int) -> tuple[int, ...]:
    """Sizes as the key of a small dictionary. A trace then compares them, where hashing would pin them."""
    return _Sizes(sizes) if _active.get() else sizes


@contextmanager
def preferences() -> Iterator[None]:
    """Around decisions that are right either way, which a steady trace does not guard."""
    trace = _active.get()
    relaxes = trace is not None and trace.steady and trace.guards_now
    if trace and relaxes:
        trace.guards_now = False
    try:
        yield
    finally:
        if trace and relaxes:
            trace.guards_now = True
