"""A graph at concrete shapes, and the way back through each node from a cut of its result."""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from fractions import Fraction
from math import prod
from typing import NamedTuple

from arenascope.axes import Survey
from arenascope.cancellation import checked
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Shape, TensorList
from arenascope.ops.lanes import Lane
from arenascope.ops.operands import Role
from arenascope.ops.registry import operator_of
from arenascope.ops.windows import Reach


class Side(NamedTuple):
    """Where a value is cut. A reshape may have merged `outer` runs into `axis`, which are then cut alike."""

    axis: int
    outer: int = 1

    def extent(self, shape: Shape) -> int:
        return shape[self.axis] // self.outer


@dataclass(frozen=True)
class Crossing:
    """The sides of a node's inputs and outputs, by position. An input that is left out is needed whole."""

    inputs: Mapping[int, Side]
    outputs: Mapping[int, Side]
    ratios: Mapping[int, Fraction]  # positions of an input for each one of the results, where that is not 1
    reach: Reach | None = None  # None along a lane
    stated: tuple[int, int] | None = None  # the input that spells out the result's size or end, and its entry


class Ground:
    """`nodes` are those that compute during a run. What follows from shapes alone is a constant here, so a
    size that `Shape` tells stays that of the whole. The samples end early where sizes depend on the data.
    """

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.values = values = survey.samples[0]
        self.settled: list[str] = []  # results
        self.nodes = self._computing()
        self.made_at = {name: at for at, node in enumerate(self.nodes) for name in node.outputs if name}
        self.reads = [list(dict.fromkeys(node.reads())) for node in checked(self.nodes)]
        self.last_read = {name: at for at, names in enumerate(self.reads) for name in names}
        self.last_read.update({value.name: len(self.nodes) for value in survey.graph.outputs})
        self.traced = next(
            (at for at, node in enumerate(self.nodes) if any(n and n not in values for n in node.outputs)),
            len(self.nodes),
        )
        self.fixed = {at for at, node in enumerate(self.nodes[: self.traced]) if self._is_fixed(node)}
        self._crossings: dict[tuple[Node, int, Side], Crossing | None] = {}
        self._staying = {
            name
            for at, node in enumerate(checked(self.nodes))
            if at >= self.traced or any(node.subgraphs())
            for name in self.reads[at]
        }

    def at_sample(self, sample: int) -> "Ground":
        """The same nodes, at the sizes of another of the survey's samples."""
        other = copy(self)
        other.survey, other._crossings = self.survey.led_by(sample), {}
        other.values = other.survey.samples[0]
        return other

    def may_move(self, name: str) -> bool:
        """Whether a value can wait on the host."""
        return name not in self._staying and self.values[name].dtype.bits >= 8

    def _computing(self) -> list[Node]:
        needed, nodes = {value.name for value in self.survey.graph.outputs}, []
        for node in checked(self.survey.graph.nodes[::-1]):
            results = [self.values.get(name) for name in node.outputs if name]
            is_known = all(x and x.known and not isinstance(x, TensorList) for x in results)
            if None not in results and self._is_fixed(node):
                needed.update(node.outputs)
            elif is_known:
                self.settled += filter(None, node.outputs)
                continue
            if not needed.isdisjoint(filter(None, node.outputs)):
                needed.update(node.reads())
                nodes.append(node)
        return nodes[::-1]

    def _is_fixed(self, node: Node) -> bool:
        """Random numbers depend on the position in the whole tensor, and on the order of the draws."""
        inner = [each for graph in node.subgraphs() for part in graph.walk() for each in part.nodes]
        if any("seed" in operator_of(each).keywords for each in inner):
            return True
        if "seed" not in operator_of(node).keywords:
            return False
        source, result = (self.values.get(next(iter(names), "")) for names in (node.inputs, node.outputs))
        return not (source and result and source.storage is result.storage)  # a Dropout that is off

    def shape(self, name: str) -> Shape:
        return self.values[name].shape

    def crossing(self, node: Node, output: int, side: Side) -> Crossing | None:
        """None where the node needs all of an operand for a part of that output."""
        key = node, output, side
        if key not in self._crossings:
            self._crossings[key] = next(self._found(node, output, side), None)
        return self._crossings[key]

    def _found(self, node: Node, output: int, side: Side) -> Iterator[Crossing]:
        operator = operator_of(node)
        given = {at: self.values[name] for at, name in enumerate(node.inputs) if name}
        settings = [x for at, x in given.items() if operator.role(at) is Role.SETTING]
        if not all(x.known or not x.size for x in settings):
            return
        if not all(self.values[name].size for name in node.outputs if name):
            return
        for lane in self.survey.lanes(node):
            if isinstance(lane, Lane) and not lane.restate and lane.outputs.get(output) == side.axis:
                yield from (
                    self._regrouped(node, lane, side) if lane.regrouped else self._along(node, lane, side)
                )
        for reach in self.survey.windows(node) if side.outer == 1 and output == 0 else ():
            if reach.axis == side.axis:
                ratios = {0: Fraction(reach.stride, reach.factor)}
                size = self.shape(node.outputs[0])[side.axis]
                for at, axis in reach.alongside.items():
                    ratios[at] = Fraction(given[at].shape[axis], size)
                sides = {0: side} | {at: Side(axis) for at, axis in reach.alongside.items()}
                yield Crossing(sides, {0: side}, _uneven(ratios), reach, reach.stated)

    def _along(self, node: Node, lane: Lane, side: Side) -> Iterator[Crossing]:
        sizes = {self.survey.sizes(node.outputs[at], axis) for at, axis in lane.outputs.items()}
        inputs = {}
        for at, axis in lane.inputs.items():
            own = self.survey.sizes(node.inputs[at], axis)
            if at not in lane.broadcast or max(own) > 1:
                sizes.add(own)
                inputs[at] = Side(axis, side.outer)
        if len(sizes) == 1 and all(at in lane.outputs for at, name in enumerate(node.outputs) if name):
            outputs = {at: Side(axis, side.outer) for at, axis in lane.outputs.items()}
            yield Crossing(inputs, outputs, {}, stated=lane.stated)

    def _regrouped(self, node: Node, lane: Lane, side: Side) -> Iterator[Crossing]:
        """Both sides must have as many runs ahead of them. Blocks of one then become blocks of the other."""
        before, after, axis = self.shape(node.inputs[0]), self.shape(node.outputs[0]), lane.inputs[0]
        outer, left = divmod(prod(after[: side.axis]) * side.outer, prod(before[:axis]))
        if not left and outer < before[axis] and before[axis] % outer == 0:
            ratio = Fraction(before[axis] // outer, side.extent(after))
            reach = Reach(side.axis, ratio.numerator, ratio.denominator, after=ratio.numerator - 1)
            yield Crossing(
                {0: Side(axis, outer)},
                {0: side},
                _uneven({0: ratio}),
                None if ratio == 1 else reach,
                lane.stated,
            )


def _uneven(ratios: Mapping[int, Fraction]) -> dict[int, Fraction]:
    return {at: ratio for at, ratio in ratios.items() if ratio != 1}
