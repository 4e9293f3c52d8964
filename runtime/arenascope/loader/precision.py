"""Finds the nodes that would have to compute in float64 on the device, and cannot."""

from collections.abc import Iterator, Mapping

from arenascope import ops
from arenascope.cancellation import checked
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import Weight
from arenascope.loader.inference import TypeOracle


def float64_misfits(graph: Graph, constants: Mapping[str, Weight], types: TypeOracle) -> Iterator[Node]:
    if not has_float64(graph, constants):
        return  # working out every type would take longer than the rest of the loading
    varying = {value.name for value in graph.inputs}

    def visit(part: Graph) -> Iterator[Node]:
        for node in checked(part.nodes):
            for subgraph in node.subgraphs():
                pairs = zip(reversed(subgraph.inputs), reversed(node.inputs), strict=False)
                varying.update([value.name for value, source in pairs if source in varying])
                yield from visit(subgraph)
                results = zip(reversed(node.outputs), reversed(subgraph.outputs), strict=False)
                varying.update([name for name, value in results if value.name in varying])
            supported = ops.is_supported(node.domain, node.op_type, node.opset)
            data = [name for name in (ops.data_inputs(node) if supported else node.inputs) if name in varying]
            if data:
                varying.update(node.outputs)
                if ops.lacks_float64(node) and _is_float64(types, data[0]):
                    yield node

    yield from visit(graph)


def has_float64(graph: Graph, constants: Mapping[str, Weight]) -> bool:
    dtypes = [value.dtype for value in graph.inputs] + [weight.dtype for weight in constants.values()]
    nodes = (node for part in graph.walk() for node in checked(part.nodes))
    return DType.float64 in dtypes or any(node.attributes.get("to") == DType.float64.code for node in nodes)


def _is_float64(types: TypeOracle, name: str) -> bool:
    known = types.of(name)
    return known is not None and known.tensor_type.elem_type == DType.float64.code
