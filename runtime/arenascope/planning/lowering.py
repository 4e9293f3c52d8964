"""Walks a graph at concrete shapes and calls each node's operator."""

from collections.abc import Sequence
from dataclasses import dataclass

from arenascope.cancellation import check_cancelled
from arenascope.errors import ModelError, ShapeError
from arenascope.ir.graph import Graph, Node
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.limits import MAX_RANK, MAX_STEPS
from arenascope.passes import Prepared


class Lowering:
    """With `copy_parts`, a view of a part of a tensor is laid out at once, so the rest can die sooner."""

    def __init__(self, prepared: Prepared, b: Builder, *, copy_parts: bool) -> None:
        self._copy_parts = copy_parts
        self._prepared = prepared
        self._b = b
        self._values: dict[str, Tensor] = {}  # those still needed; names are unique across subgraphs
        self._outputs = {value.name for value in prepared.graph.outputs}
        self._nodes_lowered = 0
        self.shapes: dict[str, Shape] = {}  # of every result so far; in a loop, that of the latest trip

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        with self._b.keeping(self._values.values()):
            return self.call(self._prepared.graph, inputs)

    def call(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        if len(inputs) != len(graph.inputs):
            raise ModelError(f"its body takes {len(graph.inputs)} inputs and is given {len(inputs)}")
        check_cancelled()
        outer = set(self._values)
        self._values.update(zip((value.name for value in graph.inputs), inputs, strict=True))
        for node in graph.nodes:
            self._lower(node)
        outputs = [self._find(value.name) for value in graph.outputs]
        for name in self._values.keys() - outer:
            del self._values[name]
        return outputs

    def _find(self, name: str) -> Tensor:
        return self._values.get(name) or self._prepared.constants[name]

    def _lower(self, node: Node) -> None:
        check_cancelled()
        b = self._b
        operator, arguments, subgraphs, last_used = self._prepared.calls[node]
        self._nodes_lowered += 1
        if max(self._nodes_lowered, len(b.steps)) > MAX_STEPS:
            raise ShapeError(f"with its loops unrolled the run has more than {MAX_STEPS:,} steps, the limit")
        inputs = [self._find(name) if name else None for name in node.inputs]
        if subgraphs:
            arguments = arguments | {key: _Body(self, b, node, graph) for key, graph in subgraphs.items()}
        label = _label(node)
        b.begin(node.names, label)
        results = operator.apply(b, node, inputs, arguments)
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                self.shapes[name] = result.shape
            if not name or name in last_used:
                continue
            if len(result.shape) > MAX_RANK:
                raise ModelError(
                    f"{node.op_type} node '{node.name}' gives a rank above {MAX_RANK}, the limit"
                )
            if result.storage.data is None and result.storage.weight is None:
                result = self._settled(node, name, result)
                if result.storage.name == label:
                    result.storage.name = name
            self._values[name] = result
        for name in last_used:
            self._values.pop(name, None)

    def _settled(self, node: Node, output: str, view: Tensor) -> Tensor:
        """The view itself, or a copy where one is due anyway or the view would pin spent memory."""
        if not self._prepared.optimize or output in self._outputs:
            view = self._b.contiguous(view)
        distinct = view.unbroadcast()
        if distinct.nbytes < view.storage.nbytes and (self._copy_parts or self._is_last_view(node, view)):
            return self._b.copy(distinct).expand(view.shape)
        return view

    def _is_last_view(self, node: Node, view: Tensor) -> bool:
        """Whether nothing but this result of `node` will keep its storage alive."""
        dying = self._prepared.calls[node].last_used
        return len(node.outputs) == 1 and not any(
            tensor.storage is view.storage and name not in dying for name, tensor in self._values.items()
        )


def _label(node: Node) -> str:
    return next(filter(None, node.outputs), node.name)


@dataclass
class _Body:
    lowering: Lowering
    b: Builder
    node: Node
    graph: Graph

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        outputs = self.lowering.call(self.graph, inputs)
        self.b.begin(self.node.names, _label(self.node))
        return outputs
