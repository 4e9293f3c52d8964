"""The pool primitive: the maximum, sum or mean under a sliding window."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from math import prod

from arenascope.errors import ModelError
from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor, dense_strides
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import MAX_LOOP, choice, for_each
from arenascope.kernels.reduce import reduce
from arenascope.kernels.window import Window

_RANK = 3  # spatial axes in the shader
_LARGE_WINDOW = 1024  # taps from which one pass for each axis is worth its intermediate tensor
_EXACT_IN_FLOAT32 = (*REALS, DType.int8, DType.uint8, DType.int16, DType.uint16)


@dataclass(eq=False, kw_only=True)
class Pool(Step):
    """`x` is `[batch, channels, *window.inputs]`. `positions` numbers each maximum among all its elements."""

    primitive = "pool"

    x: Tensor
    out: Tensor
    operation: str
    window: Window
    positions: Tensor | None = None
    column_major: bool = False

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.positions is None else (self.out, self.positions)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        window = self.window.with_rank(_RANK)
        order = -1 if self.column_major else 1
        params = asdict(window) | {
            "source": self.x,
            "result": self.out,
            "positions": self.positions,
            "channels": self.x.shape[1],
            "plane_strides": self.x.strides[:2],
            "source_strides": (0,) * (_RANK - self.window.rank) + self.x.strides[2:],
            "position_strides": dense_strides(window.inputs[::order])[::order],
            "lowest": self.x.dtype.limits[0],
        }
        constants = {
            "POOL": choice("pool", "POOL", self.operation),
            "TYPE": self.x.dtype.code,
            "WITH_POSITIONS": self.positions is not None,
            "DILATED": max(window.dilations) > 1,
        }
        yield for_each("pool", self.out.size, params, constants, prod(window.kernel))


def pool(b: Builder, operation: str, x: Tensor, window: Window) -> Tensor:
    """The "max", "sum", "mean" or "padded_mean" (which counts padding) of each window."""
    if window.kernel == window.inputs and not any(window.before + window.after) and prod(window.outputs) == 1:
        return reduce(b, operation.removeprefix("padded_"), x, range(2, x.rank))
    if window.rank > _RANK or (window.rank > 1 and prod(window.kernel) >= _LARGE_WINDOW):
        for axis in range(window.rank):
            x = _pool_along(b, operation, x, window, axis)
        return x
    out = _result(b, x, window)
    b.emit(Pool(x=x, out=out, operation=operation, window=window))
    return out


def _pool_along(b: Builder, operation: str, x: Tensor, window: Window, axis: int) -> Tensor:
    """Every operation here is separable."""
    line = Window(**{name: sizes[axis : axis + 1] for name, sizes in asdict(window).items()})
    outer, inner = x.shape[: axis + 2], x.shape[axis + 3 :]
    lines = b.reshape(x, (prod(outer), line.inputs[0], prod(inner))).permute((0, 2, 1))
    return b.reshape(pool(b, operation, lines, line).permute((0, 2, 1)), outer + line.outputs + inner)


def max_pool_with_positions(
    b: Builder, x: Tensor, window: Window, column_major: bool
) -> tuple[Tensor, Tensor]:
    if window.rank > _RANK:
        raise ModelError(f"indices are supported for up to {_RANK} spatial axes")
    out = _result(b, x, window)
    positions = b.empty(out.shape, DType.int64)
    b.emit(Pool(x=x, out=out, operation="max", window=window, positions=positions, column_major=column_major))
    return out, positions


def _result(b: Builder, x: Tensor, window: Window) -> Tensor:
    if x.dtype not in _EXACT_IN_FLOAT32:
        raise ModelError(f"pooling is not supported for {x.dtype} tensors")
    # Each of the shader's nested loops takes one more turn than it has taps.
    if prod([taps + 1 for taps in window.kernel]) * (1 if window.rank == 1 else 2) > MAX_LOOP:
        raise ModelError(f"its window {list(window.kernel)} is too large")
    return b.empty(x.shape[:2] + window.outputs, x.dtype)
