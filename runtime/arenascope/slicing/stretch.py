"""A stretch of a graph that gives parts of its results from parts of its operands, and those parts.

A slice is the whole with some units taken off its front and its back. Every node runs on it unchanged, so
near an end that is not the whole's own, a window sees padding where the whole has data. The results' halos
say how far that spreads. They are left out, and the neighbouring slice gives those positions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from arenascope.ir.graph import Node
from arenascope.ir.tensor import Shape
from arenascope.slicing.ground import Crossing, Side
from arenascope.units import ceil_div


class Cut(NamedTuple):
    """A value has `unit` of its `extent` positions along `side` for each unit of the stretch."""

    side: Side
    extent: int
    unit: int
    halo: tuple[int, int] = (0, 0)  # the positions that are wrong at the front and the back of a slice

    @property
    def axis_unit(self) -> int:
        """The positions of the whole axis for each unit, in all of its runs together."""
        return self.unit * self.side.outer

    def shortened(self, shape: Shape, removed: int) -> Shape:
        axis = self.side.axis
        return (*shape[:axis], shape[axis] - removed * self.axis_unit, *shape[axis + 1 :])


@dataclass(frozen=True, eq=False)
class Stretch:
    """The nodes of a `Ground` from `start` to before `end` run as `before`, then `nodes` for each slice, then
    `after`. An input of `nodes` that they do not make, and that is not among `operands`, is read whole.
    """

    start: int
    end: int
    before: tuple[Node, ...]
    nodes: Mapping[Node, Crossing]
    after: tuple[Node, ...]
    cuts: Mapping[str, Cut]  # of all that `nodes` make
    operands: Mapping[tuple[Node, int], Cut]  # by reader and position: one value may be cut in two ways
    results: tuple[str, ...]
    units: int  # that the slices share out; the halos come on top
    seed: str  # the value whose cut along `axis` it was found from
    axis: int
    unit: int  # of the seed


class Range(NamedTuple):
    """`length` positions, from `whole` on in the whole value and from `part` on in its slice."""

    whole: int
    part: int
    length: int


@dataclass(frozen=True)
class Division:
    """Slices of one size, `step` units apart. Where that does not come out even, the last one moves back."""

    units: int
    step: int

    @property
    def count(self) -> int:
        return ceil_div(self.units, self.step)

    @property
    def removed(self) -> int:
        """The units that each slice lacks."""
        return self.units - self.step

    def taken(self, cut: Cut, index: int) -> Range:
        """What a slice reads of an operand."""
        return Range(self._front(index) * cut.unit, 0, cut.extent - self.removed * cut.unit)

    def given(self, cut: Cut, index: int) -> Range:
        """What a slice adds to a result. Together they give each position once."""
        start, end = self._border(cut, index), self._border(cut, index + 1)
        return Range(start, start - self._front(index) * cut.unit, end - start)

    def _front(self, index: int) -> int:
        return min(index * self.step, self.removed)

    def _border(self, cut: Cut, index: int) -> int:
        if index == self.count:
            return cut.extent
        return self._front(index) * cut.unit + cut.halo[0] if index else 0


class Slicing(NamedTuple):
    stretch: Stretch
    division: Division
