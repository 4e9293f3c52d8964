"""Steps, the instances of primitives that a plan is made of, and the dispatches that carry them out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from arenascope.ir.dtype import Array
from arenascope.ir.tensor import Storage, Tensor
from arenascope.units import KIB, ceil_div

ALIGNMENT = 64
"""Every storage starts at a multiple of this, in the arena and among the weights."""

MAX_GROUPS = 65_535
"""Workgroups along one axis that every device accepts."""

RELAY_BYTES = 384 * KIB
"""A session's room in which one dispatch of a step may leave something for the next. It counts as staging."""

HostView = Callable[[Tensor], Array]


@dataclass(frozen=True)
class Capabilities:
    """What a step may adapt its dispatches to. Its memory never depends on them."""

    software: bool = False
    shared_bytes: int = 32_768
    max_invocations: int = 256
    subgroup_size: int = 0  # what compute shaders are guaranteed to get; 0 where it may vary
    subgroup_shuffle: bool = False
    fma_rounds_once: bool = False  # Vulkan does not promise it
    packing_rounds: bool = False  # to the nearest float16; Vulkan does not promise that either
    few_registers: bool = False  # about 128 for an invocation, where others have 256
    matrix_side: int = 0  # of square cooperative matrices that sum float16 into float32; 0 for none

    @property
    def gains_from_matrices(self) -> bool:
        """A software driver only emulates them, and takes up to a minute to compile one such kernel."""
        return bool(self.matrix_side) and not self.software


@dataclass(frozen=True, slots=True)
class Dispatch:
    """One launch of a shader.

    `constants` are its specialization constants and `params` the members of its `Params` block, both by
    name. In `params` a `Tensor` stands for the address of its first element, a `Storage` for that of its
    start, and None for the null address; a dict fills a struct and a sequence an array. What is left out is
    zero. The session fills in members named `fault` (see `fault.glsl`) and `relay` (see `RELAY_BYTES`).

    `work` estimates the multiply-adds or elements, so that long runs are split over several submits.
    """

    shader: str
    groups: tuple[int, int, int]
    params: Mapping[str, Any]
    constants: Mapping[str, int | bool] = field(default_factory=dict)
    work: int = 0


def spread(groups: int) -> tuple[int, int, int]:
    """A grid of at least so many workgroups. The shader numbers them with `group_index()`."""
    rows = ceil_div(groups, MAX_GROUPS) or 1
    layers = ceil_div(rows, MAX_GROUPS)
    rows = ceil_div(rows, layers)
    return ceil_div(groups, rows * layers), rows, layers


class Miss(NamedTuple):
    """A fusion that did not apply because `node` does what `reason` says, and the storages that it spares."""

    pattern: str
    node: str
    reason: str
    storages: tuple[Storage, ...]


@dataclass(eq=False, kw_only=True)
class Step:
    """One use of a primitive. It declares all that it reads and writes; the planner trusts nothing else."""

    primitive: ClassVar[str]
    evaluable: ClassVar[bool] = False

    nodes: tuple[str, ...] = ()  # the file's nodes that it came from; the builder fills this in
    missed: Miss | None = None  # the fusion that would have taken it in; only for telling the user

    @property
    def reads(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    @property
    def writes(self) -> tuple[Tensor, ...]:
        """The result first, then further results and scratch."""
        raise NotImplementedError

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        """The operands whose bytes the first result may take, element for element, if they die here."""
        return ()

    @property
    def table(self) -> Tensor | None:
        """The operand of which only the parts are read that another one picks."""
        return None

    @property
    def products(self) -> int:
        """About how many go into each element of the result."""
        return 0

    def dispatches(self, device: Capabilities) -> Iterable[Dispatch]:
        """The launches, in order. Each one sees what the ones before it wrote."""
        raise NotImplementedError

    def evaluate(self, view: HostView) -> None:
        """Compute with numpy, for `evaluable` steps: fill `view(result)` from `view(operand)`."""
        raise NotImplementedError

    def describe_fault(self, value: int) -> str:
        """What was wrong with the `value` that this step's shader reported."""
        return f"the value {value} is out of range"
