"""Writes the changes that were made to a graph back into its file's bytes, for another runtime."""

import onnx
from onnx import helper, numpy_helper

from arenascope.errors import ModelError
from arenascope.ir.graph import Graph, Value
from arenascope.loader.fields import domain_name, text
from arenascope.loader.model_file import ModelFile
from arenascope.loader.order import running_order

_SEPARATE_WEIGHTS = 4  # from this IR version on, a weight need not be listed as an input


def serialized(file: ModelFile, graph: Graph) -> bytes:
    """`graph` must have come from the file's by adding and replacing nodes of the main graph."""
    with file.blob.open() as stream:
        content = stream.read()
    if graph is file.graph:
        return content
    model = onnx.ModelProto.FromString(content)
    _replace_nodes(model.graph, file, graph)
    added = (name for name in graph.constants if name not in file.graph.constants)
    model.graph.initializer.extend(numpy_helper.from_array(graph.constants[n].read(), n) for n in added)
    del model.graph.value_info[:]
    values = {value.name: value for value in (*graph.outputs, *graph.inputs)}
    for declared in (*model.graph.input, *model.graph.output):
        if value := values.get(text(declared.name)):
            _declare(declared, value)
    if model.ir_version < _SEPARATE_WEIGHTS:
        # In later versions a weight that is listed as an input is no constant.
        inputs = [each for each in model.graph.input if text(each.name) in values]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        model.ir_version = _SEPARATE_WEIGHTS
    opset = max((node.opset for node in graph.nodes if not node.domain), default=0)
    if opset and all(domain_name(entry.domain) for entry in model.opset_import):
        model.opset_import.add(version=opset)
    return model.SerializeToString()


def _replace_nodes(proto: onnx.GraphProto, file: ModelFile, graph: Graph) -> None:
    stored = {tuple(map(text, node.output)): node for node in proto.node}
    by_name = {node.name: node for node in file.graph.nodes}
    unchanged = set(graph.nodes).intersection(file.graph.nodes)
    nodes = []
    for node in (node for node in graph.nodes if node not in unchanged):
        old = by_name.get(node.name)
        if old and (old.origins or old.outputs not in stored):
            raise ModelError(
                f"The batch of {file.name} is spelled out in the function that node '{old.names[0]}' calls, "
                "where it cannot be written back. Inline the functions with onnx.inliner first."
            )
        original = stored.pop(old.outputs) if old else None
        made = helper.make_node(node.op_type, node.inputs, node.outputs, node.name, domain=node.domain)
        if original and old and old.op_type == node.op_type:
            made.attribute.extend(original.attribute)
        else:
            made.attribute.extend(helper.make_attribute(*item) for item in node.attributes.items())
        nodes.append(made)
    nodes = [*stored.values(), *nodes]
    ordered = onnx.GraphProto(node=[nodes[index] for index in running_order(nodes)])
    del proto.node[:]
    proto.node.extend(ordered.node)


def _declare(declared: onnx.ValueInfoProto, value: Value) -> None:
    tensor = declared.type.tensor_type
    if value.shape is None and tensor.HasField("shape"):
        tensor.ClearField("shape")
    for dim, size in zip(tensor.shape.dim, value.shape or (), strict=False):
        if isinstance(size, int):
            dim.dim_value = size
        elif size:
            dim.dim_param = size
        elif dim.dim_value > 0:
            dim.Clear()
