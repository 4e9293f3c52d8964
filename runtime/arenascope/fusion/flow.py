"""Steps being fused, with who writes and who reads each storage."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from arenascope.cancellation import check_cancelled
from arenascope.ir.step import Step
from arenascope.ir.tensor import Storage, Tensor
from arenascope.kernels.elementwise import Apply, Elementwise, Expression
from arenascope.kernels.operations import Domain


def without_dead_steps(steps: Sequence[Step], kept: Collection[Storage]) -> list[Step]:
    needed = set(kept)
    alive = []
    for step in reversed(steps):
        check_cancelled()
        if any(tensor.storage in needed for tensor in step.writes):
            needed.update([tensor.storage for tensor in step.reads])
            alive.append(step)
    return alive[::-1]


class Flow:
    """A step is known by its position in the original order, which fusion never changes."""

    def __init__(self, steps: Sequence[Step], kept: Collection[Storage]) -> None:
        self.steps = dict(enumerate(steps))
        self._kept = kept
        self._assembled: dict[Storage, bool] = {}
        # In order, so that no question walks through the thousands of steps that may share a storage.
        self._writers: dict[Storage, list[int]] = defaultdict(list)
        self._readers: dict[Storage, list[int]] = defaultdict(list)
        for at in self.steps:
            check_cancelled()
            self._index(at)

    def _index(self, at: int) -> None:
        for tensor in self.steps[at].writes:
            _add(self._writers[tensor.storage], at)
        for tensor in self.steps[at].reads:
            _add(self._readers[tensor.storage], at)

    def merge(self, at: int, step: Step, others: Iterable[int]) -> None:
        """Put `step` in the place of the one `at`, to do its work and that of the `others`."""
        merged = sorted({at, *others})
        step.nodes = tuple(dict.fromkeys([name for other in merged for name in self.steps[other].nodes]))
        for other in merged:
            old = self.steps[other] if other == at else self.steps.pop(other)
            for tensor in old.writes:
                _discard(self._writers[tensor.storage], other)
            for tensor in old.reads:
                _discard(self._readers[tensor.storage], other)
        self.steps[at] = step
        self._index(at)

    def link(self, storage: Storage) -> tuple[int, int] | None:
        """The writer and the reader of a storage that only passes one whole result from one to the other."""
        readers, writer = self._readers[storage], self.sole_writer(storage)
        if writer is None or len(readers) != 1 or storage in self._kept:
            return None
        (reader,) = readers
        return (writer, reader) if writer < reader else None

    def readers(self, storage: Storage) -> Sequence[int]:
        """In order. A merge changes them."""
        return self._readers[storage]

    def writers(self, storage: Storage) -> Sequence[int]:
        return self._writers[storage]

    def is_kept(self, storage: Storage) -> bool:
        return storage in self._kept

    def sole_writer(self, storage: Storage) -> int | None:
        """The step whose first result is all of the storage, if nothing else writes there."""
        if len(self._writers[storage]) != 1:
            return None
        (writer,) = self._writers[storage]
        result = self.steps[writer].writes[0]
        return writer if result.storage is storage and result.nbytes == storage.nbytes else None

    def is_assembled(self, storage: Storage) -> bool:
        """Whether its writers fill separate parts before anything reads it, so that their order is free."""
        if storage not in self._assembled:  # asked for each part, and moving a writer up keeps it true
            writers = self._writers[storage]
            written = sum(t.nbytes for at in writers for t in self.steps[at].writes if t.storage is storage)
            unread = max(writers) < min(self._readers[storage], default=math.inf)
            self._assembled[storage] = written == storage.nbytes and unread
        return self._assembled[storage]

    def complete_before(self, tensors: Iterable[Tensor], at: int) -> bool:
        """Whether they can be read at `at` or anywhere later, with the same outcome."""
        return all(writer < at for tensor in tensors for writer in self._writers[tensor.storage][-1:])

    def needed_from(self, storage: Storage, at: int) -> bool:
        return storage in self._kept or any(reader >= at for reader in self._readers[storage][-1:])

    def adjacent(self, first: int, second: int) -> bool:
        return not any(at in self.steps for at in range(first + 1, second))


def _add(positions: list[int], at: int) -> None:
    if not positions or positions[-1] < at:
        positions.append(at)
    elif positions[place := bisect_left(positions, at)] != at:
        positions.insert(place, at)


def _discard(positions: list[int], at: int) -> None:
    place = bisect_left(positions, at)
    if positions[place : place + 1] == [at]:
        del positions[place]


def single_operation(step: Step) -> tuple[str, tuple[Expression, ...]] | None:
    """The one float operation that a step applies, or "copy" for a step that only moves or converts."""
    if type(step) is not Elementwise or step.domain is not Domain.FLOAT:
        return None
    expression = step.expression
    if isinstance(expression, Tensor):
        return "copy", (expression,)
    if not isinstance(expression, Apply) or any(isinstance(part, Apply) for part in expression.arguments):
        return None
    return "copy" if expression.operation == "round_to_half" else expression.operation, expression.arguments


def factor_of(operation: str, arguments: Sequence[Expression]) -> float | None:
    """The number that an operation on one tensor multiplies it by, if that is what it does."""
    numbers = [argument for argument in arguments if isinstance(argument, int | float)]
    if len(numbers) != 1 or not 1e-30 < abs(numbers[0]) < 1e30:
        return None
    if operation == "div" and isinstance(arguments[0], Tensor):
        return 1 / numbers[0]
    return numbers[0] if operation == "mul" else None
