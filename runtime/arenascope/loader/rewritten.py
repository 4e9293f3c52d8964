"""Writes the changes that were made to a graph back into its file's bytes, for another runtime."""

import onnx
from onnx import helper, numpy_helper

from arenascope.cancellation import check_cancelled
from arenascope.errors import ModelError
from arenascope.ir.graph import Graph, Value
from arenascope.loader.fields import domain_name, text
from arenascope.loader.model_file import ModelFile
from arenascope.loader.order import running_order
from arenascope.units import MIB, format_bytes

_MAX_BYTES = 2040 * MIB  # protobuf's limit, less room for new nodes
_CHUNK_BYTES = 16 * MIB
_SEPARATE_WEIGHTS = 4  # from this IR version on, a weight need not be listed as an input


def serialized(file: ModelFile, graph: Graph) -> bytes:
    """`graph` must have come from the file's by adding and replacing nodes of the main graph."""
    with file.blob.open() as stream:
        model = onnx.ModelProto.FromString(stream.read())
    _take_in_weights(model.graph, file)
    if graph is file.graph:
        return bytes(model.SerializeToString())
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
    return bytes(model.SerializeToString())


def _take_in_weights(proto: onnx.GraphProto, file: ModelFile) -> None:
    """Other runtimes find a data file only beside the model's own."""
    outside = [each for each in proto.initializer if each.data_location == onnx.TensorProto.EXTERNAL]
    weights = [file.graph.constants.get(text(each.name)) for each in outside]
    if (total := file.blob.size() + sum(each.nbytes for each in weights if each)) > _MAX_BYTES:
        raise ModelError(
            f"{file.name} has {format_bytes(total)} with its weights, and one ONNX file holds less than "
            "2 GiB. For another runtime, export it again at the batch that you need."
        )
    for tensor, weight in zip(outside, weights, strict=True):
        check_cancelled()
        if weight:
            tensor.raw_data = b"".join(chunk.tobytes() for chunk in weight.chunks(_CHUNK_BYTES))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")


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
