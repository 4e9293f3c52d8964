"""The elementwise primitive: a small expression over strided views. With no operation it is a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from operator import mul
from typing import Any

import numpy as np

import arenascope_shaders
from arenascope.ir.dtype import Array, DType
from arenascope.ir.step import Capabilities, Dispatch, HostView, Step, spread
from arenascope.ir.tensor import Storage, Tensor, coalesce
from arenascope.kernels.launch import WORD, division_constants
from arenascope.kernels.operations import OPERATIONS, Domain
from arenascope.kernels.walk import divisor
from arenascope.units import ceil_div

# As in elementwise.glsl.
MAX_RANK = 8
MAX_OPERANDS = 6
MAX_IMMEDIATES = 10
MAX_INSTRUCTIONS = 16
_GROUP_SIZE = 256

_BLOCK = 8

_SHADERS = {
    Domain.FLOAT: "elementwise_float",
    Domain.DOUBLE: "elementwise_double",
    Domain.INT: "elementwise_int",
    Domain.UNSIGNED: "elementwise_int",
}

POSITIONS = Storage("positions", DType.int64, (0,))
"""A storage that takes no memory: its element at each position is that position."""

Number = int | float


@dataclass(frozen=True, eq=False, slots=True)
class Apply:
    operation: str
    arguments: tuple["Expression", ...]


Expression = Tensor | Number | Apply
Program = tuple[list[Tensor], list[Number], list[Apply]]


def flatten(expression: Expression) -> Program:
    """The distinct operands, immediates and operations of an expression, each before its first use."""
    program: Program = [], [], []
    _gather(expression, program)
    return program


# These recurse at the top level, as a local function that calls itself is left for the garbage collector.
def _gather(part: Expression, program: Program) -> None:
    if isinstance(part, Apply):
        if part not in program[2]:
            for argument in part.arguments:
                _gather(argument, program)
            program[2].append(part)
    elif not isinstance(part, Tensor):
        program[1].append(part)
    elif part not in program[0]:
        program[0].append(part)


def substitute(expression: Expression, replace: Callable[[Tensor], Expression]) -> Expression:
    """`expression` with every operand replaced. What was shared stays shared."""
    return _substituted(expression, replace, {})


def _substituted(
    part: Expression, replace: Callable[[Tensor], Expression], done: dict[Tensor | Apply, Expression]
) -> Expression:
    if not isinstance(part, (Tensor, Apply)):
        return part
    if part not in done:
        if isinstance(part, Tensor):
            done[part] = replace(part)
        else:
            done[part] = Apply(
                part.operation, tuple([_substituted(each, replace, done) for each in part.arguments])
            )
    return done[part]


@dataclass(eq=False, kw_only=True)
class Elementwise(Step):
    """`out = expression`, where every operand has the shape of `out`. Loads and stores convert types."""

    primitive = "elementwise"
    evaluable = True

    out: Tensor
    expression: Expression
    domain: Domain

    def __post_init__(self) -> None:
        self.program = flatten(self.expression)
        self._reads = tuple([operand for operand in self.program[0] if operand.storage is not POSITIONS])

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self._reads

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return tuple([operand for operand in self.reads if operand.dtype.bits == self.out.dtype.bits >= 8])

    @property
    def copied(self) -> Tensor | None:
        """The operand, if this step only moves it."""
        source = self.expression
        moves = isinstance(source, Tensor) and source.dtype is self.out.dtype and bool(self.reads)
        return self.reads[0] if moves else None

    @property
    def fits_shader(self) -> bool:
        operands, immediates, operations = self.program
        return (
            len(operands) <= MAX_OPERANDS
            and len(immediates) <= MAX_IMMEDIATES
            and len(operations) <= MAX_INSTRUCTIONS
        )

    def evaluate(self, view: HostView) -> None:
        view(self.out)[...] = self._computed(self.expression, view)

    def _computed(self, part: Expression, view: HostView) -> Array:
        if isinstance(part, Apply):
            value = OPERATIONS[part.operation].evaluate(
                *[self._computed(each, view) for each in part.arguments]
            )
        elif not isinstance(part, Tensor):
            value = part
        elif part.storage is POSITIONS:
            grid = np.indices(part.shape, sparse=True)
            value = part.offset + sum(axis * stride for axis, stride in zip(grid, part.strides, strict=True))
        else:
            value = view(part)
        return np.asarray(value).astype(self.domain.value, copy=False)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        views = [self.out, *self.program[0]]
        sizes, strides = coalesce(self.out.shape, [view.strides for view in views])
        if not sizes:
            sizes, strides = [1], [[0] for _ in views]
        if not device.software:
            sizes, strides = _in_blocks(sizes, strides)
        # Axes beyond the shader's rank are walked here, one launch for each position.
        outer = max(len(sizes) - MAX_RANK, 0)
        for position in np.ndindex(*sizes[:outer]):
            parts = []
            for view, steps in zip(views, strides, strict=True):
                offset = view.offset + sum(i * step for i, step in zip(position, steps, strict=False))
                parts.append(Tensor(view.storage, tuple(sizes[outer:]), tuple(steps[outer:]), offset))
            yield self._dispatch(parts, device)

    def _dispatch(self, views: list[Tensor], device: Capabilities) -> Dispatch:
        shader = _SHADERS[self.domain]
        enums = arenascope_shaders.load(shader).enums
        shape = views[0].shape
        width = 4 if shape[-1] % 4 == 0 else 2 if shape[-1] == 2 else 1
        kinds = [self._stored_as(view).code | enums[self._access(view, width)] << 8 for view in views]
        if kinds[0] >> 8 != enums["ACCESS_VECTOR"]:
            kinds[0] &= 0xFF
        constants, immediates = self._encode(enums)
        constants |= {f"OPERAND{index}": kind for index, kind in enumerate(kinds[1:])}
        constants |= {"RANK": len(shape), "WIDTH": width, "RESULT": kinds[0], "OPERAND_COUNT": len(views) - 1}
        if self.domain is not Domain.DOUBLE:
            looping = ("mod", "fmod") if self.domain is Domain.FLOAT else ("pow",)
            constants["LOOPS"] = any(part.operation in looping for part in self.program[2])
        if self.domain is Domain.FLOAT:
            constants |= division_constants(device)
        elif self.domain is Domain.UNSIGNED:
            constants["UNSIGNED"] = True
        described = [
            {
                "storage": None if view.storage is POSITIONS else view.storage,
                "offset": view.offset,
                "lane_stride": view.strides[-1] & WORD,
                "strides": [stride & WORD for stride in (*view.strides[:-1], view.strides[-1] * width)],
            }
            for view in views
        ]
        invocations = prod(shape) // width
        params = {
            "result": described[0],
            "operands": described[1:],
            "immediates": immediates,
            "sizes": [None, *map(divisor, (*shape[:-1], shape[-1] // width)[1:])],
            "invocations": invocations,
        }
        work = prod(shape) * (len(views) + len(self.program[2]))
        return Dispatch(shader, spread(ceil_div(invocations, _GROUP_SIZE)), params, constants, work)

    def _stored_as(self, view: Tensor) -> DType:
        return view.dtype

    def _access(self, view: Tensor, width: int) -> str:
        if view.storage is POSITIONS:
            return "ACCESS_POSITION"
        if view.strides[-1] == 0:
            return "ACCESS_REPEATED"
        aligned = view.strides[-1] == 1 and all(step % 4 == 0 for step in (view.offset, *view.strides[:-1]))
        vectors = width == 4 and self.domain is Domain.FLOAT and view.dtype.is_float
        return "ACCESS_VECTOR" if aligned and vectors else "ACCESS_STRIDED"

    def _encode(self, enums: dict[str, int]) -> tuple[dict[str, int | bool], list[Any]]:
        """The program as specialization constants, and its immediates."""
        operands, _, operations = self.program
        registers: dict[Tensor | Apply, int] = {operand: index for index, operand in enumerate(operands)}
        registers |= {part: MAX_OPERANDS + MAX_IMMEDIATES + index for index, part in enumerate(operations)}
        immediates: list[Any] = []

        def register(part: Expression) -> int:
            if isinstance(part, Tensor | Apply):
                return registers[part]
            whole = self.domain in (Domain.INT, Domain.UNSIGNED)
            immediates.append(_wrapped(part) if whole else part * 1.0)
            return MAX_OPERANDS + len(immediates) - 1

        constants: dict[str, int | bool] = {"INSTRUCTION_COUNT": len(operations)}
        for index, part in enumerate(operations):
            sources = [register(argument) for argument in part.arguments]
            sources += sources[:1] * (3 - len(sources))
            code = bytes([enums[f"OP_{part.operation.upper()}"], *sources])
            constants[f"INSTRUCTION{index}"] = int.from_bytes(code, "little")
        constants["RESULT_REGISTER"] = register(self.expression)
        return constants, immediates


def _in_blocks(sizes: list[int], strides: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """Where a view runs along another axis than the last, neighbouring invocations step along both."""
    crossing = [steps.index(1) for steps in strides if abs(steps[-1]) > _BLOCK and 1 in steps]
    if not crossing or sizes[axis := crossing[0]] % _BLOCK or len(sizes) > MAX_RANK - 2:
        return sizes, strides
    width = 4 if sizes[-1] % 4 == 0 else 1
    shares = [_BLOCK if at == axis else 1 for at in range(len(sizes) - 1)] + [width]
    inner = [axis] if width == 1 else [axis, len(sizes) - 1]
    blocked = [size // share for size, share in zip(sizes, shares, strict=True)] + [
        shares[at] for at in inner
    ]
    return blocked, [[*map(mul, steps, shares), *[steps[at] for at in inner]] for steps in strides]


def _wrapped(number: Number) -> int:
    """As a signed 64-bit integer."""
    whole = number if isinstance(number, int) else int(number)
    return (whole + (1 << 63)) % (1 << 64) - (1 << 63)


@dataclass(eq=False, kw_only=True)
class Reinterpretation(Elementwise):
    """Copies bits into another type of the same width. Fusion leaves it alone."""

    def evaluate(self, view: HostView) -> None:
        view(self.out)[...] = view(self.reads[0]).view(self.out.dtype.numpy)

    def _stored_as(self, view: Tensor) -> DType:
        return DType[f"uint{view.dtype.bits}"]
