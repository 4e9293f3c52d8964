"""What an operator declares about an input, as `Annotated[Tensor, fact, ...]` or by a name from here.

`inputs/` reads these facts to make valid contents and to guess sizes. Another input or an attribute is named
as the operator's function names it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any

from arenascope.ir.tensor import Tensor

MODEST = 4
"""A count that nothing else determines."""


class Role(Enum):
    """How an input is read. One with no role is computed with."""

    SETTING = auto()
    OUTLINE = auto()
    UNSUPPORTED = auto()


class Flow(Enum):
    """What becomes of an input's elements in the results."""

    MOVED = auto()  # they appear there, or values no further from zero do
    SAME_SHAPE = auto()
    ADDED = auto()  # to the other input, as are the next two
    SUBTRACTED = auto()
    MULTIPLIED = auto()
    IGNORED = auto()  # not even the shape matters, only the type


class Holds(Enum):
    """What an input means, where valid contents depend on the operands around it."""

    AXES = auto()
    AXES_OF_SIZE_ONE = auto()
    BASE = auto()  # of a power
    BRANCH_CONDITION = auto()
    BROADCAST_SHAPE = auto()
    COMPARED = auto()  # by order, with the other input
    FILLED_SHAPE = auto()
    GRID_SHAPE = auto()
    HOW_MANY = auto()  # along the attribute `axis`
    KEY_LENGTHS = auto()  # how many of the second input's keys count
    KEY_MASK = auto()  # a mask over the second input's keys, or their lengths
    LAST_POSITION = auto()  # of the past and the new tokens together
    MATCHED = auto()  # tested for equality with the other input
    NEW_SHAPE = auto()  # of the same elements
    PART_SIZES = auto()  # along the attribute `axis`
    RANGE_END = auto()
    REGION = auto()  # starts and then ends, as fractions
    RESIZED_SHAPE = auto()
    SCALES = auto()  # one for each axis
    SLICE_ENDS = auto()
    STEP_COUNTS = auto()  # of each sequence in the first input
    TOKEN_MASK = auto()  # a mask over the past and the new tokens, or their lengths
    TOTAL_LENGTH = auto()


@dataclass(frozen=True)
class Within:
    """Any contents from `low` up to, but without, `high` are valid."""

    low: float
    high: float


@dataclass(frozen=True)
class Usually:
    """A value that is valid for every element."""

    value: float


@dataclass(frozen=True)
class Rank:
    """`count`, or that of the weight `like`, or `count` more than the attribute `listing` has entries."""

    count: int = 0
    like: str = ""
    listing: str = ""


@dataclass(frozen=True)
class Indexes:
    """Positions along an axis of the input `table`: a number, or the attribute that holds one.

    With `tuples` they run over several axes, from that one on. With no axis any of them may be meant. A
    table that is `counted` is not there: the input holds its size. `distinct` positions must not repeat.
    """

    table: str
    axis: int | str | None = 0
    tuples: bool = False
    counted: bool = False
    distinct: bool = False


@dataclass(frozen=True)
class Capacity:
    """The size that a cache must have along `axis`, by the node's attributes. 0 stands for any."""

    axis: int
    size: Callable[[Mapping[str, Any]], int]


Fact = Role | Flow | Holds | Within | Usually | Rank | Indexes | Capacity

POSITIVE = Within(0.5, 1.5)
FRACTION = Within(0, 1)

Setting = Annotated[Tensor, Role.SETTING]
"""An input that the operator reads with `b.value`. A constant there is not uploaded."""

Outline = Annotated[Tensor, Role.OUTLINE]
"""An input of which only the shape and type matter."""

Unsupported = Annotated[None, Role.UNSUPPORTED]
"""An input that is refused at load, under the parameter's name."""

Moved = Annotated[Tensor, Flow.MOVED]
Kept = Annotated[Tensor, Flow.MOVED, Flow.SAME_SHAPE]
Positive = Annotated[Tensor, POSITIVE]
Scale = Annotated[Tensor, Within(0.01, 0.05)]
ZeroPoint = Annotated[Tensor, Usually(0)]
Matrix = Annotated[Tensor, Rank(2)]
Image = Annotated[Tensor, Rank(2, like="w", listing="kernel_shape")]
Axes = Annotated[Setting, Holds.AXES]
