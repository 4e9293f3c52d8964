"""Follows each input through the graph to the operands that it becomes, which say what it may hold."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import Weight

# Operators that move the elements of their first input without changing them.
_MOVES = frozenset(
    {
        *("Cast", "CastLike", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
        *("Expand", "Tile", "Slice", "Split", "Gather", "GatherElements", "GatherND", "Compress", "Pad"),
        *("Abs", "Floor", "Ceil", "Round", "Clip", "Relu", "ReduceMax", "ReduceMin", "Unique", "ScatterND"),
    }
)
_MERGES = frozenset({"Concat", "Min", "Max"})
_ARITHMETIC = frozenset({"Add", "Sub", "Mul"})
_SAME_SHAPE = frozenset({"Cast", "CastLike", "Identity", "DequantizeLinear", "QuantizeLinear"})
_SMALL_ELEMENTS = 4096
_VISITS_PER_VALUE = 4


@dataclass(frozen=True)
class Use:
    """The input reaches operand `position` of `node`, there at most `input * scale + offset`.

    `exact` is false where something unknown was added to it or multiplied with it on the way.
    """

    node: Node
    position: int
    scale: float = 1
    offset: float = 0
    lowest_offset: float = 0
    exact: bool = True


class GraphIndex:
    """Who makes and who reads each value, across all subgraphs."""

    def __init__(self, graph: Graph) -> None:
        self.constants: dict[str, Weight] = {}
        self.declared = {value.name: value.shape for value in graph.outputs}
        self._producers: dict[str, Node] = {}
        self._readers: dict[str, list[tuple[Node, int]]] = defaultdict(list)
        self._handed_to: dict[str, list[str]] = defaultdict(list)
        self._uses: dict[str, list[Use]] = {}
        for inner in graph.walk():
            self.constants.update(inner.constants)
            for node in inner.nodes:
                self._producers.update(dict.fromkeys(node.outputs, node))
                for position, name in enumerate(node.inputs):
                    self._readers[name].append((node, position))
                for source, target in _crossings(node):
                    self._handed_to[source].append(target)

    def uses(self, name: str) -> list[Use]:
        """Nearest first."""
        if name not in self._uses:
            self._uses[name] = list(self._trace(name))
        return self._uses[name]

    def origin(self, name: str) -> str:
        """The earliest value that is known to have the shape of `name`."""
        while (node := self._producers.get(name)) and node.op_type in _SAME_SHAPE and node.inputs:
            name = node.inputs[0]
        return name

    def producer(self, name: str) -> Node | None:
        return self._producers.get(name)

    def small_constant(self, name: str) -> Array | None:
        weight = self.constants.get(self.origin(name))
        if weight is None or not 0 < weight.size <= _SMALL_ELEMENTS or weight.problem():
            return None
        return weight.read()

    def weight_shape(self, name: str) -> tuple[int, ...] | None:
        """The shape of a weight, also of one that is transposed or reshaped, as a tied table is."""
        name = self.origin(name)
        if name in self.constants:
            return self.constants[name].shape
        node = self._producers.get(name)
        source = self.constants.get(self.origin(node.inputs[0])) if node and node.inputs else None
        if node is None or source is None:
            return None
        if node.op_type == "Transpose":
            order = node.attributes.get("perm", range(len(source.shape))[::-1])
            if sorted(order) == list(range(len(source.shape))):
                return tuple(source.shape[axis] for axis in order)
        if node.op_type == "Reshape" and (target := self.small_constant(node.inputs[1])) is not None:
            sizes = target.reshape(-1).tolist()
            if target.dtype.kind == "i" and all(sizes):
                rest = source.size // math.prod(size for size in sizes if size > 0)
                return tuple(size if size > 0 else rest for size in sizes)
        return None

    def _trace(self, start: str) -> Iterator[Use]:
        visits: dict[str, int] = defaultdict(int)
        queue: deque[tuple[str, Use | None]] = deque([(start, None)])
        while queue:
            name, arrival = queue.popleft()
            visits[name] += 1
            if not name or visits[name] > _VISITS_PER_VALUE:
                continue
            queue.extend((target, arrival) for target in self._handed_to.get(name, ()))
            for node, position in self._readers.get(name, ()):
                use = replace(arrival, node=node, position=position) if arrival else Use(node, position)
                yield use
                if onward := self._through(use):
                    queue.extend((output, onward) for output in node.outputs)

    def _through(self, use: Use) -> Use | None:
        """What has become of the input in the node's outputs, or None if it is no longer recognisable."""
        op_type, position = use.node.op_type, use.position
        if (op_type in _MOVES and position == 0) or op_type in _MERGES or (op_type == "Where" and position):
            return use
        if op_type not in _ARITHMETIC or len(use.node.inputs) != 2:
            return None
        other = self.small_constant(use.node.inputs[1 - position])
        if other is None or (op_type == "Sub" and position == 1):
            return replace(use, exact=False) if use.exact else None
        low, high = float(other.min()), float(other.max())
        if op_type == "Mul":
            return replace(
                use, scale=use.scale * high, offset=use.offset * high, lowest_offset=use.lowest_offset * low
            )
        if op_type == "Sub":
            low, high = -high, -low
        return replace(use, offset=use.offset + high, lowest_offset=use.lowest_offset + low)


def _crossings(node: Node) -> Iterator[tuple[str, str]]:
    """The values that a node hands into its subgraphs and takes out of them. Both lists align at the end."""
    for graph in node.subgraphs():
        passed = node.inputs[2:] if node.op_type == "Loop" else node.inputs
        yield from zip(reversed(passed), (value.name for value in reversed(graph.inputs)), strict=False)
        yield from zip(
            (value.name for value in reversed(graph.outputs)), reversed(node.outputs), strict=False
        )
