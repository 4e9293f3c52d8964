"""The gather primitive: elements of any type, picked out of a table by indices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from arenascope.ir.dtype import Array
from arenascope.ir.step import Capabilities, Dispatch, HostView
from arenascope.ir.symbolic import replayed
from arenascope.ir.tensor import Tensor
from arenascope.kernels import on_host
from arenascope.kernels.builder import HOST_ELEMENTS, Builder
from arenascope.kernels.indexing import (
    Indexing,
    Lookup,
    check_indices,
    check_range,
    elements_lookup,
    slices_lookup,
)


@dataclass(eq=False, kw_only=True)
class Gather(Indexing):
    primitive = "gather"

    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.lookup.table, self.lookup.indices)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    @property
    def table(self) -> Tensor:
        return self.lookup.table

    def evaluate(self, view: HostView) -> None:
        view(self.out)[...] = view(self.lookup.table)[self.lookup.host_key(view)]

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        yield self.launch("gather", self.out, in_runs=True)


def look_up(b: Builder, lookup: Lookup) -> Tensor:
    if not lookup.depth:
        return lookup.table
    lookup.check(b)
    out = b.empty(lookup.shape, lookup.table.dtype)
    b.emit(Gather(lookup=lookup, out=out))
    return out


def gather(b: Builder, data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """numpy's `take`. Known indices at even steps, such as one index or positions, give a view."""
    axis %= data.rank
    size = data.shape[axis]
    if indices.known and not indices.shape and indices.dtype.is_integer:
        index = b.item(indices)
        check_range(index, index, size)
        return data.select(axis, index % size)
    distinct = indices.unbroadcast()
    picked = None
    if distinct.known and 0 < distinct.size <= HOST_ELEMENTS:
        check_indices(b, distinct, size)
        picked = _as_view(data, distinct, axis)
    picked = picked or look_up(b, slices_lookup(data, distinct, axis))
    return picked.expand((*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]))


def _as_view(data: Tensor, indices: Tensor, axis: int) -> Tensor | None:
    first, step = replayed(_progression, on_host.contents(indices), data.shape[axis])
    if step < 1:
        return None
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    return data.narrow(axis, first, indices.size, step).view(shape)


def _progression(indices: Array, size: int) -> tuple[int, int]:
    """The first place, and the step from each to the next, or 0 if they differ."""
    places = indices.reshape(-1).astype(np.int64) % size
    step = int(places[1] - places[0]) if places.size > 1 else 1
    return int(places[0]), 0 if places.size > 2 and (np.diff(places) != step).any() else step


def gather_elements(b: Builder, data: Tensor, indices: Tensor, axis: int) -> Tensor:
    """numpy's `take_along_axis`, without broadcasting."""
    return look_up(b, elements_lookup(data, indices, axis % data.rank))
