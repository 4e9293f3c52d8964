"""A graph's values at a few sample sizes, and the lanes that hold at all of them."""

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from arenascope.cancellation import check_cancelled
from arenascope.ir.dtype import Array
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Kind, Shape, Storage, Tensor
from arenascope.kernels.builder import Builder, NeedsDeviceError, no_read_back
from arenascope.ops.lanes import Application, Lane, Measure
from arenascope.ops.registry import operator_of
from arenascope.ops.windows import Reach
from arenascope.passes.constants import as_tensor, is_at_hand

Values = dict[str, Tensor]
_Way = TypeVar("_Way")

_INDEX_ELEMENTS = 1 << 22  # integers are worked out up to this size, so that computed indices can be read


class UnknownSizesError(Exception):
    """From `node` on, sizes depend on the data."""

    def __init__(self, node: Node) -> None:
        self.node = node


def trace(graph: Graph, shapes: Mapping[str, Shape]) -> Values:
    """Every value of the graph as written. Raises what planning would, or `UnknownSizesError`."""
    values = {}
    for part in graph.walk():
        for name, weight in part.constants.items():
            is_index = weight.dtype.is_integer and weight.dtype.bits >= 32 and weight.size <= _INDEX_ELEMENTS
            read = is_at_hand(weight) or (is_index and not weight.problem())
            values[name] = as_tensor(weight, on_device=True, read=read)
    with np.errstate(all="ignore"):
        _Tracer(graph, values)(*inputs_of(graph, shapes).values())
    return values


def inputs_of(graph: Graph, shapes: Mapping[str, Shape]) -> Values:
    storages = [Storage(v.name, v.dtype, tuple(shapes[v.name]), Kind.INPUT) for v in graph.inputs if v.dtype]
    return {each.name: Tensor(each, each.shape) for each in storages}


@dataclass
class _Tracer:
    graph: Graph
    values: MutableMapping[str, Tensor]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        self.values.update(zip((value.name for value in self.graph.inputs), inputs, strict=True))
        for node in self.graph.nodes:
            self.values.update(trace_node(node, self.values))
        return [self.values[value.name] for value in self.graph.outputs]


def trace_node(node: Node, values: MutableMapping[str, Tensor]) -> Values:
    """Its results. Those of its subgraphs are added to `values`."""
    check_cancelled()
    operator = operator_of(node)
    arguments = {
        key: _Tracer(value, values) if isinstance(value, Graph) else value
        for key, value in operator.arguments(node).items()
    }
    operands = [values[name] if name else None for name in node.inputs]
    exact = all(not each.dtype.is_float for each in operands if each)
    b = Builder(no_read_back, _INDEX_ELEMENTS) if exact else Builder(no_read_back)
    b.begin(node.names, node.name)
    try:
        return dict(zip(node.outputs, operator.apply(b, node, operands, arguments), strict=False))
    except NeedsDeviceError:
        raise UnknownSizesError(node) from None


class Survey:
    """Several samples keep sizes that agree by chance from passing for the same."""

    def __init__(self, graph: Graph, samples: Sequence[Values]) -> None:
        self.graph = graph
        self.samples = samples
        self.producers = {name: node for node in graph.nodes for name in node.outputs if name}
        self._lanes: dict[Node, list[Lane | Measure]] = {}

    def led_by(self, sample: int) -> "Survey":
        other = copy(self)
        other.samples = [*self.samples[sample:], *self.samples[:sample]]
        return other

    def shapes(self, name: str) -> list[Shape]:
        return [sample[name].shape for sample in self.samples]

    def sizes(self, name: str, axis: int) -> tuple[int, ...]:
        return tuple(shape[axis] for shape in self.shapes(name))

    def lanes(self, node: Node) -> list[Lane | Measure]:
        if node not in self._lanes:
            self._lanes[node] = self._common(node, operator_of(node).lanes)
        return self._lanes[node]

    def windows(self, node: Node) -> list[Reach]:
        return self._common(node, operator_of(node).windows)

    def _common(self, node: Node, rule: Callable[[Application], Iterable[_Way]] | None) -> list[_Way]:
        first, *others = [list(rule(_applied(node, each))) if rule else [] for each in self.samples]
        return [way for way in first if all(way in other for other in others)]


def contents(tensor: Tensor) -> Array | None:
    """The elements of a constant, or of what follows from shapes and small constants."""
    weight = tensor.storage.weight
    at_hand = tensor.known or not tensor.size or (weight is not None and not weight.problem())
    return Builder(no_read_back).value(tensor) if at_hand else None


def _applied(node: Node, values: Values) -> Application:
    given = {at: values[name] for at, name in enumerate(node.inputs) if name}
    results = [values[name] if name else None for name in node.outputs]
    return operator_of(node).application(node, given, results, contents)
