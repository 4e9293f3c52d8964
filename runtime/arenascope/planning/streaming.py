"""Chooses the weights that stay on the host, and fetches each ahead of the step that needs it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from arenascope.cancellation import checked
from arenascope.ir.step import Step
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.transfer import Fetch
from arenascope.planning.arrangement import Arrangement
from arenascope.planning.repetition import Repeat
from arenascope.planning.substitution import with_tensors
from arenascope.slicing.load import BUS_BYTES_A_SECOND, LAUNCH_SECONDS

REREADS = 8
"""About how often a product reads a weight. Without room to fetch it, each time crosses the bus."""


def whole_reads(steps: Sequence[Step]) -> Counter[Weight]:
    """How often each weight is read in a run, other than as a table of which only some rows are."""
    reads = Counter[Weight]()
    for step in checked(steps):
        if isinstance(step, Repeat):
            reads.update({weight: count * step.trips for weight, count in whole_reads(step.body).items()})
        else:
            reads.update([storage.weight for storage in _weights_of(step) if storage.weight])
    return reads


@dataclass
class Streaming:
    """For one segment. `already` are on the host, and stay there."""

    weights: Sequence[Weight]
    already: frozenset[Weight]
    budget_bytes: int
    ordered: Callable[[Sequence[Step]], Arrangement]
    arena_bytes: Callable[[Arrangement], int]

    def within_budget(self, plain: Arrangement) -> tuple[Arrangement, frozenset[Weight]]:
        """Where no fetch has room, the steps read the weights where they lie."""
        reads, least = whole_reads(plain.order), self.arena_bytes(plain)
        chosen = partial(cheapest_to_stream, self.weights, self.already, reads)
        spare = self.budget_bytes - least
        for window, ahead in ((spare // 2, True), (spare, False), (spare // 2, False), (spare // 4, False)):
            arena = least
            while arena <= self.budget_bytes:
                streamed = chosen(self.budget_bytes - arena, window)
                if not any(reads[weight] and weight.nbytes <= window for weight in streamed):
                    return plain, streamed
                fetching = self.ordered(_with_fetches(plain.order, streamed, window, ahead=ahead))
                arena, assumed = self.arena_bytes(fetching), arena
                if arena <= assumed:
                    return fetching, streamed
        return plain, chosen(spare, 0)


def cheapest_to_stream(
    weights: Sequence[Weight], already: frozenset[Weight], reads: Counter[Weight], room: int, window: int
) -> frozenset[Weight]:
    """Those that cost least for each byte, until the rest fit. Up to `window` bytes are fetched."""

    def seconds_a_byte(weight: Weight) -> float:
        crossings = 1 if weight.nbytes <= window else REREADS
        return reads[weight] * (LAUNCH_SECONDS / weight.nbytes + crossings / BUS_BYTES_A_SECOND)

    streamed = set(already)
    resident = [weight for weight in weights if weight.nbytes and weight not in streamed]
    excess = sum(weight.nbytes for weight in resident) - room
    for weight in sorted(resident, key=lambda weight: (seconds_a_byte(weight), -weight.nbytes)):
        if excess <= 0:
            break
        streamed.add(weight)
        excess -= weight.nbytes
    return frozenset(streamed)


def _with_fetches(
    steps: Sequence[Step], streamed: frozenset[Weight], window: int, *, ahead: bool
) -> list[Step]:
    """Fetched `ahead`, a weight crosses the bus while the step before its own computes."""
    done: list[Step] = []
    for step in checked(steps):
        if isinstance(step, Repeat):
            done.append(replace(step, body=_with_fetches(step.body, streamed, window, ahead=ahead)))
            continue
        copies = {
            storage: Storage(storage.name, storage.dtype, storage.shape, Kind.SCRATCH)
            for storage in _weights_of(step)
            if storage.weight in streamed and storage.nbytes <= window
        }
        place = len(done) - bool(ahead and done and not isinstance(done[-1], Repeat))
        done[place:place] = [
            Fetch(weight=Tensor(old, old.shape), out=Tensor(new, new.shape), nodes=step.nodes)
            for old, new in copies.items()
        ]
        done.append(_reading(step, copies) if copies else step)
    return done


def _weights_of(step: Step) -> Iterator[Storage]:
    yield from dict.fromkeys([x.storage for x in step.reads if x.storage.weight and x is not step.table])


def _reading(step: Step, copies: dict[Storage, Storage]) -> Step:
    return with_tensors(
        step, lambda x: Tensor(copies[x.storage], x.shape, x.strides, x.offset) if x.storage in copies else x
    )
