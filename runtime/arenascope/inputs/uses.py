"""Follows each input through the graph to the operands that it becomes, which say what it may hold."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import Error
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder, NeedsDeviceError, no_read_back
from arenascope.ops import handed_inputs
from arenascope.ops.operands import Fact, Flow
from arenascope.ops.registry import operator_of
from arenascope.passes.constants import as_tensor, is_at_hand

_SMALL_ELEMENTS = 4096
_VISITS_PER_VALUE = 4
_ARITHMETIC = frozenset({Flow.ADDED, Flow.SUBTRACTED, Flow.MULTIPLIED})

_Fact = TypeVar("_Fact")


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

    @property
    def facts(self) -> tuple[Fact, ...]:
        """What the operator declares about this operand."""
        return operator_of(self.node).facts(self.position)

    def fact(self, kind: type[_Fact]) -> _Fact | None:
        return next((fact for fact in self.facts if isinstance(fact, kind)), None)

    def attribute(self, name: str) -> Any:
        return operator_of(self.node).attribute(self.node, name)

    def operand(self, which: int | str) -> str:
        """The value at another input of the node, by position or name. Empty if there is none."""
        names = operator_of(self.node).input_names
        position = which if isinstance(which, int) else names.index(which) if which in names else None
        return self.node.inputs[position] if position is not None and position < len(self.node.inputs) else ""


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
            for node in checked(inner.nodes):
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
        return self.source(name, Flow.SAME_SHAPE)

    def source(self, name: str, flow: Flow) -> str:
        """Goes back through the nodes whose first input has that `flow`."""
        while (node := self._producers.get(name)) and node.inputs and flow in Use(node, 0).facts:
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
        if node is None or not node.inputs or Flow.MOVED not in Use(node, 0).facts:
            return None
        weights = {each: self.constants.get(self.origin(each)) for each in node.reads()}
        if not all(weights.values()):
            return None
        inputs = [
            as_tensor(weight, on_device=False, read=is_at_hand(weight)) if weight else None
            for weight in map(weights.get, node.inputs)
        ]
        operator = operator_of(node)
        try:
            results = operator.apply(Builder(no_read_back, 0), node, inputs, operator.arguments(node))
        except (Error, NeedsDeviceError):
            return None
        return results[node.outputs.index(name)].shape

    def _trace(self, start: str) -> Iterator[Use]:
        visits: dict[str, int] = defaultdict(int)
        queue: deque[tuple[str, Use | None]] = deque([(start, None)])
        while queue:
            check_cancelled()
            name, arrival = queue.popleft()
            visits[name] += 1
            if not name or visits[name] > _VISITS_PER_VALUE:
                continue
            queue.extend((target, arrival) for target in self._handed_to.get(name, ()))
            for node, position in checked(self._readers.get(name, ())):
                use = replace(arrival, node=node, position=position) if arrival else Use(node, position)
                yield use
                if onward := self._through(use):
                    queue.extend((output, onward) for output in node.outputs)

    def _through(self, use: Use) -> Use | None:
        """What has become of the input in the node's outputs, or None if it is no longer recognisable."""
        facts = use.facts
        if Flow.MOVED in facts:
            return use
        if _ARITHMETIC.isdisjoint(facts) or len(use.node.inputs) != 2:
            return None
        other = self.small_constant(use.node.inputs[1 - use.position])
        if other is None or Flow.SUBTRACTED in facts:
            return replace(use, exact=False) if use.exact else None
        low, high = float(other.min()), float(other.max())
        if Flow.MULTIPLIED in facts:
            return replace(
                use, scale=use.scale * high, offset=use.offset * high, lowest_offset=use.lowest_offset * low
            )
        if Flow.SUBTRACTED in Use(use.node, 1 - use.position).facts:
            low, high = -high, -low
        return replace(use, offset=use.offset + high, lowest_offset=use.lowest_offset + low)


def _crossings(node: Node) -> Iterator[tuple[str, str]]:
    """The values that a node hands into its subgraphs and takes out of them. Both lists align at the end."""
    for graph in node.subgraphs():
        taken, given = ([value.name for value in values] for values in (graph.inputs, graph.outputs))
        yield from zip(reversed(handed_inputs(node)), reversed(taken), strict=False)
        yield from zip(reversed(given), reversed(node.outputs), strict=False)
