"""The cache: state that stays on the device from one run to the next, apart from all other tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from arenascope.errors import InputError
from arenascope.ir.dtype import DType
from arenascope.ir.step import ALIGNMENT
from arenascope.ir.tensor import Kind, Shape, Storage, Tensor
from arenascope.kernels.builder import Builder
from arenascope.passes import Keep
from arenascope.planning.occupancy import within_block
from arenascope.units import round_up


class Slot(NamedTuple):
    """The room for one state. Along the `axis` that grows, if any, it has the cache's capacity."""

    name: str
    dtype: DType
    shape: Shape
    axis: int | None
    offset: int

    @property
    def nbytes(self) -> int:
        return self.dtype.nbytes(prod(self.shape))

    def storage(self) -> Storage:
        return Storage(self.name, self.dtype, self.shape, Kind.CACHE)

    def filled_to(self, positions: int) -> Shape:
        return tuple([positions if at == self.axis else size for at, size in enumerate(self.shape)])


@dataclass(frozen=True)
class Cache:
    capacity: int = 0
    slots: tuple[Slot, ...] = ()

    @cached_property
    def by_name(self) -> Mapping[str, Slot]:
        return {slot.name: slot for slot in self.slots}

    @cached_property
    def nbytes(self) -> int:
        return sum(slot.nbytes for slot in self.slots)

    @property
    def required_bytes(self) -> int:
        """With the gaps between its slots."""
        return self.slots[-1].offset + self.slots[-1].nbytes if self.slots else 0

    @property
    def bytes_per_position(self) -> int:
        return sum(slot.nbytes for slot in self.slots if slot.axis is not None) // max(self.capacity, 1)

    def with_slot(
        self, name: str, dtype: DType, shape: Shape, axis: int | None, block_bytes: int | None
    ) -> "Cache":
        room = tuple([self.capacity if at == axis else int(size) for at, size in enumerate(shape)])
        slot, start = Slot(name, dtype, room, axis, 0), round_up(self.required_bytes, ALIGNMENT)
        return Cache(
            self.capacity, (*self.slots, slot._replace(offset=within_block(start, slot.nbytes, block_bytes)))
        )

    def require_room(self, name: str, shape: Shape) -> None:
        slot = self.by_name[name]
        positions = 0 if slot.axis is None or slot.axis >= len(shape) else shape[slot.axis]
        if shape != slot.filled_to(positions):
            raise InputError(
                f"the state {name} is kept as {list(slot.shape)}, and would become {list(shape)}. "
                "Begin a new conversation for other sizes."
            )
        if positions > self.capacity:
            raise InputError(
                f"the state {name} grows to {positions:,} positions, and the cache has room for "
                f"{self.capacity:,}. Begin a new conversation, or give a larger capacity."
            )


class Keeper:
    """Puts one run's state into the cache. A state that has no slot yet gets one, shaped like it."""

    def __init__(self, b: Builder, cache: Cache, block_bytes: int | None) -> None:
        self._b, self._block_bytes = b, block_bytes
        self.cache = cache
        self.storages = {slot.name: slot.storage() for slot in cache.slots}
        self.shapes: dict[str, Shape] = {}  # of the states that the run has written

    def held(self, name: str, shape: Shape) -> Tensor:
        return self._b.cached(self.storages[name], shape)

    def store(self, keep: Keep, result: Tensor, is_needed: Callable[[Storage], bool]) -> Tensor | None:
        """The result in its slot, or None while what the slot holds `is_needed`."""
        b, storage = self._b, self.storages.get(keep.state)
        if storage is not None and storage.nbytes and not result.size:
            return result  # a merged decoder gives nothing for the states that it leaves as they are
        storage = storage or self._added(keep, result)
        if result.storage is not storage or not b.is_cached(result):
            if result.storage is storage or is_needed(storage):
                return None
            self.cache.require_room(keep.state, result.shape)
            b.assign(stored := b.cached(storage, result.shape), result)
            result = stored
        self.shapes[keep.state] = result.shape
        return result

    def _added(self, keep: Keep, result: Tensor) -> Storage:
        self.cache = self.cache.with_slot(
            keep.state, result.dtype, result.shape, keep.axis, self._block_bytes
        )
        return self.storages.setdefault(keep.state, self.cache.slots[-1].storage())
