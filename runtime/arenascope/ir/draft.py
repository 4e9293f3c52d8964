"""New nodes for a graph, each written once, under names that it does not have yet."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import ArrayWeight, Weight


def names_in(graph: Graph) -> set[str]:
    """Of its values and nodes, those of subgraphs included."""
    parts = list(graph.walk())
    return {name for part in parts for name in part.defined()} | {n.name for p in parts for n in p.nodes}


class Draft:
    """Several drafts may share `taken`. New nodes stand for the file's nodes in `origins`."""

    def __init__(self, prefix: str, taken: set[str], opset: int) -> None:
        self.prefix, self.taken, self.opset = prefix, taken, opset
        self.nodes: list[Node] = []
        self.constants: dict[str, Weight] = {}
        self.origins: tuple[str, ...] = ()
        self._made: dict[object, str] = {}

    def name(self) -> str:
        name = f"{self.prefix}/{len(self.taken)}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name

    def ints(self, values: int | Sequence[int]) -> str:
        if (key := values if isinstance(values, int) else tuple(values)) not in self._made:
            name = self._made[key] = self.name()
            self.constants[name] = ArrayWeight(name, np.array(key, np.int64))
        return self._made[key]

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        if (key := (op_type, inputs, *attributes.items())) not in self._made:
            self._made[key] = self.name()
            self.add_as(self._made[key], op_type, *inputs, **attributes)
        return self._made[key]

    def add_as(self, output: str, op_type: str, *inputs: str, **attributes: Any) -> None:
        self.nodes.append(
            Node(self.name(), op_type, inputs, (output,), attributes, "", self.opset, self.origins)
        )
