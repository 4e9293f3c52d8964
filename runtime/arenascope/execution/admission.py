"""Refuses what cannot fit before anything is allocated, and says what would.

An allocation that succeeds proves nothing: a GPU's driver may spill to system memory, and a software one
grants whatever it is asked for.
"""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import psutil

from arenascope.errors import OutOfMemoryError, Shortage
from arenascope.execution.hints import Hint, find_hint, made_to_fit, peak_node
from arenascope.inputs.feeds import Values
from arenascope.inputs.signature import sizes_text
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Storage
from arenascope.ir.weight import Weight
from arenascope.plan import Plan, arena_capacity
from arenascope.planning.kept import Cache
from arenascope.sizing.budget import Budget
from arenascope.sizing.sizer import Sizer
from arenascope.units import MIB, format_bytes
from arenascope.vk.memory import Ledger, Purpose
from arenascope.vk.physical import PhysicalDevice

_TENSORS_NAMED = 3
_ROOM_TAKEN = 0.9  # of what the device has free, as that figure wavers from run to run
_UNCHECKED_HOST_BYTES = 64 * MIB  # asking the system takes longer than a small run


class Limit(NamedTuple):
    """A bound on weights plus arena, and the clause that states it."""

    nbytes: int
    clause: str


class MemoryClaim(NamedTuple):
    """The run that is asked for. `values` are those that planning read."""

    dimensions: Mapping[str, int]
    values: Values
    memory_limit: int | None

    @property
    def subject(self) -> str:
        return sizes_text(self.dimensions) or "a run"


class Admission:
    def __init__(
        self, sizer: Sizer, physical: PhysicalDevice, ledger: Ledger, *, make_fit: bool = False
    ) -> None:
        self._make_fit = make_fit
        self._weight_bytes = sum(weight.nbytes for weight in sizer.weights())
        self._steady_room = 0
        self.last_run: Plan | None = None
        self._sizer = sizer
        self._physical = physical
        self._ledger = ledger
        self._block_bytes = physical.adapter.max_allocation_bytes

    def budget(self, memory_limit: int | None) -> int | None:
        """What a run is made to fit, or None without `make_fit`. It seldom changes, as plans go with it."""
        if not self._make_fit:
            return None
        room = self._device_limit().nbytes
        if memory_limit is not None and memory_limit <= room:
            return memory_limit
        if not room * _ROOM_TAKEN**2 <= self._steady_room <= room:
            self._steady_room = _share_taken(room)
        return self._steady_room if memory_limit is None else min(memory_limit, self._steady_room)

    def admit_weights(self, weights: Sequence[Weight], memory_limit: int | None) -> bool:
        """Whether they must start on the host."""
        limit = self._exceeded(self._weight_bytes, memory_limit)
        if limit and not self._make_fit:
            raise self._weights_refusal(limit, MemoryClaim({}, {}, memory_limit))
        if weights and max(weight.nbytes for weight in weights) > self._block_bytes:
            raise OutOfMemoryError(
                f"Out of memory: one weight is larger than {self._allocation_limit()}. "
                f"{_largest(weights, 'weight')} Use a quantised export, or another adapter.",
                shortage="tensor",
                needed_bytes=max(weight.nbytes for weight in weights),
                limit_bytes=self._block_bytes,
            )
        if limit:
            self.admit_host(self._weight_bytes, 0, "its weights", MemoryClaim({}, {}, memory_limit))
        return limit is not None

    def host_growth(self, segment: Segment, *, moves: bool) -> int:
        """The host memory that `segment` takes anew. If it `moves` weights, all pass through there."""
        accounts = self._ledger.accounts
        passing = accounts[Purpose.WEIGHTS].nbytes if moves else 0
        return passing + max(0, segment.waiting_bytes - accounts[Purpose.WAITING].nbytes)

    def admit(self, segments: Sequence[Segment], claim: MemoryClaim, cache: Cache) -> None:
        """The arena that `segments` need."""
        constant = self._weight_bytes - sum([weight.nbytes for weight in segments[-1].streamed])
        required = max(segment.required_bytes for segment in segments)
        arena = arena_capacity(required) + arena_capacity(cache.required_bytes)
        needed = constant + arena
        limit = self._exceeded(needed, claim.memory_limit)
        spans = required, cache.required_bytes, *[each.waiting_bytes for each in segments]
        if limit is None and max(spans) <= self._block_bytes:
            return
        if limit and constant > limit.nbytes and not self._make_fit:
            raise self._weights_refusal(limit, claim)
        storages = list(dict.fromkeys(storage for segment in segments for storage in segment.offsets))
        storages += [slot.storage() for slot in cache.slots]
        largest = max((storage.nbytes for storage in storages), default=0)
        shortage: Shortage
        if limit:
            shortage, figures = "arena", (needed, limit.nbytes)
            parts = f"{format_bytes(constant)} weights, {format_bytes(arena)} arena"
            parts += f", of which {format_bytes(cache.nbytes)} is cache" if cache.slots else ""
            what = f"needs {format_bytes(needed)} ({parts}) and {limit.clause}"
            storages = [storage for storage in storages if not storage.on_host]
            if self._make_fit:
                node = peak_node(max(segments, key=lambda segment: segment.required_bytes))
                node = "the cache" if cache.nbytes > required else node
                what = (
                    f"needs at least {format_bytes(needed)} even with make_fit, and {limit.clause}. "
                    f"That floor is set by {node}"
                )
        elif largest > self._block_bytes:
            shortage, figures = "tensor", (largest, self._block_bytes)
            what = f"needs one tensor larger than {self._allocation_limit()}"
        else:
            return
        hint = self._hint(claim)
        advice = hint.sentence if hint else _general_advice(shortage, claim)
        remedy = self._remedy(claim)
        raise OutOfMemoryError(
            f"Out of memory: {claim.subject} {what}. {_largest(storages, 'tensor')} {remedy}{advice}",
            make_fit_helps=bool(remedy),
            shortage=shortage,
            needed_bytes=figures[0],
            limit_bytes=figures[1],
            fitting=dict(hint.dimensions) if hint else None,
        )

    def admit_host(self, array_bytes: int, required_bytes: int, what: str, claim: MemoryClaim) -> None:
        """Host arrays that are yet to be made. A software adapter's arena comes out of the same memory."""
        if array_bytes <= _UNCHECKED_HOST_BYTES:
            return
        needed = array_bytes
        if self._physical.capabilities.software:
            needed += max(0, required_bytes - self._ledger.accounts[Purpose.ARENA].nbytes)
            what += " and the software adapter's arena"
        available = available_host_bytes()
        if needed > available:
            raise OutOfMemoryError(
                f"Out of host memory: {claim.subject} needs {format_bytes(needed)} for {what}, and "
                f"{format_bytes(available)} is available. Use smaller shapes, or close other programs.",
                shortage="host",
                needed_bytes=needed,
                limit_bytes=available,
            )

    def _exceeded(self, needed: int, memory_limit: int | None) -> Limit | None:
        if memory_limit is not None and needed > memory_limit:
            return Limit(memory_limit, f"the limit is {format_bytes(memory_limit)}")
        if needed <= self._ledger.device_bytes:
            return None  # what the session holds is not asked of the device again
        limit = self._device_limit()
        return limit if needed > limit.nbytes else None

    def _device_limit(self) -> Limit:
        held = self._ledger.device_bytes  # growth frees the arena first, so it counts as room
        adapter = self._physical.adapter
        if self._physical.capabilities.software:
            room = held + available_host_bytes()  # its reported heap bounds nothing
            return Limit(room, f"this software adapter can get {format_bytes(room)} of the host's memory")
        where = " of the host's memory" if adapter.uses_host_memory else ""
        if figures := self._physical.usage_and_budget():
            usage, budget = figures
            room = max(held, budget - max(0, usage - held))
            return Limit(room, f"the driver's budget for {adapter.name} leaves {format_bytes(room)}{where}")
        return Limit(adapter.memory_bytes, f"{adapter.name} has {format_bytes(adapter.memory_bytes)}{where}")

    def _allocation_limit(self) -> str:
        name = self._physical.adapter.name
        return f"the {format_bytes(self._block_bytes)} that {name} can allocate at once"

    def room(self, claim: MemoryClaim) -> int:
        room = self._device_limit().nbytes
        return room if claim.memory_limit is None else min(room, claim.memory_limit)

    def _weights_refusal(self, limit: Limit, claim: MemoryClaim) -> OutOfMemoryError:
        remedy = self._remedy(claim)
        return OutOfMemoryError(
            f"Out of memory: the weights alone need {format_bytes(self._weight_bytes)} and {limit.clause}, "
            f"so no shape fits. {_largest(self._sizer.weights(), 'weight')} {remedy}"
            "Allow more memory, or use a quantised export.",
            shortage="weights",
            needed_bytes=self._weight_bytes,
            limit_bytes=limit.nbytes,
            make_fit_helps=bool(remedy),
        )

    def _remedy(self, claim: MemoryClaim) -> str:
        """The sentence that offers `make_fit`, if a plan shows that it would do."""
        if self._make_fit:
            return ""
        room = self.room(claim)
        budget = room if room == claim.memory_limit else _share_taken(room)
        plan = made_to_fit(self._sizer.within(budget), claim.dimensions, claim.values)
        if plan is None:
            return ""
        on_host = plan.streamed_bytes + plan.waiting_bytes
        if self._physical.capabilities.software:
            on_host += plan.total_bytes
        if on_host > available_host_bytes():
            return ""
        subject = "it" if claim.dimensions else sizes_text(plan.dimensions) or "it"
        return f"With make_fit (--make-fit) {subject} runs in {format_bytes(plan.total_bytes)}. "

    def _hint(self, claim: MemoryClaim) -> Hint | None:
        room = self.room(claim)
        sizer = self._sizer.within(self.budget(claim.memory_limit))
        budget = Budget(room, replace(self._physical.adapter, memory_bytes=room))
        return find_hint(sizer, claim.dimensions, claim.values, budget, self.last_run)


def available_host_bytes() -> int:
    return psutil.virtual_memory().available


def _share_taken(room: int) -> int:
    return int(room * _ROOM_TAKEN) // MIB * MIB


def _general_advice(shortage: Shortage, claim: MemoryClaim) -> str:
    if shortage == "arena" and claim.memory_limit is not None:
        return "No smaller shape that fits was found: raise the limit."
    return "No smaller shape that fits was found: free some memory, or use another adapter."


def _largest(tensors: Sequence[Storage | Weight], noun: str) -> str:
    """One of each size, since a model's layers repeat theirs."""
    by_size = {tensor.nbytes: tensor for tensor in reversed(tensors)}
    first, *others = (
        f"{by_size[size].name} {list(by_size[size].shape)}, {format_bytes(size)}"
        for size in heapq.nlargest(_TENSORS_NAMED, by_size)
    )
    return f"The largest {noun} is {first}" + "".join(f"; then {other}" for other in others) + "."
