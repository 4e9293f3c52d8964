"""The scatter primitive: updates that are put into, or combined with, indexed places of a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import Array, DType
from arenascope.ir.step import Capabilities, Dispatch, HostView
from arenascope.ir.symbolic import replayed
from arenascope.ir.tensor import Tensor
from arenascope.kernels import on_host
from arenascope.kernels.builder import HOST_ELEMENTS, Builder
from arenascope.kernels.checks import require_type
from arenascope.kernels.combine import UFUNCS, accumulator, combine_constants
from arenascope.kernels.indexing import Indexing, Lookup, elements_lookup, tuples_lookup
from arenascope.kernels.launch import choice

REDUCTIONS = {"none": None, "add": "sum", "mul": "prod", "max": "max", "min": "min"}


@dataclass(eq=False, kw_only=True)
class Scatter(Indexing):
    """Changes `out`, a whole tensor of which the lookup's table is a view.

    Without an `operation` the last update for a place wins, as in a sequential runtime. That takes `claims`,
    a word for each run of elements that an index stands for, unless no two indices are equal.
    """

    primitive = "scatter"

    out: Tensor
    updates: Tensor
    operation: str | None
    claims: Tensor | None = None

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.out, self.lookup.indices, self.updates)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.claims is None else (self.out, self.claims)

    def evaluate(self, view: HostView) -> None:
        table, key = view(self.lookup.table), self.lookup.host_key(view)
        if self.operation is None:
            table[key] = view(self.updates)
        else:
            UFUNCS[self.operation].at(table, key, view(self.updates))

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        dtype = self.out.dtype
        typed = (
            {} if self.operation is None else combine_constants(self.operation, dtype) | {"TYPE": dtype.code}
        )
        for name in self._passes():
            yield self.launch(
                "scatter",
                self.updates,
                in_runs=self.operation is None,
                granule=self.out.size // self.claims.size if self.claims else 1,
                params={"claims": self.claims},
                constants=typed | {"PASS": choice("scatter", "PASS", name)},
            )

    def _passes(self) -> tuple[str, ...]:
        if self.operation is None:
            return ("clear_claims", "claim", "write_claimed") if self.claims else ("write",)
        if self.out.dtype.bits < 64:
            return ("combine",)
        # The high words settle an extreme first. Where one changes, its low word starts afresh.
        return ("add_wide",) if self.operation == "sum" else ("reset_low", "extreme_high", "extreme_low")


def scatter_elements(
    b: Builder,
    data: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int,
    reduction: str = "none",
    *,
    distinct: bool = False,
) -> Tensor:
    """The inverse of `gather_elements`. `distinct` promises that no place is named twice."""
    axis %= data.rank
    distinct = distinct or _differ(indices.move_axis(axis, -1).unsqueeze(0), data.shape[axis : axis + 1])
    places = 0 if distinct else data.size
    return _scatter(b, data, lambda out: elements_lookup(out, indices, axis), updates, reduction, places)


def scatter_tuples(
    b: Builder, data: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none"
) -> Tensor:
    """The last axis of `indices` holds positions on the first axes of `data`."""
    sizes = data.shape[: tuples_lookup(data, indices).depth]
    listed = indices.view((prod(indices.shape[:-1]), len(sizes)))
    distinct = listed is not None and _differ(listed.permute((1, 0)), sizes)
    places = 0 if distinct else prod(sizes)
    return _scatter(b, data, lambda out: tuples_lookup(out, indices), updates, reduction, places)


def _differ(indices: Tensor, sizes: tuple[int, ...]) -> bool:
    """Whether the tuples along the first axis are known not to repeat along the last."""
    if indices.shape[-1] <= 1:
        return True
    if not indices.known or not 0 < indices.size <= HOST_ELEMENTS or not 0 < prod(sizes) < 1 << 63:
        return False
    return bool(replayed(_are_distinct, on_host.contents(indices), sizes))


def _are_distinct(indices: Array, sizes: tuple[int, ...]) -> bool:
    places = np.sort(np.ravel_multi_index(tuple(indices), sizes, mode="wrap"), -1)
    return bool(np.diff(places).all())


def _scatter(
    b: Builder, data: Tensor, locate: Callable[[Tensor], Lookup], updates: Tensor, reduction: str, places: int
) -> Tensor:
    lookup, dtype = locate(data), data.dtype
    if updates.shape != lookup.shape:
        pairs = zip(updates.shape, lookup.shape, strict=False)
        found, expected = next((pair for pair in pairs if pair[0] != pair[1]), (None, None))
        message = f"its updates are {list(updates.shape)} and its indices call for {list(lookup.shape)}"
        raise ShapeError(message, found=found, expected=expected)
    require_type(dtype, updates)
    lookup.check(b)
    if not updates.size:
        return data
    if reduction == "mean":
        return _mean(b, data, locate, updates)
    operation = REDUCTIONS[reduction]
    if operation and (dtype is DType.float64 or (dtype.bits == 64 and operation == "prod")):
        raise ModelError(f"the reduction {reduction!r} is not supported for {dtype} tensors")
    out = b.copy(data)
    claims = b.scratch((places,), DType.uint32) if places and not operation else None
    b.emit(Scatter(lookup=locate(out), out=out, updates=updates, operation=operation, claims=claims))
    return out


def _mean(b: Builder, data: Tensor, locate: Callable[[Tensor], Lookup], updates: Tensor) -> Tensor:
    """Of each element and its updates. Integers round down."""

    def add(start: Tensor, added: Tensor) -> Tensor:
        return _scatter(b, start, locate, added, "add", 0)

    wide = accumulator(data.dtype)
    counts = b.cast(add(b.full(data.shape, 1, DType.int32), b.full(updates.shape, 1, DType.int32)), wide)
    parts = [b.cast(data, wide), b.cast(updates, wide)]
    if data.dtype.is_float:
        return b.cast(b.map("div", add(*parts), counts), data.dtype)
    # Sums of the two halves of each number cannot overflow. They are divided as in long division.
    high = add(*[b.map("shift_right", part, 32) for part in parts])
    low = add(*[b.map("bit_and", part, 0xFFFFFFFF) for part in parts])
    rest = b.map("mod", high, counts)
    upper = b.map("shift_left", b.map("div", b.map("sub", high, rest), counts), 32)
    lower = b.map("div", b.map("add", b.map("shift_left", rest, 32), low), counts)
    return b.cast(b.map("add", upper, lower), data.dtype)
