"""What a calibration learns from ONNX Runtime, and who tells it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple, Protocol

from arenascope import Plan

Sizes = Mapping[str, int]
Shape = tuple[int, ...]

NO_NODE = -1
NEVER = -1


class Request(NamedTuple):
    """One call to the allocator. `born` and `died` count the calls of its run."""

    nbytes: int
    reserved: bool  # it bypasses the arena's regions
    stream: int  # 0 for none; the others are numbered as they appear in the session
    born: int
    died: int
    node: int  # the innermost one that was running
    scope: int  # the innermost node that ran for all its life
    returned: bool  # it was still alive when the run came back

    @property
    def is_scratch(self) -> bool:
        return self.node != NO_NODE and self.scope == self.node


class Result(NamedTuple):
    bits: int  # of an element; 0 where that is not known
    shape: Shape

    @property
    def nbytes(self) -> int:
        return -(-prod(self.shape) * self.bits // 8)


class Node(NamedTuple):
    """A node of the graph that ONNX Runtime made of the model."""

    name: str
    operator: str
    inputs: tuple[Shape, ...]
    outputs: tuple[Result, ...]


Slot = tuple[int, str, int]  # a node; "output" or "other"; the position among those


@dataclass(frozen=True)
class TracedRun:
    nodes: tuple[Node, ...]
    requests: tuple[Request, ...]

    @cached_property
    def operators(self) -> tuple[str, ...]:
        return tuple(node.operator for node in self.nodes)

    @cached_property
    def slots(self) -> dict[Slot, Request]:
        """The requests that end with the run, under names that hold from one shape to the next."""
        slots: dict[Slot, Request] = {}
        for request in self.requests:
            if request.died == NEVER:
                continue
            outputs = (
                () if request.node == NO_NODE or request.is_scratch else self.nodes[request.node].outputs
            )
            matching = [
                (request.node, "output", position)
                for position, output in enumerate(outputs)
                if output.nbytes == request.nbytes
            ]
            slot = next((slot for slot in matching if slot not in slots), (request.node, "other", 0))
            while slot in slots:
                slot = (request.node, "other", slot[2] + 1)
            slots[slot] = request
        return slots


@dataclass(frozen=True)
class Trace:
    """Every allocation of a new session on its provider's device."""

    loading: tuple[Request, ...]
    runs: tuple[TracedRun, ...]


class Counters(NamedTuple):
    """The arena after a run."""

    held_bytes: int
    most_in_use_bytes: int  # since the session began


@dataclass(frozen=True)
class Measurement:
    """A new session on ONNX Runtime's own arena."""

    runs: tuple[Counters, ...]
    constant_bytes: int
    fixed_bytes: int


class Probe(Protocol):
    """Runs small shapes in order, each time in a new session."""

    def trace(self, runs: Sequence[Plan], *, pattern: bool) -> Trace:
        """With `pattern`, the memory pattern is left as the user's settings have it; without, it is off."""

    def measure(self, runs: Sequence[Plan]) -> Measurement: ...
