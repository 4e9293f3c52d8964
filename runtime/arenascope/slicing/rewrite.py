"""Writes a choice into a graph at concrete shapes, as nodes that only our own runtime knows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from arenascope.cancellation import checked
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.tensor import Shape, Storage, Tensor
from arenascope.kernels.builder import Builder, no_read_back
from arenascope.ops.registry import FUSED
from arenascope.slicing.choice import Choice, Part
from arenascope.slicing.ground import Ground
from arenascope.slicing.options import Names
from arenascope.slicing.stretch import Cut, Slicing

SLICES, TRANSFER = "Slices", "Transfer"


class Result(NamedTuple):
    """What the slices put together."""

    name: str
    shape: Shape
    cut: Cut
    on_host: bool


class Body(NamedTuple):
    """One slice as a graph, with a tensor for each of its inputs and for each value that it captures."""

    graph: Graph
    values: dict[str, Tensor]
    on_host: Names  # of its inputs


Refine = Callable[[Body, Part], Graph | None]
"""The body with slices of its own, if it needs any."""


class Rewriter:
    """It gathers in `constants` all that follows from the shapes, and what it restates for a slice."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.constants: dict[str, Tensor] = {}
        self._taken = set(taken)

    def rewritten(self, ground: Ground, choice: Choice, refine: Refine) -> Graph:
        self.constants |= {name: ground.values[name] for name in ground.settled}
        nodes: list[Node] = []
        for part in checked(choice.parts):
            local: dict[str, str] = {}
            if part.slicing is None:
                nodes += self._on_device(ground.nodes[part.start : part.end], choice.on_host, local)
                continue
            stretch = part.slicing.stretch
            nodes += self._on_device(stretch.before, choice.on_host, local)
            nodes += self._sliced(ground, part, choice.on_host, local, refine)
            nodes += self._on_device(stretch.after, choice.on_host, local)
        graph = ground.survey.graph
        return Graph(graph.inputs, graph.outputs, [*nodes, *ground.nodes[ground.traced :]], graph.constants)

    def _fresh(self, name: str, word: str) -> str:
        names = (f"{name} ({word}{f' {number}' * (number > 1)})" for number in count(1))
        self._taken.add(fresh := next(each for each in names if each not in self._taken))
        return fresh

    def _fetched(
        self, names: Iterable[str], reader: Node, on_host: Names, local: dict[str, str]
    ) -> list[Node]:
        """`local` has the copies that this part has on the device."""
        wanted = [name for name in dict.fromkeys(names) if name in on_host and name not in local]
        local |= {name: self._fresh(name, "fetched") for name in wanted}
        return [_transfer(reader, name, local[name], to_host=False) for name in wanted]

    def _on_device(self, nodes: Sequence[Node], on_host: Names, local: dict[str, str]) -> list[Node]:
        """Fetches come first, since a fusion needs its operands at hand. Ordering may put them off again."""
        waiting = on_host.difference(name for node in nodes for name in node.outputs)
        written = [
            each for node in checked(nodes) for each in self._fetched(node.inputs, node, waiting, local)
        ]
        for node in checked(nodes):
            leaving = [name for name in node.outputs if name in on_host]
            local |= {name: self._fresh(name, "for the host") for name in leaving}
            written.append(_renamed(node, local))
            written += [_transfer(node, local[name], name, to_host=True) for name in leaving]
        return written

    def _sliced(
        self, ground: Ground, part: Part, on_host: Names, local: dict[str, str], refine: Refine
    ) -> list[Node]:
        assert part.slicing is not None
        stretch, division = part.slicing
        first = next(iter(stretch.nodes))
        whole = [
            name
            for node in stretch.nodes
            for at, name in enumerate(node.inputs)
            if name and name not in stretch.cuts and (node, at) not in stretch.operands
        ]
        fetches = self._fetched(whole, first, on_host, local)
        distinct = dict.fromkeys((node.inputs[at], cut) for (node, at), cut in stretch.operands.items())
        operands = {(name, cut): self._fresh(name, "slice") for name, cut in distinct}
        inner = local | {name: self._fresh(name, "slice") for name in stretch.results}
        nodes = [
            self._in_slice(ground, part.slicing, node, operands, inner) for node in checked(stretch.nodes)
        ]

        values = {local.get(name, name): ground.values[name] for name in whole}
        for (name, cut), own in operands.items():
            shape = cut.shortened(ground.shape(name), division.removed)
            values[own] = Tensor(Storage(own, ground.values[name].dtype, shape), shape)
        graph = Graph(
            tuple(map(Value, operands.values())),
            tuple(Value(inner[name]) for name in stretch.results),
            nodes,
            {},
        )
        waiting = frozenset(
            own for (name, _), own in operands.items() if name in on_host and name not in local
        )
        refined = refine(Body(graph, values, waiting), part)
        attributes = {
            "each": refined or replace(graph, nodes=self._on_device(nodes, waiting, {})),
            "division": division,
            "cuts": tuple(cut for _, cut in operands),
            "results": tuple(
                Result(name, ground.shape(name), stretch.cuts[name], name in on_host)
                for name in stretch.results
            ),
        }
        inputs = tuple(local.get(name, name) for name, _ in operands)
        return [
            *fetches,
            Node(first.name, SLICES, inputs, stretch.results, attributes, FUSED, origins=first.names),
        ]

    def _in_slice(
        self,
        ground: Ground,
        slicing: Slicing,
        node: Node,
        operands: Mapping[tuple[str, Cut], str],
        inner: Mapping[str, str],
    ) -> Node:
        stretch, division = slicing
        crossing, changed = stretch.nodes[node], _renamed(node, inner)
        inputs = [
            operands[name, stretch.operands[node, at]]
            if (node, at) in stretch.operands
            else changed.inputs[at]
            for at, name in enumerate(node.inputs)
        ]
        cut = stretch.cuts[node.outputs[min(crossing.outputs)]]
        removed = division.removed * cut.axis_unit
        if crossing.stated:
            position, entry = crossing.stated
            setting = ground.values[node.inputs[position]].numpy().copy()
            setting.reshape(-1)[entry] -= removed
            inputs[position] = self._fresh(node.inputs[position], "slice")
            self.constants[inputs[position]] = Builder(no_read_back).constant(setting)
        attributes = dict(node.attributes)
        if crossing.reach and (counted := crossing.reach.counted):
            attributes[counted] -= removed // crossing.reach.factor
        return replace(changed, inputs=tuple(inputs), attributes=attributes)


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    if names.keys().isdisjoint((*node.inputs, *node.outputs)):
        return node
    inputs, outputs = (
        tuple([names.get(name, name) for name in each]) for each in (node.inputs, node.outputs)
    )
    return replace(node, inputs=inputs, outputs=outputs)


def _transfer(beside: Node, source: str, target: str, *, to_host: bool) -> Node:
    attributes = {"to_host": to_host}
    return Node(beside.name, TRANSFER, (source,), (target,), attributes, FUSED, origins=beside.names)
