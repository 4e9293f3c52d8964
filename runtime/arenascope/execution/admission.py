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
from arenascope.execution.hints import Hint, find_hint
from arenascope.inputs.feeds import Values
from arenascope.inputs.signature import sizes_text
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Storage
from arenascope.ir.weight import Weight
from arenascope.plan import Plan, arena_capacity
from arenascope.sizing.budget import Budget
from arenascope.sizing.sizer import Sizer
from arenascope.units import MIB, format_bytes
from arenascope.vk.memory import Ledger, Purpose
from arenascope.vk.physical import PhysicalDevice

_TENSORS_NAMED = 3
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
    def __init__(self, sizer: Sizer, physical: PhysicalDevice, ledger: Ledger) -> None:
        self.last_run: Plan | None = None
        self._sizer = sizer
        self._physical = physical
        self._ledger = ledger
        self._block_bytes = physical.adapter.max_allocation_bytes

    def admit_weights(self, weights: Sequence[Weight], memory_limit: int | None) -> None:
        needed = sum(weight.nbytes for weight in weights)
        if limit := self._exceeded(needed, memory_limit):
            raise _weights_refusal(weights, needed, limit)
        if weights and max(weight.nbytes for weight in weights) > self._block_bytes:
            raise OutOfMemoryError(
                f"Out of memory: one weight is larger than {self._allocation_limit()}. "
                f"{_largest(weights, 'weight')} Use a quantised export, or another adapter.",
                shortage="tensor",
                needed_bytes=max(weight.nbytes for weight in weights),
                limit_bytes=self._block_bytes,
            )

    def admit(self, segments: Sequence[Segment], claim: MemoryClaim) -> None:
        """The arena that `segments` need."""
        constant = self._ledger.accounts[Purpose.WEIGHTS].nbytes
        required = max(segment.required_bytes for segment in segments)
        arena = arena_capacity(required)
        needed = constant + arena
        limit = self._exceeded(needed, claim.memory_limit)
        if limit is None and required <= self._block_bytes:
            return
        if limit and constant > limit.nbytes:
            raise _weights_refusal(self._sizer.weights(), constant, limit)
        storages = list(dict.fromkeys(storage for segment in segments for storage in segment.offsets))
        largest = max((storage.nbytes for storage in storages), default=0)
        shortage: Shortage
        if limit:
            shortage, figures = "arena", (needed, limit.nbytes)
            parts = f"{format_bytes(constant)} weights, {format_bytes(arena)} arena"
            what = f"needs {format_bytes(needed)} ({parts}) and {limit.clause}"
        elif largest > self._block_bytes:
            shortage, figures = "tensor", (largest, self._block_bytes)
            what = f"needs one tensor larger than {self._allocation_limit()}"
        else:
            return
        hint = self._hint(claim)
        advice = hint.sentence if hint else _general_advice(shortage, claim)
        raise OutOfMemoryError(
            f"Out of memory: {claim.subject} {what}. {_largest(storages, 'tensor')} {advice}",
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
        if figures := self._physical.usage_and_budget():
            usage, budget = figures
            room = max(held, budget - max(0, usage - held))
            return Limit(room, f"the driver's budget for {adapter.name} leaves {format_bytes(room)}")
        return Limit(adapter.memory_bytes, f"{adapter.name} has {format_bytes(adapter.memory_bytes)}")

    def _allocation_limit(self) -> str:
        return (
            f"the {format_bytes(self._block_bytes)} that {self._physical.adapter.name} can allocate at once"
        )

    def _hint(self, claim: MemoryClaim) -> Hint | None:
        room = self._device_limit().nbytes
        if claim.memory_limit is not None:
            room = min(room, claim.memory_limit)
        budget = Budget(room, replace(self._physical.adapter, memory_bytes=room))
        return find_hint(self._sizer, claim.dimensions, claim.values, budget, self.last_run)


def available_host_bytes() -> int:
    return psutil.virtual_memory().available


def _weights_refusal(weights: Sequence[Weight], needed: int, limit: Limit) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"Out of memory: the weights alone need {format_bytes(needed)} and {limit.clause}, so no shape fits. "
        f"{_largest(weights, 'weight')} Allow more memory, or use a quantised export.",
        shortage="weights",
        needed_bytes=needed,
        limit_bytes=limit.nbytes,
    )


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
