"""What of one slicing stays the same at every size, found by cutting each sample alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod

from arenascope.ir.graph import Node
from arenascope.slicing import Cut, Ground, Slicing, Stretch, stretch_like

Operand = tuple[Node, int]
"""A reader, and the position of its input."""

_ROUNDING_UNITS = 2  # by which strides can leave one extent behind another
_CLOSE = Fraction(11, 10)


class OneSizeOnlyError(Exception):
    """These slices are not known to give the same results at other sizes."""


@dataclass(frozen=True)
class Geometry:
    """The operand `ruler` has `spare` positions, and its unit for each one of the stretch's."""

    grounds: Sequence[Ground]
    stretches: Sequence[Stretch]
    ruler: Operand
    step: int

    @property
    def stretch(self) -> Stretch:
        return self.stretches[0]

    @property
    def spare(self) -> int:
        cut = self.stretch.operands[self.ruler]
        return cut.extent - self.stretch.units * cut.unit

    def units(self, sample: int) -> int:
        cut = self.stretches[sample].operands[self.ruler]
        return (cut.extent - self.spare) // cut.unit

    def unit(self, which: str | Operand) -> int | None:
        """A value's positions for each unit, or None where it is just a multiple of the units."""
        cuts = self.cuts(which)
        if len(found := {cut.axis_unit for cut in cuts}) == 1:
            return found.pop()
        if any(cut.extent != cut.unit * self.units(at) for at, cut in enumerate(cuts)):
            raise OneSizeOnlyError
        return None

    def cuts(self, which: str | Operand) -> list[Cut]:
        return [
            each.cuts[which] if isinstance(which, str) else each.operands[which] for each in self.stretches
        ]

    def across(self) -> list[int]:
        """The ruler's other free axes, if slices may be as much longer as those are shorter."""
        node, position = self.ruler
        axis = self.stretch.operands[self.ruler].side.axis
        shapes = [ground.shape(node.inputs[position]) for ground in self.grounds]
        axes = [
            at for at, sizes in enumerate(zip(*shapes, strict=True)) if at != axis and len(set(sizes)) > 1
        ]
        widths = [prod(shape[at] for at in axes) for shape in shapes]
        costs = [
            max(
                Fraction(ground.values[name].nbytes * cut.unit, cut.extent) for name, cut in each.cuts.items()
            )
            for ground, each in zip(self.grounds, self.stretches, strict=True)
        ]
        narrower = [at for at, width in enumerate(widths) if 0 < width < widths[0]]
        in_step = all(costs[at] * widths[0] <= costs[0] * widths[at] * _CLOSE for at in narrower)
        return axes if narrower and in_step else []


def geometry_of(grounds: Sequence[Ground], slicing: Slicing, following: set[str]) -> Geometry:
    """The values in `following` do not exist ahead of the slices."""
    first = slicing.stretch
    stretches = [first, *(stretch_like(ground, first) for ground in grounds[1:])]
    if any(_outline(each) != _outline(first) for each in stretches):
        raise OneSizeOnlyError
    rulers = (
        operand
        for operand in first.operands
        if operand[0].inputs[operand[1]] not in following
        and len({s.operands[operand].unit for s in stretches}) == 1
    )
    # One that has all the free sizes tells best how large a slice may be.
    ruler = max(rulers, key=lambda each: _variety(grounds, each[0].inputs[each[1]]), default=None)
    if ruler is None:
        raise OneSizeOnlyError
    geometry = Geometry(grounds, stretches, ruler, slicing.division.step)
    operands = list(map(geometry.cuts, first.operands))
    if any(cut.side.outer > 1 for cuts in (*operands, *map(geometry.cuts, first.results)) for cut in cuts):
        raise OneSizeOnlyError
    for cuts in (*operands, *map(geometry.cuts, first.cuts)):
        leads = [cut.extent // cut.unit - geometry.units(at) for at, cut in enumerate(cuts)]
        if max(leads) - min(leads) > _ROUNDING_UNITS:
            raise OneSizeOnlyError
    return geometry


def _variety(grounds: Sequence[Ground], name: str) -> int:
    return sum(len(set(sizes)) > 1 for sizes in zip(*(each.shape(name) for each in grounds), strict=True))


def _outline(stretch: Stretch) -> object:
    return (
        {node: crossing.stated for node, crossing in stretch.nodes.items()},
        {name: (cut.side.axis, cut.halo[0]) for name, cut in stretch.cuts.items()},
        {operand: cut.side.axis for operand, cut in stretch.operands.items()},
        stretch.results,
    )
