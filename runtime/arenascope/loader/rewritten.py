"""Writes a graph as an ONNX file for another runtime, with what its own file says about the model."""

import io
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper

from arenascope.cancellation import checked
from arenascope.errors import ModelError
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.weight import Weight
from arenascope.loader import wire
from arenascope.loader.fields import domain_name, text
from arenascope.loader.model_file import ModelFile
from arenascope.loader.schemas import NEWEST_OPSET, OLDEST_OPSET, find_schema
from arenascope.units import MIB, format_bytes

_MAX_INLINE_BYTES = 1_900_000_000  # protobuf stops at 2 GiB, and the nodes need room too
_CHUNK_BYTES = 16 * MIB
_SMALL_BYTES = 4096  # shape inference reads such weights, and finds them only inside the file
_PAGE_BYTES = 1 << 16  # a runtime can map a weight that starts at a multiple of this
_SEPARATE_WEIGHTS = 4  # from this IR version on, a weight need not be listed as an input
_GRAPH, _INITIALIZER = 7, 5  # field numbers of onnx.proto

DataFile = tuple[str, IO[bytes]]
"""The name of a file beside the model's, and the stream that becomes it."""


def needs_data_file(graph: Graph) -> bool:
    return _weight_bytes(graph) > _MAX_INLINE_BYTES


def serialized(file: ModelFile, graph: Graph) -> bytes:
    if needs_data_file(graph):
        raise ModelError(
            f"{file.name} has {format_bytes(_weight_bytes(graph))} of weights, and one ONNX file holds less "
            "than 2 GiB. Use `rewrite().save`, which adds a data file."
        )
    stream = io.BytesIO()
    _write(file, graph, stream, None, (), keeps_shapes=graph is file.graph)
    return stream.getvalue()


def save(
    file: ModelFile,
    graph: Graph,
    path: Path,
    data_path: Path | None = None,
    *,
    inner: Sequence[Value],
    keeps_shapes: bool,
) -> None:
    """`graph` was made from the file's. `inner` declares values, and with `keeps_shapes` so does the file."""
    with ExitStack() as stack:
        data = (data_path.name, stack.enter_context(data_path.open("wb"))) if data_path else None
        _write(file, graph, stack.enter_context(path.open("wb")), data, inner, keeps_shapes=keeps_shapes)
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        raise ModelError(f"ONNX's checker refuses what was written of {file.name}: {error}") from None


def _write(
    file: ModelFile,
    graph: Graph,
    stream: IO[bytes],
    data: DataFile | None,
    inner: Sequence[Value],
    *,
    keeps_shapes: bool,
) -> None:
    """Large weights pass through a piece at a time."""
    with file.blob.open() as source:
        model = onnx.ModelProto.FromString(wire.skim(source, file.blob.size())[0])
    declared = {value.name: _declaration(value) for value in inner}
    declared |= {text(each.name): each for each in model.graph.value_info if keeps_shapes}
    writer = _Writer(file.name, graph, model, data, declared)
    head = writer.main_graph().SerializeToString()
    model.ClearField("graph")
    stream.write(model.SerializeToString())
    openings = [_opening(name, weight) for name, weight in writer.streamed.items()]
    size = len(head) + sum(map(len, openings)) + sum(each.nbytes for each in writer.streamed.values())
    stream.write(wire.field_head(_GRAPH, size) + head)
    for opening, weight in zip(openings, writer.streamed.values(), strict=True):
        stream.write(opening)
        _copy(weight, stream)


def _weight_bytes(graph: Graph) -> int:
    return sum(each.nbytes for each in {each for part in graph.walk() for each in part.constants.values()})


def _opsets(model: onnx.ModelProto, graph: Graph) -> dict[str, int]:
    """ONNX's own rises where every node was brought up to a later one."""
    nodes = [node for part in graph.walk() for node in part.nodes]
    opsets = {node.domain: node.opset for node in nodes}
    opsets |= {domain_name(entry.domain): entry.version for entry in model.opset_import}
    lowest = min((node.opset for node in nodes if not node.domain), default=OLDEST_OPSET)
    return opsets | {"": max(opsets.get("", 0), lowest)}


def _described(name: str, weight: Weight) -> TensorProto:
    return TensorProto(name=name, data_type=weight.dtype.code, dims=weight.shape)


def _whole(name: str, weight: Weight) -> TensorProto:
    tensor = _described(name, weight)
    tensor.raw_data = b"".join(chunk.tobytes() for chunk in weight.chunks(_CHUNK_BYTES))
    return tensor


def _opening(name: str, weight: Weight) -> bytes:
    """All of an initializer that comes before its contents."""
    tensor: bytes = _described(name, weight).SerializeToString()
    tensor += wire.field_head(wire.RAW_DATA, weight.nbytes)
    return wire.field_head(_INITIALIZER, len(tensor) + weight.nbytes) + tensor


def _copy(weight: Weight, stream: IO[bytes]) -> None:
    for chunk in checked(weight.chunks(_CHUNK_BYTES)):
        stream.write(chunk.data)


class _Writer:
    """Functions are written expanded, and Constant nodes as initializers."""

    def __init__(
        self,
        name: str,
        graph: Graph,
        model: onnx.ModelProto,
        data: DataFile | None,
        declared: Mapping[str, ValueInfoProto],
    ) -> None:
        self._name, self._graph, self._model, self._data = name, graph, model, data
        self._old_nodes = {text(node.name): node for node in model.graph.node if node.name}
        self._declared = declared
        self._opsets = _opsets(model, graph)
        self.streamed: dict[str, Weight] = {}

    def main_graph(self) -> GraphProto:
        """Without the weights that it leaves in `streamed`. It also brings the model's header up to date."""
        model, old, graph = self._model, self._model.graph, self._graph
        listed = [each for each in old.input if model.ir_version >= _SEPARATE_WEIGHTS]  # these may be fed
        read = {name for node in checked(graph.nodes) for name in node.reads()}
        read.update(text(each.name) for each in (*listed, *old.output))
        constants = {name: weight for name, weight in graph.constants.items() if name in read}
        graph = self._graph = replace(graph, constants=constants)
        proto = self._subgraph(text(old.name) or "model", graph, ChainMap())
        # By declared shapes, other runtimes fuse nodes and reuse their results.
        results = {name for node in graph.nodes for name in node.outputs} - {v.name for v in graph.outputs}
        proto.value_info.extend(self._declared[name] for name in sorted(results & self._declared.keys()))
        proto.doc_string = old.doc_string
        proto.metadata_props.extend(old.metadata_props)
        for made, declared in ((proto.input, old.input), (proto.output, old.output)):
            by_name = {text(each.name): each for each in declared}
            for each in made:
                _keep_wording(each, by_name[each.name])
        proto.input.extend(each for each in listed if text(each.name) in graph.constants)
        del model.functions[:], model.opset_import[:]
        model.opset_import.extend(helper.make_opsetid(*item) for item in self._opsets.items())
        model.ir_version = max(model.ir_version, _SEPARATE_WEIGHTS)
        return proto

    def _subgraph(self, name: str, graph: Graph, stored: ChainMap[Weight, str]) -> GraphProto:
        proto = GraphProto(
            name=name, input=map(_declaration, graph.inputs), output=map(_declaration, graph.outputs)
        )
        for local, weight in checked(graph.constants.items()):
            if weight.nbytes <= _SMALL_BYTES:
                proto.initializer.append(_whole(local, weight))
            elif (first := stored.setdefault(weight, local)) != local:
                proto.node.append(helper.make_node("Identity", [first], [local]))
            elif self._data:
                proto.initializer.append(self._outside(local, weight, *self._data))
            elif graph is self._graph:
                self.streamed[local] = weight
            else:
                proto.initializer.append(_whole(local, weight))
        proto.node.extend(self._node(node, stored) for node in checked(graph.nodes))
        return proto

    def _outside(self, name: str, weight: Weight, location: str, stream: IO[bytes]) -> TensorProto:
        if weight.nbytes >= MIB:
            stream.write(bytes(-stream.tell() % _PAGE_BYTES))
        tensor = _described(name, weight)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", stream.tell()), ("length", weight.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        _copy(weight, stream)
        return tensor

    def _node(self, node: Node, stored: ChainMap[Weight, str]) -> NodeProto:
        version = min(self._opsets.get(node.domain, 1), NEWEST_OPSET)
        meant, schema = (find_schema(node.domain, node.op_type, each) for each in (node.opset, version))
        if meant and (not schema or meant.native.since_version != schema.native.since_version):
            raise ModelError(
                f"{self._name} cannot be written: node '{node.names[0]}' holds a {node.op_type} of "
                f"opset {node.opset}, and the model has opset {version}. Export it again."
            )
        proto = helper.make_node(node.op_type, node.inputs, node.outputs, node.name, domain=node.domain)
        if old := self._old_nodes.get(node.name):
            proto.doc_string = old.doc_string
            proto.metadata_props.extend(old.metadata_props)
        for key, value in node.attributes.items():
            kind: Any = schema.attribute_types.get(key) if schema else None
            if value == () and kind is None:
                kind = AttributeProto.INTS
            written = self._attribute(f"{node.name}.{key}", value, stored)
            proto.attribute.append(helper.make_attribute(key, written, attr_type=kind))
        return proto

    def _attribute(self, name: str, value: Any, stored: ChainMap[Weight, str]) -> Any:
        if isinstance(value, tuple):
            return [self._attribute(name, each, stored) for each in value]
        if isinstance(value, Graph):
            return self._subgraph(name, value, stored.new_child())
        return _whole("", value) if isinstance(value, Weight) else value


def _declaration(value: Value) -> ValueInfoProto:
    if value.dtype is None:
        return ValueInfoProto(name=value.name)
    return helper.make_tensor_value_info(value.name, value.dtype.code, value.shape)


def _keep_wording(made: ValueInfoProto, old: ValueInfoProto) -> None:
    """Descriptions, and the file's own word for a size that has no name."""
    if old.doc_string:
        made.doc_string = old.doc_string
    made.metadata_props.extend(old.metadata_props)
    if old.type.denotation:
        made.type.denotation = old.type.denotation
    for dim, was in zip(made.type.tensor_type.shape.dim, old.type.tensor_type.shape.dim, strict=False):
        if not dim.WhichOneof("value") and was.dim_value <= 0 and was.dim_param:
            dim.dim_param = was.dim_param
        if was.denotation:
            dim.denotation = was.denotation
