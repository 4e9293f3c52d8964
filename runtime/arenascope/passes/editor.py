"""A graph being rewritten, with who makes and who uses each value."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from arenascope.cancellation import check_cancelled, checked
from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import Weight
from arenascope.passes.constants import is_at_hand


class Editor:
    """Works on a copy of one graph. Subgraphs have editors of their own, which see these `constants`."""

    def __init__(self, graph: Graph, outer_constants: dict[str, Weight], taken_names: set[str]) -> None:
        self._taken_names = taken_names  # in all graphs of the model
        self._graph = graph
        self._outer = outer_constants
        self.constants = outer_constants | graph.constants
        self.nodes = list(graph.nodes)
        self.makers = {name: node for node in checked(self.nodes) for name in node.outputs}
        self.uses = Counter(name for node in checked(self.nodes) for name in node.reads())
        self.uses.update(value.name for value in graph.outputs)
        self.uses.update(outer_constants.keys())  # other graphs may use them too
        self._removed: set[Node] = set()
        self._absorbed: list[Node] = []

    def maker(self, name: str, *op_types: str) -> Node | None:
        """The standard ONNX node of one of these types whose first output is `name`."""
        node = self.makers.get(name)
        found = node is not None and not node.domain and node.op_type in op_types and node.outputs[0] == name
        return node if found else None

    def scalar(self, name: str) -> float | None:
        """The value of a one-element constant."""
        weight = self.constants.get(name)
        if weight is None or weight.read_cost != 1 or weight.size != 1 or weight.problem():
            return None
        return float(weight.read().item())

    def integers(self, node: Node, position: int, attribute: str) -> list[int]:
        """A list that newer opsets take as an input and older ones as an attribute; empty unless constant."""
        given = self.constants.get(node.inputs[position]) if position < len(node.inputs) else None
        if given is None or not is_at_hand(given):
            return list(node.attributes.get(attribute, ()))
        return list(given.read().reshape(-1).tolist())

    def reduction(self, name: str, op_type: str) -> tuple[str, tuple[int, ...]] | None:
        """The operand and axes of the reduction that makes `name`, if it keeps its axes.

        The axes are empty for a global pool, which tf2onnx writes for a mean over all but the first two.
        """
        if op_type == "ReduceMean" and (pool := self.maker(name, "GlobalAveragePool")):
            return pool.inputs[0], ()
        node = self.maker(name, op_type)
        axes = self.integers(node, 1, "axes") if node and node.attributes.get("keepdims", 1) else ()
        return (node.inputs[0], tuple(sorted(axes))) if node and axes else None

    def minuend(self, name: str, op_type: str, axes: tuple[int, ...]) -> str | None:
        """The `x` of `x - reduce(x)`, for that reduction over these axes."""
        node = self.maker(name, "Sub")
        if node is None or self.reduction(node.inputs[1], op_type) != (node.inputs[0], axes):
            return None
        return node.inputs[0]

    def add_constant(self, name: str, weight: Weight) -> str:
        while name in self._taken_names:
            name += "'"
        self._taken_names.add(name)
        self.constants[name] = weight
        return name

    def rewrite(self, rule: Callable[["Editor", Node], Node | None]) -> None:
        """Offer each node in turn to `rule`, which may give another to make the same outputs."""
        for position, node in enumerate(self.nodes):
            check_cancelled()
            if node in self._removed or (new := rule(self, node)) is None:
                continue
            self._absorbed = []
            self.uses.update(new.reads())
            self._release(node)
            origins = [name for old in (*reversed(self._absorbed), node) for name in old.names]
            new = replace(new, origins=tuple(dict.fromkeys([*new.origins, *origins])))
            self.makers.update(dict.fromkeys(new.outputs, new))
            self.nodes[position] = new

    def remove(self, node: Node) -> None:
        self._removed.add(node)
        for name in node.outputs:
            self.makers.pop(name, None)
        self._release(node)

    def _release(self, node: Node) -> None:
        """Drop the node's uses, and with them every node that only it needed."""
        pending = list(node.reads())
        while pending:
            name = pending.pop()
            self.uses[name] -= 1
            maker = self.makers.get(name)
            if maker is not None and maker not in self._removed and not self.is_used(maker):
                self._removed.add(maker)
                self._absorbed.append(maker)
                pending += maker.reads()

    def is_used(self, node: Node) -> bool:
        return any(self.uses[name] for name in node.outputs if name)

    def finish(self) -> Graph:
        """The graph without the nodes and constants that no output needs."""
        needed = {value.name for value in self._graph.outputs}
        kept = []
        for node in reversed(self.nodes):
            check_cancelled()
            if node not in self._removed and not needed.isdisjoint(node.outputs):
                needed.update(node.reads())
                kept.append(node)
        constants = {
            name: w
            for name, w in checked(self.constants.items())
            if name in needed and name not in self._outer
        }
        return Graph(self._graph.inputs, self._graph.outputs, kept[::-1], constants)
