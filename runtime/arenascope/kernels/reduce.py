"""The reduce primitive: sums, products and extremes over any axes, and where an extreme lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import nan, prod

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, HostView, Step, spread
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.bounds import reduced_bounds
from arenascope.kernels.builder import Builder
from arenascope.kernels.combine import UFUNCS, accumulator, combine_constants, identity, shader_for
from arenascope.kernels.launch import GROUP_SIZE, bits_of, choice, walk
from arenascope.units import ceil_div

_BUSY_INVOCATIONS = 65_536  # about what fills a large GPU
_COALESCED = 32  # neighbouring invocations that should read neighbouring elements


@dataclass(eq=False, kw_only=True)
class Reduce(Step):
    """Combines the axes of `x` after the first `kept` into `out`, which is contiguous.

    With `pick` ("first" or "last") `out` is the position of that extreme. A long reduction goes through
    `partials`, each `[outputs, parts]`: that fills the device, and short sums keep rounding errors small.
    """

    primitive = "reduce"
    evaluable = True

    x: Tensor
    out: Tensor
    kept: int
    operation: str
    of: str = "self"
    pick: str = "none"
    divisor: int = 1
    partials: tuple[Tensor, ...] = ()
    partial_positions: tuple[Tensor, ...] = ()

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out, *self.partials, *self.partial_positions)

    def evaluate(self, view: HostView) -> None:
        rows = view(self.x).reshape(self.out.size, -1)
        if self.pick != "none":
            find = np.argmax if self.operation == "max" else np.argmin
            total = find(rows, 1) if self.pick == "first" else rows.shape[1] - 1 - find(rows[:, ::-1], 1)
        else:
            rows = rows.astype(accumulator(self.x.dtype).numpy)
            rows = np.abs(rows) if self.of == "abs" else rows * rows if self.of == "square" else rows
            total = UFUNCS[self.operation].reduce(rows, 1)
        if self.divisor != 1:
            whole = not self.x.dtype.is_float
            total = np.sign(total) * (abs(total) // self.divisor) if whole else total / self.divisor
        view(self.out)[...] = total.reshape(self.out.shape)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        shader = shader_for(self, self.x.dtype)
        wide = accumulator(self.x.dtype)
        picking = self.pick != "none"
        positions = (None, *self.partial_positions, self.out)
        for stage, source in enumerate((self.x, *self.partials)):
            last = stage == len(self.partials)
            result = self.out if last else self.partials[stage]
            kept = 1 if stage else self.kept
            count, parts = prod(source.shape[kept:]), result.size // self.out.size
            lanes, lane_step = _lanes(source, kept)
            params = {
                "source": source,
                "source_positions": positions[stage] if picking else None,
                "result": None if picking and last else result,
                "result_positions": positions[stage + 1] if picking else None,
                "identity": bits_of(identity(self.operation, wide), wide),
                "divisor": bits_of(self.divisor, wide) if last and self.divisor != 1 else 0,
                "outputs": self.out.size,
                "count": count,
                "parts": parts,
                "chunk": ceil_div(count, parts),
                "lanes": lanes,
                "lane_step": lane_step,
                "kept": (kept_axes := walk(source.shape[:kept], source.strides[:kept])),
                "reduced": (reduced_axes := walk(source.shape[kept:], source.strides[kept:])),
            }
            constants = combine_constants(self.operation, wide) | {
                "SOURCE_TYPE": source.dtype.code,
                "RESULT_TYPE": (wide if picking else result.dtype).code,
                "KEPT_RANK": len(kept_axes),
                "REDUCED_RANK": len(reduced_axes),
                "OF": choice(shader, "OF", "self" if stage else self.of),
                "PICK": choice(shader, "PICK", self.pick),
            }
            groups = ceil_div(self.out.size, GROUP_SIZE // lanes) * parts
            yield Dispatch(shader, spread(groups), params, constants, source.size)


def _lanes(x: Tensor, kept: int) -> tuple[int, int]:
    """How many invocations share an output, and how far apart they are in the workgroup."""
    outputs, count = prod(x.shape[:kept]), prod(x.shape[kept:])
    lanes = min(1 << max(count.bit_length() - 4, 0), GROUP_SIZE)  # at least eight elements each
    if _finest_stride(x, range(kept, x.rank)) <= _finest_stride(x, range(kept)):
        return lanes, 1
    lanes = min(lanes, GROUP_SIZE // min(1 << (outputs - 1).bit_length(), _COALESCED))
    return lanes, GROUP_SIZE // lanes


def _finest_stride(x: Tensor, axes: range) -> float:
    return min([x.strides[axis] for axis in axes if x.shape[axis] > 1], default=float("inf"))


def _partials(b: Builder, x: Tensor, kept: int) -> tuple[Tensor, ...]:
    outputs, count = prod(x.shape[:kept]), prod(x.shape[kept:])
    lanes, _ = _lanes(x, kept)
    each = 64 if outputs * lanes < _BUSY_INVOCATIONS else 1024
    if count <= lanes * each:
        return ()
    partial = b.scratch((outputs, ceil_div(count, lanes * each)), accumulator(x.dtype))
    return (partial, *_partials(b, partial, 1))


def _reduced_shape(shape: Shape, axes: Sequence[int], keepdims: bool) -> Shape:
    return tuple(
        [1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes]
    )


def reduce(
    b: Builder,
    operation: str,
    x: Tensor,
    axes: Sequence[int],
    keepdims: bool = True,
    *,
    of: str | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The "sum", "mean", "prod", "max", "min" or "log_sum_exp" of `x`, or of its "abs" or "square".

    The result's `dtype` is that of `x` unless given.
    """
    axes = [axis % x.rank for axis in axes]
    shape, dtype = _reduced_shape(x.shape, axes, keepdims), dtype or x.dtype
    count = prod([x.shape[axis] for axis in axes])
    if operation == "log_sum_exp" and accumulator(x.dtype) is not DType.float32:
        raise ModelError(f"it is not supported for {x.dtype} tensors")
    if not count:
        nothing = (nan if dtype.is_float else 0) if operation == "mean" else identity(operation, dtype)
        return b.full(shape, nothing, dtype)
    if count == 1 and of is None:
        return b.cast(b.reshape(x, shape), dtype)
    if dtype.is_float and accumulator(dtype) is not (wide := accumulator(x.dtype)):
        return b.cast(reduce(b, operation, x, axes, keepdims, of=of, dtype=wide), dtype)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    x = x.permute(kept + sorted(axes, key=lambda axis: -x.strides[axis]))
    out = b.empty(shape, dtype)
    step = Reduce(
        x=x,
        out=out,
        kept=len(kept),
        operation="sum" if operation == "mean" else operation,
        of=of or "self",
        divisor=count if operation == "mean" else 1,
        partials=_partials(b, x, len(kept)),
    )
    b.emit(step)
    if of is None and not out.known:
        b.note_bounds(out, reduced_bounds(operation, b.bounds(x), count))
    return out


def arg_reduce(
    b: Builder, operation: str, x: Tensor, axis: int, keepdims: bool = True, *, last: bool = False
) -> Tensor:
    """Where along `axis` the first or last "max" or "min" lies, as int64."""
    axis %= x.rank
    out = b.empty(_reduced_shape(x.shape, [axis], keepdims), DType.int64)
    if out.size and not x.size:
        raise ShapeError(f"axis {axis} of {list(x.shape)} is empty and has no extreme", found=0, expected=1)
    x = x.move_axis(axis, -1)
    partials = _partials(b, x, x.rank - 1)
    step = Reduce(
        x=x,
        out=out,
        kept=x.rank - 1,
        operation=operation,
        pick="last" if last else "first",
        partials=partials,
        partial_positions=tuple([b.scratch(partial.shape, DType.int64) for partial in partials]),
    )
    b.emit(step)
    return out
