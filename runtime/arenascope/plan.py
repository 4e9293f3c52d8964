"""What a run needs, and what is responsible for it."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

from arenascope.units import MIB, round_up


@dataclass(frozen=True, slots=True)
class PlanStep:
    """One step of a run: a primitive such as `matmul`, and the file's nodes that it carries out."""

    primitive: str
    nodes: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.nodes[0] if self.nodes else self.primitive


@dataclass(frozen=True, slots=True)
class PlanTensor:
    """A tensor in the arena. It holds `offset` to `offset + nbytes` from `first_step` to `last_step`.

    `kind` is `input`, `output`, `intermediate`, `scratch` or `cache`. A tensor that is overwritten in place
    hands its bytes over at the step that does so, and counts as alive only before it.
    """

    name: str
    kind: str
    dtype: str
    shape: tuple[int, ...]
    nbytes: int
    offset: int
    first_step: int
    last_step: int
    producer: str
    last_reader: str


@dataclass(frozen=True, slots=True)
class PlanWeight:
    """A weight as the device holds it or, if it is `streamed`, reads it from the host."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    nbytes: int
    streamed: bool = False


@dataclass(frozen=True, slots=True)
class MissedFusion:
    """A `pattern`, such as `attention`, that was not fused. `reason` goes on from the name of the `node`.

    `tensors` are in the arena because of it.
    """

    pattern: str
    node: str
    reason: str
    tensors: tuple[PlanTensor, ...]

    def __str__(self) -> str:
        return f"{self.pattern.capitalize()} is not fused: {self.node} {self.reason}."

    def bytes_at(self, step: int) -> int:
        """What its tensors hold at `step`."""
        return sum(tensor.nbytes for tensor in self.tensors if tensor.first_step <= step <= tensor.last_step)


@dataclass(frozen=True, slots=True)
class PlanSlices:
    """The steps from `first_step` to `last_step` run `count` times, and their tensors are those of one slice.

    A slice has `size` of the `extent` positions along `axis` of their result `tensor`, any halo included.
    """

    first_step: int
    last_step: int
    count: int
    tensor: str
    axis: int
    size: int
    extent: int

    def __str__(self) -> str:
        share = f"{self.size:,} of {self.extent:,}"
        return f"{self.count:,} slices, each {share} along axis {self.axis} of {self.tensor}"


@dataclass(frozen=True, slots=True)
class Generation:
    """What a whole generation adds to the plan of its worst `phase`: `encoder`, `prompt` or `decoding`."""

    phase: str
    working_bytes: Mapping[str, int]  # what each phase needs of the arena beside the cache
    logits_bytes: int
    bytes_per_token: int  # that the cache grows by, in one conversation
    prompt_pieces: int  # more than one only under `make_fit`


Layout = tuple[tuple[PlanStep, ...], tuple[PlanTensor, ...], tuple[MissedFusion, ...], tuple[PlanSlices, ...]]


def arena_capacity(required_bytes: int) -> int:
    """The size that an arena grows to when a plan needs more than it has."""
    return round_up(required_bytes, MIB)


@dataclass(frozen=True, eq=False)
class Plan:
    """The memory of one run at given shapes. Its figures are those that a fresh session reports after it.

    Where `partial` is set they cover the run only up to the node `partial_from`, which needs data or is
    not supported. Where `upper_bound` is set they are the most that any data can need, and the steps and
    shapes are those of a run in which every count that depends on the data is at its largest.
    """

    dimensions: Mapping[str, int]
    input_shapes: Mapping[str, tuple[int, ...]]
    output_shapes: Mapping[str, tuple[int, ...]]  # empty for a partial plan
    value_shapes: Mapping[str, tuple[int, ...]] = field(repr=False)  # of the inputs and each node's results
    constant_bytes: int
    required_bytes: int
    optimized: bool
    data_dependent: bool  # other values of the same shapes may give other figures
    partial_from: str | None
    host_steps: tuple[str, ...]  # nodes that compute on the host by design
    weights: tuple[PlanWeight, ...] = field(repr=False)
    _layout: Callable[[], Layout] = field(repr=False)  # deferred: searches read only the totals
    upper_bound: bool = False
    streamed_bytes: int = 0  # weights that stay on the host; `constant_bytes` is the rest
    waiting_bytes: int = 0  # the arena for tensors that wait on the host, which are not among `tensors`
    budget_bytes: int | None = None  # that it was made to fit
    _duration: Callable[[], float] = field(default=float, repr=False)
    cache_bytes: int = 0  # the state that is kept between runs; it is part of the arena
    cache_arena_bytes: int = 0  # the allocation that holds it, which sessions never share
    generation: Generation | None = None

    @property
    def partial(self) -> bool:
        return self.partial_from is not None

    @property
    def arena_bytes(self) -> int:
        return arena_capacity(self.required_bytes)

    @property
    def total_bytes(self) -> int:
        """What a budget or memory limit applies to."""
        return self.constant_bytes + self.arena_bytes

    @cached_property
    def _details(self) -> Layout:
        return self._layout()

    @property
    def steps(self) -> tuple[PlanStep, ...]:
        """In running order. The first is the upload of the inputs and the last the read-back."""
        return self._details[0]

    @property
    def tensors(self) -> tuple[PlanTensor, ...]:
        """In the order in which they come alive."""
        return self._details[1]

    @property
    def missed_fusions(self) -> tuple[MissedFusion, ...]:
        """In running order. There are none without `optimize`, which tries no fusion."""
        return self._details[2]

    @property
    def slices(self) -> tuple[PlanSlices, ...]:
        """In running order. One may lie within another. There are none without `make_fit`."""
        return self._details[3]

    def slices_at(self, step: int) -> tuple[PlanSlices, ...]:
        """Those that `step` is part of, the outermost first."""
        return tuple(each for each in self.slices if each.first_step <= step <= each.last_step)

    def time_against(self, other: "Plan") -> float:
        """The ratio of this run's time to that of `other`, roughly predicted for a large GPU."""
        own, others = self._duration(), other._duration()
        return own / others if others else 1.0

    def missed_at(self, step: int) -> tuple[MissedFusion, ...]:
        """The missed fusions that cost memory at `step`, dearest first."""
        costly = [missed for missed in self.missed_fusions if missed.bytes_at(step)]
        return tuple(sorted(costly, key=lambda missed: -missed.bytes_at(step)))

    @cached_property
    def live_bytes(self) -> tuple[int, ...]:
        """The bytes of the tensors alive at each step."""
        changes = [0] * (len(self.steps) + 1)
        for tensor in self.tensors:
            changes[tensor.first_step] += tensor.nbytes
            changes[tensor.last_step + 1] -= tensor.nbytes
        return tuple(accumulate(changes[:-1]))

    @property
    def peak_step(self) -> int:
        return self.live_bytes.index(max(self.live_bytes))

    def alive_at(self, step: int) -> tuple[PlanTensor, ...]:
        """The tensors alive at `step`, largest first."""
        born = self.tensors[: bisect_right(self.tensors, step, key=lambda tensor: tensor.first_step)]
        return tuple(sorted((t for t in born if t.last_step >= step), key=lambda tensor: -tensor.nbytes))

    def breakdown(self, step: int, arena_bytes: int | None = None) -> dict[str, int]:
        """The arena at `step` by kind of tensor, `gaps` and `idle`. The parts add up to `arena_bytes`."""
        parts = dict.fromkeys(
            ("input", "output", "intermediate", "scratch", *["cache"] * bool(self.cache_bytes)), 0
        )
        for tensor in self.alive_at(step):
            parts[tensor.kind] += tensor.nbytes
        parts["gaps"] = self.required_bytes - sum(parts.values())
        parts["idle"] = (self.arena_bytes if arena_bytes is None else arena_bytes) - self.required_bytes
        return parts
