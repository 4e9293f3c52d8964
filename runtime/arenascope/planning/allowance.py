"""The most arena that a run can need once the data has had its say.

A session places those steps heuristically, and small counts change which steps there are, so the placement at
the largest counts bounds nothing. But placing never puts a tensor higher than on top of all before it. So the
bound is the top of what is pinned, plus every storage that any later node could make, with no reuse.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.ir.dtype import Array, DType
from arenascope.ir.segment import Segment
from arenascope.ir.step import ALIGNMENT, Step
from arenascope.ir.tensor import Kind, Shape, Storage, Tensor, dense_strides
from arenascope.kernels.builder import Builder
from arenascope.kernels.norm import Norm
from arenascope.kernels.reduce import Reduce
from arenascope.kernels.softmax import Softmax
from arenascope.ops.growth import UnboundedError, require
from arenascope.planning.repetition import Repeat
from arenascope.units import ceil_div, round_up

_SPARE_BYTES = 2 * ALIGNMENT  # for each node: the single numbers that stand for an empty or constant result


class Bound(NamedTuple):
    required_bytes: int
    largest_bytes: int  # of one tensor
    certain_segments: int  # how many come before the data has a say
    first_count: str  # the node where it does


class Allowance:
    """The `segments` so far leave `pinned` behind. `feeds` and the steps in `b` have no place yet."""

    def __init__(
        self, segments: Sequence[Segment], pinned: Mapping[Storage, int], feeds: Iterable[Storage], b: Builder
    ) -> None:
        steps, self._first_count = b.steps, b.nodes[0]
        require(not any(isinstance(step, Repeat) for step in steps))  # it does not declare what a trip makes
        self._certain_bytes = [segment.required_bytes for segment in segments]
        tops = [at + storage.nbytes for storage, at in pinned.items() if not storage.on_host]
        self._pinned_top = round_up(max(tops, default=0), ALIGNMENT)
        self._added = 0
        self._largest = 0
        waiting = {
            *feeds,
            *[tensor.storage for step in checked(steps) for tensor in step.reads + step.writes],
        }
        self.add(storage.nbytes for storage in waiting - pinned.keys() if storage.weight is None)

    def add(self, sizes: Iterable[int]) -> None:
        for nbytes in sizes:
            self._added += round_up(nbytes, ALIGNMENT)
            self._largest = max(self._largest, nbytes)

    def bound(self, block_bytes: int | None) -> Bound:
        top = self._pinned_top + self._added
        if block_bytes is not None and top > block_bytes:
            # A tensor that would cross into the next block leaves a gap smaller than itself.
            top += min(self._added, self._largest * ceil_div(top + self._added, block_bytes))
        return Bound(
            max([top, *self._certain_bytes]), self._largest, len(self._certain_bytes), self._first_count
        )


def scattered(tensor: Tensor) -> Tensor:
    """A stand-in in the dearest layout: on the device, repeating nothing, and viewable in no other shape."""
    padded = (*[size + 1 for size in tensor.shape], 2)
    return Tensor(
        Storage(tensor.storage.name, tensor.dtype, padded), tensor.shape, dense_strides(padded)[:-1]
    )


class Tally(Builder):
    """Lowers one node aside, to find what it makes. `given` has the values that the caller chose."""

    def __init__(self, given: Callable[[Tensor], Array | None]) -> None:
        super().__init__(self._read)
        self.read_sizing = self._read_sizing
        self._given = given
        self.made: dict[Storage, None] = {}
        self._before_count: tuple[int, int] | None = None  # how many storages and steps there were

    def empty(self, shape: Shape, dtype: DType, kind: Kind = Kind.INTERMEDIATE) -> Tensor:
        tensor = super().empty(shape, dtype, kind)
        self.made[tensor.storage] = None
        return tensor

    def emit(self, step: Step) -> None:
        self.made.update(dict.fromkeys(tensor.storage for tensor in step.writes))
        super().emit(step)

    def constant(self, value: object, dtype: DType | None = None) -> Tensor:
        tensor = super().constant(value, dtype)
        self.made[tensor.storage] = None
        return tensor

    def _read(self, tensor: Tensor) -> Array:
        if (value := self._given(tensor)) is None:
            raise UnboundedError
        return value

    def _read_sizing(self, tensors: Sequence[Tensor]) -> list[Array | None]:
        values = [self.value(x) if self.is_free(x) else self._given(x) for x in tensors]
        unknown = [x for x, value in zip(tensors, values, strict=True) if value is None]
        for tensor in unknown:
            self.contiguous(tensor)
        if unknown and self._before_count is None:
            self._before_count = len(self.made), len(self.steps)
        return values

    def sizes(self, *, after_count: bool) -> list[int]:
        storages, steps = self._before_count if after_count and self._before_count else (0, 0)
        made = [storage.nbytes for storage in list(self.made)[storages:]]
        return [*made, *_uneven_scratch(self.steps[steps:]), _SPARE_BYTES]


def _uneven_scratch(steps: Sequence[Step]) -> list[int]:
    """These can take more scratch for fewer elements, but never as much as a byte for each."""
    return [step.x.size + _SPARE_BYTES for step in steps if isinstance(step, Reduce | Softmax | Norm)]
