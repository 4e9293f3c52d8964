"""The scan primitive: running totals along an axis, and the positions of a mask's true elements."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, HostView, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.combine import UFUNCS, accumulator, combine_constants, identity, shader_for
from arenascope.kernels.launch import bits_of, choice, for_each, walk
from arenascope.kernels.reduce import reduce
from arenascope.units import ceil_div

_ONE_PASS = 256  # the longest row that a single invocation takes
_CHUNK = 64


@dataclass(eq=False, kw_only=True)
class Scan(Step):
    """Runs along the last axis of `x`. `write` is "inclusive", "exclusive" or "positions".

    A long row is cut into chunks, whose totals are scanned first, into `carries`. Those are `[rows, chunks]`,
    and may be long rows in turn.
    """

    primitive = "scan"
    evaluable = True

    x: Tensor
    out: Tensor
    operation: str
    write: str
    reverse: bool = False
    carries: tuple[Tensor, ...] = ()

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out, *self.carries)

    def evaluate(self, view: HostView) -> None:
        if self.write == "positions":
            view(self.out)[...] = np.flatnonzero(view(self.x))
            return
        wide = accumulator(self.x.dtype)
        rows, out = [view(tensor)[..., :: -1 if self.reverse else 1] for tensor in (self.x, self.out)]
        totals = UFUNCS[self.operation].accumulate(rows.astype(wide.numpy), -1)
        if self.write == "exclusive":
            totals = np.roll(totals, 1, -1)
            totals[..., 0] = identity(self.operation, wide)
        out[...] = totals

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        shader = shader_for(self, self.x.dtype)
        x, out = self.x, self.out
        if self.reverse:
            x, out = [view.narrow(-1, view.shape[-1] - 1, view.shape[-1], -1) for view in (x, out)]
        levels = (x, *self.carries)
        for source, totals in zip(levels, self.carries, strict=False):
            yield self._stage(shader, source, totals, "total", None)
        above = None
        for totals in reversed(self.carries):
            yield self._stage(shader, totals, totals, "exclusive", above)
            above = totals
        yield self._stage(shader, x, out, self.write, above)

    def _stage(self, shader: str, x: Tensor, out: Tensor, write: str, carries: Tensor | None) -> Dispatch:
        wide, count = accumulator(self.x.dtype), x.shape[-1]
        rows, chunk = x.size // count, _CHUNK if count > _ONE_PASS else count
        axes = walk(x.shape[:-1], *[view.strides[:-1] for view in ((x,) if write == "total" else (x, out))])
        params = {
            "source": x.storage,
            "result": out.storage,
            "carries": carries,
            "identity": bits_of(identity(self.operation, wide), wide),
            "starts": [x.offset, out.offset],
            "strides": [x.strides[-1], out.strides[-1]],
            "rows": rows,
            "count": count,
            "chunk": chunk,
            "capacity": out.size,
            "axes": axes,
        }
        constants = combine_constants(self.operation, wide) | {
            "SOURCE_TYPE": x.dtype.code,
            "RESULT_TYPE": out.dtype.code,
            "RANK": len(axes),
            "WRITE": choice(shader, "WRITE", write),
        }
        return for_each(shader, rows * ceil_div(count, chunk), params, constants, chunk)


def _carries(b: Builder, x: Tensor) -> tuple[Tensor, ...]:
    count = x.shape[-1]
    if count <= _ONE_PASS:
        return ()
    totals = b.scratch((ceil_div(count, _CHUNK), x.size // count), accumulator(x.dtype)).permute((1, 0))
    return (totals, *_carries(b, totals))


def scan(
    b: Builder,
    operation: str,
    x: Tensor,
    axis: int,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """The running "sum", "prod" or "log_sum_exp". The result's `dtype` is that of `x` unless given."""
    out = b.empty(x.shape, dtype or x.dtype)
    rows = x.move_axis(axis, -1)
    step = Scan(
        x=rows,
        out=out.move_axis(axis, -1),
        operation=operation,
        write="exclusive" if exclusive else "inclusive",
        reverse=reverse,
        carries=_carries(b, rows),
    )
    b.emit(step)
    return out


def true_positions(b: Builder, mask: Tensor) -> Tensor:
    """Where the flattened bool `mask` is true. Unless it is known, that costs a read-back of the count."""
    if mask.known and mask.unbroadcast().size == 1:
        return b.arange(mask.size if b.item(mask.unbroadcast()) else 0)
    flat = b.reshape(mask, (mask.size,))
    (count,) = b.sizing_values(reduce(b, "sum", flat, [0], dtype=DType.int64))
    out = b.empty((flat.size if count is None else count.item(),), DType.int64)
    if out.size:
        b.emit(Scan(x=flat, out=out, operation="sum", write="positions", carries=_carries(b, flat)))
    return out
