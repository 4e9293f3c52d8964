"""What gather and scatter share: which place of a table each element belongs to (see indexing.glsl)."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import gcd
from typing import Any

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import Array
from arenascope.ir.step import Dispatch, HostView, Step
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import for_each, walk
from arenascope.kernels.window import Window

_WIDEST_BITS = 128


@dataclass(frozen=True)
class Lookup:
    """The element at position `p` of `shape` belongs to `table[*indices[:, *p], *p]`.

    Both are views, broadcast along the axes of `shape` that they do not depend on. A negative index counts
    from the end.
    """

    table: Tensor
    indices: Tensor

    @property
    def depth(self) -> int:
        return self.indices.shape[0]

    @property
    def shape(self) -> Shape:
        return self.indices.shape[1:]

    def check(self, b: Builder) -> None:
        if self.indices.size:
            for level in range(self.depth):
                check_indices(b, self.indices.select(0, level), self.table.shape[level])

    def host_key(self, view: HostView) -> tuple[Array, ...]:
        """The lookup as a numpy index into the table."""
        return (*view(self.indices), *np.indices(self.shape, sparse=True))


@dataclass(eq=False, kw_only=True)
class Indexing(Step):
    """A step that moves elements between a table and a tensor of the lookup's shape."""

    evaluable = True

    lookup: Lookup

    def describe_fault(self, value: int) -> str:
        return _outside(value, self.lookup.table.shape[: self.lookup.depth])

    def launch(
        self,
        shader: str,
        elements: Tensor,
        *,
        in_runs: bool,
        granule: int = 1,
        params: Mapping[str, Any] = {},
        constants: Mapping[str, int] = {},
    ) -> Dispatch:
        """With `in_runs`, an invocation moves up to 16 bytes where rows are contiguous and aligned."""
        table, indices, depth = self.lookup.table, self.lookup.indices, self.lookup.depth
        axes = walk(elements.shape, table.strides[depth:], indices.strides[1:], elements.strides)
        run = 1
        if in_runs and axes[-1]["strides"] == [1, 0, 1]:
            outer = [stride for axis in axes[:-1] for stride in axis["strides"][::2]]
            starts = (table.offset, elements.offset, *table.strides[:depth])
            run = gcd(_WIDEST_BITS // table.dtype.bits, axes[-1]["size"], *starts, *outer)
            axes[-1]["size"] //= run
            for axis in axes[:-1]:
                axis["strides"][::2] = [stride // run for stride in axis["strides"][::2]]
        located = {
            "table": table.storage,
            "indices": indices.storage,
            "elements": elements.storage,
            "starts": [table.offset // run, indices.offset, elements.offset // run],
            "index_stride": indices.strides[0],
            "granule": max(granule // run, 1),
            "axes": axes,
            "indexed": [[table.shape[level], table.strides[level] // run] for level in range(depth)],
        }
        variant = {
            "RANK": len(axes),
            "DEPTH": depth,
            "INDEX_TYPE": indices.dtype.code,
            "BITS": table.dtype.bits * run,
        }
        return for_each(shader, elements.size // run, {**located, **params}, {**variant, **constants}, run)


def _outside(index: int, sizes: Shape) -> str:
    return f"the index {index} is outside a table of {' x '.join(map(str, sizes))} entries"


def check_range(low: int, high: int, size: int) -> None:
    if high >= size:
        raise ShapeError(_outside(high, (size,)), found=high + 1, expected=size)
    if low < -size:
        raise ShapeError(_outside(low, (size,)), found=-low, expected=size)


def check_indices(b: Builder, indices: Tensor, size: int) -> None:
    """Refuses what is known to be out of range before a run. The shaders check the rest."""
    if not indices.dtype.is_integer:
        raise ModelError(f"its indices are {indices.dtype}, not integers")
    if indices.size and not size:
        raise ShapeError("it looks up entries in an empty table", found=0, expected=1)
    if bounds := b.bounds(indices):
        check_range(*bounds, size)


def positions_along(b: Builder, shape: Shape, axis: int) -> Tensor:
    """0, 1, ... along `axis`, in a form that broadcasts to `shape`."""
    return _with_axes(b.arange(shape[axis]), 1, (1,) * (len(shape) - 1 - axis))


def tap_positions(b: Builder, window: Window, axis: int) -> Tensor:
    """Where each tap lies along one spatial axis, in a form that broadcasts to `[*kernel, *outputs]`."""
    shape = window.kernel + window.outputs
    taps = b.map("mul", positions_along(b, shape, axis), window.dilations[axis])
    origins = b.map("mul", positions_along(b, shape, window.rank + axis), window.strides[axis])
    return b.map("add", taps, b.map("sub", origins, window.before[axis]))


def _with_axes(x: Tensor, at: int, sizes: Shape) -> Tensor:
    """`x` with broadcast axes put in before axis `at`."""
    shape = (*x.shape[:at], *sizes, *x.shape[at:])
    return Tensor(x.storage, shape, (*x.strides[:at], *[0] * len(sizes), *x.strides[at:]), x.offset)


def slices_lookup(data: Tensor, indices: Tensor, axis: int) -> Lookup:
    """Every index stands for a whole slice across `axis`."""
    spread = _with_axes(_with_axes(indices, indices.rank, data.shape[axis + 1 :]), 0, (1, *data.shape[:axis]))
    return Lookup(_with_axes(data.move_axis(axis, 0), axis + 1, indices.shape), spread)


def elements_lookup(data: Tensor, indices: Tensor, axis: int) -> Lookup:
    """Every index stands for one element, at the index's own position on the other axes."""
    if indices.rank != data.rank:
        raise ShapeError(f"its indices {list(indices.shape)} and data {list(data.shape)} differ in rank")
    for other, (wanted, size) in enumerate(zip(indices.shape, data.shape, strict=True)):
        if other != axis:
            if wanted > size:
                message = f"its indices {list(indices.shape)} reach past its data {list(data.shape)}"
                raise ShapeError(message, found=wanted, expected=size)
            data = data.narrow(other, 0, wanted)
    return Lookup(_with_axes(data.move_axis(axis, 0), axis + 1, (indices.shape[axis],)), indices.unsqueeze(0))


def tuples_lookup(data: Tensor, indices: Tensor, batch_rank: int = 0) -> Lookup:
    """The last axis of `indices` holds positions on the axes of `data` that follow the shared batch axes."""
    if not 0 <= batch_rank < indices.rank or batch_rank + indices.shape[-1] > data.rank:
        raise ShapeError(f"its indices {list(indices.shape)} do not fit its data {list(data.shape)}")
    depth, listed = indices.shape[-1], indices.shape[batch_rank:-1]
    end = batch_rank + depth
    data = data.expand(indices.shape[:batch_rank] + data.shape[batch_rank:])
    table = data.permute([*range(batch_rank, end), *range(batch_rank), *range(end, data.rank)])
    return Lookup(
        _with_axes(table, end, listed), _with_axes(indices.move_axis(-1, 0), indices.rank, data.shape[end:])
    )
