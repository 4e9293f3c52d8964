"""Writes one stretch as a Scan over its slices, whose number and size the graph works out as it runs.

Each trip gathers a slice of every operand. The results are stacked, and then gathered without their halos.
Weights stay in the outer graph, since in a body ONNX Runtime would hold them twice.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import prod

from arenascope.ir.dtype import DType
from arenascope.ir.graph import Graph, Node, Value
from arenascope.rewriting.body import Body, followers
from arenascope.rewriting.geometry import Geometry, OneSizeOnlyError, Operand, geometry_of
from arenascope.rewriting.sizes import Size, Sizes
from arenascope.slicing import Ground, Slicing

_ALLOW_ZERO_OPSET = 14


def with_scan(graph: Graph, grounds: list[Ground], slicing: Slicing, outer: Sizes) -> Graph:
    """`graph` is that of the grounds, in which only later stretches have been replaced."""
    following = followers(grounds[0].survey.graph, slicing.stretch)
    geometry = geometry_of(grounds, slicing, following)
    return _Scan(graph, geometry, outer, following).graph()


class _Scan:
    def __init__(self, graph: Graph, geometry: Geometry, outer: Sizes, following: set[str]) -> None:
        self._graph, self._geometry, self._outer = graph, geometry, outer
        self._stretch, self._ground = geometry.stretch, geometry.grounds[0]
        outer.origins = next(iter(self._stretch.nodes)).names
        units, self._step, self._count = self._division()
        self._removed = outer.most(outer.minus(units, self._step), 0)
        self._units = outer.most(units, 1)
        self._kept = outer.minus(self._units, self._removed)
        self._body = Body(geometry, outer, following, self._units, self._removed)
        self._front = outer.name()

    def graph(self) -> Graph:
        outer, body, stretch = self._outer, self._body, self._stretch
        for node in stretch.nodes:
            cut = {
                at: self._operand((node, at))
                for at in range(len(node.inputs))
                if (node, at) in stretch.operands
            }
            body.add_member(node, cut)
        fronts = outer.least(outer.times(outer.counting_to(self._count), self._step), self._removed)
        kept = self._surviving()
        measures = [node for node in kept if body.is_cut_off(node)]
        made = [*stretch.results, *(node.outputs[0] for node in measures)]
        told = [*map(body.result, stretch.results), *map(body.told, measures)]
        stacked = [outer.name() for _ in made]
        axes = [stretch.cuts[name].side.axis for name in stretch.results] + [0] * len(measures)
        values = [self._ground.values[name] for name in made]
        outputs = (Value(name, x.dtype, (None,) * len(x.shape)) for name, x in zip(told, values, strict=True))
        inner = Graph((Value(self._front, DType.int64, ()),), tuple(outputs), body.nodes, body.constants)
        attributes = {"body": inner, "num_scan_inputs": 1, "scan_output_axes": tuple(axes)}
        scan = Node(outer.name(), "Scan", (outer.named(fronts),), tuple(stacked), attributes, "", outer.opset)
        outer.nodes.append(replace(scan, origins=outer.origins))
        for name, stack in zip(made, stacked, strict=True):
            if name in stretch.cuts:
                self._join(name, stack)
            else:
                outer.add_as(name, "Gather", stack, outer.ints(0))
        nodes = list(self._in_order([node for node in kept if node not in measures], set(made)))
        return replace(self._graph, nodes=nodes, constants=self._graph.constants | outer.constants)

    def _division(self) -> tuple[Size, Size, Size]:
        """The units, a slice's share of them and the number of slices, which are made as even as may be."""
        geometry, outer = self._geometry, self._outer
        node, position = geometry.ruler
        ruler, cut = node.inputs[position], self._stretch.operands[geometry.ruler]
        units = outer.over(outer.minus(self._size(outer, ruler, cut.side.axis), geometry.spare), cut.unit)
        longest: Size = geometry.step
        if any(crossing.reach and crossing.reach.counted for crossing in self._stretch.nodes.values()):
            if len({each.extent for each in geometry.cuts(geometry.ruler)}) > 1:
                raise OneSizeOnlyError
            units = self._stretch.units  # an attribute counts them
        elif across := geometry.across():
            sizes: list[Size] = [outer.size(ruler, axis) for axis in across]
            width = reduce(outer.times, sizes)
            area = geometry.step * prod(self._ground.shape(ruler)[axis] for axis in across)
            longest = outer.most(outer.over(area, outer.most(width, 1)), 1)
        count = outer.most(outer.over_up(units, longest), 1)
        return units, outer.most(outer.over_up(units, count), 1), count

    def _size(self, draft: Sizes, name: str, axis: int, alias: str = "") -> Size:
        has_one_size = len(self._geometry.grounds) == 1 and all(
            isinstance(dim, int) for value in self._graph.inputs for dim in value.shape or [None]
        )
        return self._ground.shape(name)[axis] if has_one_size else draft.size(alias or name, axis)

    def _operand(self, operand: Operand) -> str:
        name, body = operand[0].inputs[operand[1]], self._body
        axis, whole, draft = self._stretch.operands[operand].side.axis, body.whole(name), body.draft_for(name)
        size = self._size(draft, name, axis, whole)
        unit = self._geometry.unit(operand) or draft.over(size, self._units)
        first = draft.counting_to(draft.minus(size, draft.times(self._removed, unit)))
        return body.add(
            "Gather", whole, body.named(body.plus(first, body.times(self._front, unit))), axis=axis
        )

    def _join(self, name: str, stacked: str) -> None:
        outer, cut, rank = self._outer, self._stretch.cuts[name], len(self._ground.shape(name))
        axis, length = cut.side.axis, outer.size(stacked, cut.side.axis + 1)
        unit = self._geometry.unit(name) or outer.over(length, self._kept)
        positions = outer.counting_to(outer.plus(length, outer.times(self._removed, unit)))
        trips = outer.over(outer.minus(positions, cut.halo[0]), outer.times(self._step, unit))
        trips = outer.least(outer.most(trips, 0) if cut.halo[0] else trips, outer.minus(self._count, 1))
        fronts = outer.times(outer.least(outer.times(trips, self._step), self._removed), unit)
        places = outer.plus(outer.times(trips, length), outer.minus(positions, fronts))
        shape = outer.add(
            "Gather", outer.add("Shape", stacked), outer.ints([at + (at >= axis) for at in range(rank)])
        )
        shape = outer.named(outer.times(shape, outer.only_at(axis, (rank,), self._count, 1)))
        keeps_zeros = {"allowzero": 1} if outer.opset >= _ALLOW_ZERO_OPSET else {}
        merged = outer.add("Reshape", stacked, shape, **keeps_zeros)
        outer.add_as(name, "Gather", merged, outer.named(places), axis=axis)

    def _surviving(self) -> list[Node]:
        """The nodes outside the Scan that are still needed, by it or by the outputs."""
        needed = {value.name for value in self._graph.outputs}
        needed.update(name for node in (*self._body.nodes, *self._outer.nodes) for name in node.reads())
        kept = []
        for node in reversed(self._graph.nodes):
            if node not in self._stretch.nodes and not needed.isdisjoint(filter(None, node.outputs)):
                kept.append(node)
                needed.update(node.reads())
        return kept[::-1]

    def _in_order(self, kept: list[Node], late: set[str]) -> Iterator[Node]:
        """The Scan goes where the last of its nodes was, and what reads its results waits for it."""
        last, surviving = list(self._stretch.nodes)[-1], set(kept)
        at = self._graph.nodes.index(last)
        waiting = []
        for node in filter(surviving.__contains__, self._graph.nodes[:at]):
            if late.isdisjoint(node.reads()):
                yield node
            else:
                waiting.append(node)
                late.update(node.outputs)
        yield from (*self._outer.nodes, *waiting, *filter(surviving.__contains__, self._graph.nodes[at:]))
