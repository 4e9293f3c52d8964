"""Refuses what cannot fit before anything is allocated, and says what would.

An allocation that succeeds proves nothing: a GPU's driver may spill to system memory, and a software one
grants whatever it is asked for.
"""

import heapq
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import psutil

from arenascope.errors import CancelledError, InputError, OutOfMemoryError, Shortage
from arenascope.execution.cancel import Checkpoint
from arenascope.inputs.feeds import Values
from arenascope.inputs.signature import sizes_text
from arenascope.ir.segment import Segment
from arenascope.ir.tensor import Storage
from arenascope.ir.weight import Weight
from arenascope.model import Model
from arenascope.plan import arena_capacity
from arenascope.units import MIB, format_bytes
from arenascope.vk.memory import Ledger, Purpose
from arenascope.vk.physical import PhysicalDevice

_TENSORS_NAMED = 3
_SEARCH_SECONDS = 10.0
_UNCHECKED_HOST_BYTES = 64 * MIB  # asking the system takes longer than a small run


class Limit(NamedTuple):
    """A bound on weights plus arena, and the clause that states it."""

    nbytes: int
    clause: str


class Request(NamedTuple):
    """The run that is asked for. `values` are those that planning read."""

    dimensions: Mapping[str, int]
    values: Values
    memory_limit: int | None
    check: Checkpoint

    @property
    def subject(self) -> str:
        return sizes_text(self.dimensions) or "a run"


class Admission:
    def __init__(self, model: Model, optimize: bool, physical: PhysicalDevice, ledger: Ledger) -> None:
        self._model = model
        self._optimize = optimize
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

    def admit(self, segments: Sequence[Segment], request: Request) -> None:
        """The arena that `segments` need."""
        constant = self._ledger.accounts[Purpose.WEIGHTS].nbytes
        required = max(segment.required_bytes for segment in segments)
        arena = arena_capacity(required)
        needed = constant + arena
        limit = self._exceeded(needed, request.memory_limit)
        if limit is None and required <= self._block_bytes:
            return
        if limit and constant > limit.nbytes:
            raise _weights_refusal(self._model._planner.prepared(self._optimize).weights, constant, limit)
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
        changes = self._nearest_fit(request)
        advice = f"{sizes_text(changes)} fits." if changes else _general_advice(shortage, request)
        raise OutOfMemoryError(
            f"Out of memory: {request.subject} {what}. {_largest(storages, 'tensor')} {advice}",
            shortage=shortage,
            needed_bytes=figures[0],
            limit_bytes=figures[1],
            fitting={**request.dimensions, **changes} if changes else None,
        )

    def admit_host(self, array_bytes: int, required_bytes: int, what: str, request: Request) -> None:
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
                f"Out of host memory: {request.subject} needs {format_bytes(needed)} for {what}, and "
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
            room = max(0, budget - max(0, usage - held))
            return Limit(room, f"the driver's budget for {adapter.name} leaves {format_bytes(room)}")
        return Limit(adapter.memory_bytes, f"{adapter.name} has {format_bytes(adapter.memory_bytes)}")

    def _allocation_limit(self) -> str:
        return (
            f"the {format_bytes(self._block_bytes)} that {self._physical.adapter.name} can allocate at once"
        )

    def _nearest_fit(self, request: Request) -> dict[str, int]:
        """The dimensions to lower: the first, usually the batch, and the next only if 1 is still too much."""
        budget = self._device_limit().nbytes
        if request.memory_limit is not None:
            budget = min(budget, request.memory_limit)
        adapter = replace(self._physical.adapter, memory_bytes=budget)
        deadline = _Deadline(request.check)
        changes: dict[str, int] = {}
        for name, size in request.dimensions.items():
            if size <= 1:
                continue
            others = {
                other: value for other, value in {**request.dimensions, **changes}.items() if other != name
            }
            try:
                fit = self._model.fit(
                    budget,
                    name,
                    others,
                    optimize=self._optimize,
                    values=request.values,
                    adapter=adapter,
                    cancel=deadline,
                )
            except InputError:
                continue  # a given value fixes this dimension
            except CancelledError:
                break
            if fit.largest is None:
                changes[name] = 1
            elif fit.largest < size and fit.plan and not fit.plan.partial:
                return {**changes, name: fit.largest}
        return {}


class _Deadline(Event):
    """Stops the search for a hint, which must not hold up the refusal."""

    def __init__(self, check: Checkpoint) -> None:
        super().__init__()
        self._check = check
        self._end = time.monotonic() + _SEARCH_SECONDS

    def is_set(self) -> bool:
        self._check()
        return time.monotonic() > self._end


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


def _general_advice(shortage: Shortage, request: Request) -> str:
    if shortage == "arena" and request.memory_limit is not None:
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
