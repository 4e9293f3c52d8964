"""Brings a graph of opset 7 or 8 up to 9, the first in which a Scan and its arithmetic can be written."""

from dataclasses import replace

import numpy as np

from arenascope.errors import ModelError
from arenascope.ir.draft import names_in
from arenascope.ir.graph import Graph, Node
from arenascope.ir.weight import ArrayWeight
from arenascope.rewriting.sizes import OLDEST_OPSET, Sizes


def upgraded(graph: Graph) -> Graph:
    return _upgraded(graph, names_in(graph))


def _upgraded(graph: Graph, taken: set[str]) -> Graph:
    draft = Sizes("scales", taken, OLDEST_OPSET)
    nodes = [_node(node, draft) for node in graph.nodes]
    return replace(graph, nodes=nodes, constants=graph.constants | draft.constants)


def _node(node: Node, draft: Sizes) -> Node:
    """Other operators only gained types and optional attributes."""
    attributes = {
        key: _upgraded(value, draft.taken) if isinstance(value, Graph) else value
        for key, value in node.attributes.items()
    }
    if node.domain or node.opset >= OLDEST_OPSET:
        return replace(node, attributes=attributes)
    if node.op_type == "Scan" or not attributes.pop("spatial", 1):
        raise ModelError(
            f"{node.op_type} node '{node.names[0]}' has no equal in opset {OLDEST_OPSET}, which slices need. "
            "Export the model with a later opset."
        )
    inputs = node.inputs
    if node.op_type == "Upsample":
        inputs += (name := draft.name(),)
        draft.constants[name] = ArrayWeight(name, np.array(attributes.pop("scales"), np.float32))
    return replace(node, inputs=inputs, attributes=attributes, opset=OLDEST_OPSET)
