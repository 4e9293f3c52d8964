"""The sort primitive: the stable order of each row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, HostView, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather_elements
from arenascope.kernels.launch import MAX_LOOP, for_each, walk
from arenascope.kernels.reduce import arg_reduce


@dataclass(eq=False, kw_only=True)
class Sort(Step):
    """`keys` is `[*rows, count, columns]`, compared column by column. `order` is int32 `[*rows, count]`."""

    primitive = "sort"
    evaluable = True

    keys: Tensor
    order: Tensor
    descending: bool

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.keys,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.order,)

    def evaluate(self, view: HostView) -> None:
        columns = np.moveaxis(view(self.keys), -1, 0)[::-1]
        if self.descending:  # reversed twice, so that equal keys keep their order
            view(self.order)[...] = self.order.shape[-1] - 1 - np.lexsort(columns[..., ::-1])[..., ::-1]
        else:
            view(self.order)[...] = np.lexsort(columns)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        *_, count, columns = self.keys.shape
        levels = (count - 1).bit_length()
        pairs = 1 << levels - 1
        axes = walk(self.keys.shape[:-2], self.keys.strides[:-2])
        params = {
            "keys": self.keys,
            "order": self.order,
            "count": count,
            "pairs": pairs,
            "stride": self.keys.strides[-2],
            "columns": columns,
            "column_stride": self.keys.strides[-1],
            "descending": self.descending,
            "axes": axes,
        }
        constants = {"TYPE": self.keys.dtype.code, "RANK": len(axes)}
        for level in range(levels):
            for merge in range(level, -1, -1):
                this_round = {"reach": 1 << merge, "mirrored": merge == level, "fresh": level == 0}
                yield for_each("sort", self.order.size // count * pairs, params | this_round, constants, 6)


def sorted_order(b: Builder, keys: Tensor, *, descending: bool = False) -> Tensor:
    """See `Sort`. NaN counts as the highest value."""
    *_, count, columns = keys.shape
    if keys.dtype.bits < 8:
        raise ModelError(f"sorting is not supported for {keys.dtype} tensors")
    if columns > MAX_LOOP:
        raise ModelError(
            f"it compares slices of {columns:,} elements, and at most {MAX_LOOP:,} are supported"
        )
    if count < 2 or not columns:
        return b.cast(b.arange(count), DType.int32).expand(keys.shape[:-1])
    order = b.empty(keys.shape[:-1], DType.int32)
    b.emit(Sort(keys=keys, order=order, descending=descending))
    return order


def top_k(b: Builder, x: Tensor, k: int, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` best values along `axis` in order, and their int64 positions."""
    axis %= x.rank
    if not 0 <= k <= x.shape[axis]:
        raise ShapeError(f"it takes the top {k} of {x.shape[axis]} elements", found=x.shape[axis], expected=k)
    if k == 1 and largest:
        positions = arg_reduce(b, "max", x, axis)
    else:
        order = sorted_order(b, x.move_axis(axis, -1).unsqueeze(-1), descending=largest)
        positions = b.cast(order.narrow(-1, 0, k).move_axis(-1, axis), DType.int64)
    return gather_elements(b, x, positions, axis), positions
