"""Turns ONNX's graphs into the runtime's: sorted, uniquely named, checked, and with functions expanded."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
)

from arenascope import ops
from arenascope.cancellation import check_cancelled, checked
from arenascope.errors import ModelError
from arenascope.ir.graph import Graph, Node, Value
from arenascope.ir.weight import ArrayWeight, Weight
from arenascope.limits import MAX_NODES
from arenascope.loader import legacy
from arenascope.loader.fields import (
    UnsupportedTypeError,
    declared_value,
    domain_name,
    element_type,
    operator_name,
    text,
)
from arenascope.loader.functions import LocalFunctions, has_body, schema_body, too_many_nodes
from arenascope.loader.inference import TypeOracle
from arenascope.loader.order import running_order
from arenascope.loader.precision import float64_misfits
from arenascope.loader.refusals import Refusals
from arenascope.loader.schemas import OLDEST_OPSET, Schema, find_schema, subgraph_violation, violation
from arenascope.loader.scope import Attributes, Scope, UniqueNames, opset_versions
from arenascope.loader.tensors import TensorReader

# Attributes whose value is the number of an element type, which becomes the type of an output.
_TYPE_ATTRIBUTES = frozenset({"to", "dtype", "output_dtype", "output_datatype"})


def convert(model: ModelProto, tensors: TensorReader) -> tuple[Graph, Refusals]:
    """The main graph of `model`, and all that keeps it from running."""
    converter = _Converter(model, tensors)
    graph = converter.graph(model.graph, Scope(opset_versions(model.opset_import)))
    for value in graph.inputs:
        if value.dtype is None and value.name not in converter.unsupported_values:
            converter.refusals.add("No element type is declared", value.name, "input")
    converter.refuse_float64(graph)
    return graph, converter.refusals


class _Converter:
    def __init__(self, model: ModelProto, tensors: TensorReader) -> None:
        self._tensors = tensors
        self._functions = LocalFunctions(model.functions)
        self._functions.require_expandable(model.graph.node)
        self._value_names = UniqueNames()
        self._node_names = UniqueNames()
        self._constants: dict[str, Weight] = {}  # of all graphs
        self._types = TypeOracle(self._constants)
        self._node_count = 0
        self._unread_weights: dict[str, str] = {}  # of unsupported types: refused only once they are read
        self.unsupported_values: set[str] = set()
        self.refusals = Refusals()

    def graph(self, proto: GraphProto, scope: Scope, passed: Sequence[str] = ()) -> Graph:
        """`passed` are the values that the node around a subgraph hands to its inputs."""
        graph = Graph((), (), [], {})
        self._initializers(proto, scope, graph)
        # Files before IR version 4 list every weight as an input too.
        weights = set(scope.values.maps[0])
        declared = [value for value in checked(proto.input) if text(value.name) not in weights]
        graph.inputs = tuple(
            self._value(self._define(text(v.name), scope), v, "input", scope) for v in checked(declared)
        )
        for value, source in zip(reversed(graph.inputs), reversed(passed), strict=False):
            self._types.declare_like(value.name, source)

        self._nodes(proto.node, scope, graph, {}, chain(proto.value_info, proto.output))
        graph.outputs = tuple(
            self._value(self._use(text(value.name), scope, "an output"), value, "output", scope)
            for value in checked(proto.output)
        )
        return graph

    def refuse_float64(self, graph: Graph) -> None:
        for node in float64_misfits(graph, self._constants, self._types):
            operator = operator_name(node.domain, node.op_type)
            self.refusals.add(f"{operator}: not supported for float64 tensors", node.names[0])

    def _initializers(self, proto: GraphProto, scope: Scope, graph: Graph) -> None:
        # Some exporters write a shared weight twice. The last one counts, as in ONNX Runtime.
        stored: dict[str, TensorProto | SparseTensorProto] = {
            text(t.name): t for t in checked(proto.initializer)
        }
        stored.update((text(tensor.values.name), tensor) for tensor in proto.sparse_initializer)
        for local, tensor in checked(stored.items()):
            name = self._define(local, scope)
            try:
                self._add_constant(graph, name, self._tensors.weight(name, tensor))
            except UnsupportedTypeError as error:
                self._unread_weights[name] = str(error)

    def _nodes(
        self,
        protos: Sequence[NodeProto],
        scope: Scope,
        graph: Graph,
        results: Mapping[str, str],
        declarations: Iterable[ValueInfoProto] = (),
    ) -> None:
        """Appends `protos` to `graph`. `results` gives the names that a function's outputs must take."""
        self._node_count += len(protos)
        if self._node_count > MAX_NODES:
            raise too_many_nodes()
        # All names are claimed before any subgraph is read, so that outer values and nodes keep theirs.
        outputs = [
            tuple(self._define(text(name), scope, results.get(name)) if name else "" for name in proto.output)
            for proto in checked(protos)
        ]
        names = [
            proto.name and self._node_names.claim(scope.prefix + text(proto.name))
            for proto in checked(protos)
        ]
        for declared in checked(declarations):
            if name := scope.values.maps[0].get(text(declared.name)):
                self._types.declare(name, declared.type)
        for index in running_order(protos):
            check_cancelled()
            proto = protos[index]
            op_type, domain = text(proto.op_type), domain_name(proto.domain)
            name = names[index] or self._node_names.claim(f"{scope.prefix}{op_type}_{index}")
            inputs = tuple(self._use(text(each), scope, name) if each else "" for each in proto.input)
            origins = scope.call.names if scope.call else ()
            opset = scope.opsets.get(domain, 1 if domain else 0)
            node = Node(name, op_type, inputs, outputs[index], {}, domain, opset, origins)
            try:
                reason = self._node(node, proto, scope, graph)
            except UnsupportedTypeError as error:
                reason = f"the type {error} is not supported"
            if reason and (outer := scope.builtin):
                self.refusals.add(f"{outer.op_type}, which ONNX defines with {op_type}: {reason}", outer.name)
            elif reason:
                self.refusals.add(f"{operator_name(domain, op_type)}: {reason}", name)

    def _node(self, node: Node, proto: NodeProto, scope: Scope, graph: Graph) -> str | None:
        """Adds `node` or what stands for it to `graph`, or says why it cannot be run."""
        bound = _bound_attributes(proto, scope)
        if function := self._functions.called_by(proto):
            return self._expand(node, function, bound, scope, graph, builtin=False)
        attributes = {name: attribute for name, (attribute, _) in bound.items()}
        operator = operator_name(node.domain, node.op_type)
        if not node.domain and (opset := node.opset) < OLDEST_OPSET:
            if opset < 1:
                return "the model imports no opset for ONNX's own operators"
            if not legacy.upgrade(node, attributes, self._constants):
                return (
                    f"its meaning of opset {opset} is not supported, only that from opset {OLDEST_OPSET} on"
                )
        if operator == "Constant":
            return self._constant(node, attributes, graph)
        schema = find_schema(node.domain, node.op_type, node.opset)
        if schema and (wrong := violation(schema, node, attributes)):
            return wrong
        if operator == "Identity" and node.inputs[0] in self._constants and node.outputs[0]:
            self._add_constant(graph, node.outputs[0], self._constants[node.inputs[0]])
            return None
        for name in _TYPE_ATTRIBUTES.intersection(attributes):
            if attributes[name].i:
                element_type(attributes[name].i)
        if schema and not ops.is_supported(node.domain, node.op_type, node.opset) and has_body(schema):
            if body := schema_body(schema, node, attributes, self._types):
                return self._expand(node, body, bound, scope, graph, builtin=True)
            return "not supported for these inputs, or their types cannot be worked out"
        node.attributes = {name: self._attribute(node, name, *bound[name]) for name in attributes}
        return self._append(node, schema, attributes, graph)

    def _append(
        self, node: Node, schema: Schema | None, attributes: Mapping[str, AttributeProto], graph: Graph
    ) -> str | None:
        graph.nodes.append(node)
        if schema and (wrong := subgraph_violation(node)):
            return wrong
        self._types.record(node, schema, attributes)
        return ops.refusal(node, self._constants)

    def _expand(
        self, call: Node, body: FunctionProto, bound: Attributes, scope: Scope, graph: Graph, *, builtin: bool
    ) -> str | None:
        formal_inputs, formal_outputs = [text(n) for n in body.input], [text(n) for n in body.output]
        if any(call.inputs[len(formal_inputs) :]) or any(call.outputs[len(formal_outputs) :]):
            return "is called with more inputs or outputs than its function has"
        inner = scope.body(call, opset_versions(body.opset_import), dict(bound), builtin=builtin)
        for default in body.attribute_proto:
            inner.attributes.setdefault(text(default.name), (default, inner))
        inner.values.update(dict.fromkeys(formal_inputs, ""))
        inner.values.update(zip(formal_inputs, call.inputs, strict=False))
        results = [pair for pair in zip(formal_outputs, call.outputs, strict=False) if pair[1]]
        self._nodes(body.node, inner, graph, dict(results))
        for formal, actual in results:
            # An output that is also an input, or that is listed twice, has no node of its own.
            if (source := self._use(formal, inner, call.name)) != actual:
                if not source:
                    return "returns an input that it was not given"
                name = self._node_names.claim(f"{call.name}/Identity")
                opset = max(inner.opsets.get("", 0), OLDEST_OPSET)
                copy = Node(name, "Identity", (source,), (actual,), {}, "", opset, call.names)
                self._append(copy, find_schema("", "Identity", opset), {}, graph)
        return None

    def _constant(self, node: Node, attributes: Mapping[str, AttributeProto], graph: Graph) -> str | None:
        if len(attributes) != 1 or len(node.outputs) != 1 or node.inputs:
            return "needs one value, one output and no input"
        (attribute,), (name,) = attributes.values(), node.outputs
        weight: Weight
        match attribute.type:
            case AttributeProto.TENSOR:
                weight = self._tensors.weight(name, attribute.t)
            case AttributeProto.SPARSE_TENSOR:
                weight = self._tensors.weight(name, attribute.sparse_tensor)
            case AttributeProto.FLOAT:
                weight = ArrayWeight(name, np.array(attribute.f, np.float32))
            case AttributeProto.FLOATS:
                weight = ArrayWeight(name, np.array(attribute.floats, np.float32))
            case AttributeProto.INT:
                weight = ArrayWeight(name, np.array(attribute.i, np.int64))
            case AttributeProto.INTS:
                weight = ArrayWeight(name, np.array(attribute.ints, np.int64))
            case AttributeProto.STRING | AttributeProto.STRINGS:
                raise UnsupportedTypeError("string")
            case _:
                return "has a value that is no tensor"
        if name:
            self._add_constant(graph, name, weight)
        return None

    def _attribute(self, node: Node, name: str, attribute: AttributeProto, scope: Scope) -> Any:
        label = f"{node.name}.{name}"
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.INTS:
                return tuple(attribute.ints)
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.FLOATS:
                return tuple(attribute.floats)
            case AttributeProto.STRING:
                return text(attribute.s)
            case AttributeProto.STRINGS:
                return tuple(text(each) for each in attribute.strings)
            case AttributeProto.TENSOR:
                return self._tensors.weight(label, attribute.t)
            case AttributeProto.TENSORS:
                return tuple(self._tensors.weight(label, each) for each in attribute.tensors)
            case AttributeProto.SPARSE_TENSOR:
                return self._tensors.weight(label, attribute.sparse_tensor)
            case AttributeProto.SPARSE_TENSORS:
                return tuple(self._tensors.weight(label, each) for each in attribute.sparse_tensors)
            case AttributeProto.GRAPH:
                body = self.graph(attribute.g, scope.subgraph(), ops.handed_inputs(node))
                if body.inputs:  # a loop that makes no trip still gives results of a type
                    body.outputs = tuple(map(self._types.completed, body.outputs))
                return body
            case AttributeProto.GRAPHS:
                return tuple(self.graph(each, scope.subgraph()) for each in attribute.graphs)
        raise UnsupportedTypeError(f"of its attribute {name}")

    def _value(self, name: str, declared: ValueInfoProto, noun: str, scope: Scope) -> Value:
        self._types.declare(name, declared.type)
        if scope.depth and declared.type.HasField("sequence_type"):
            return Value(name)  # a loop may carry one; only the model's own inputs and outputs are tensors
        try:
            return declared_value(name, declared)
        except UnsupportedTypeError as error:
            self.refusals.add(f"The type {error} is not supported", name, noun)
            self.unsupported_values.add(name)
            return Value(name)

    def _add_constant(self, graph: Graph, name: str, weight: Weight) -> None:
        graph.constants[name] = self._constants[name] = weight

    def _define(self, local: str, scope: Scope, name: str | None = None) -> str:
        own = scope.values.maps[0]
        if not local:
            raise ModelError("The model is malformed: an input or a weight has no name.")
        if local in own:
            raise ModelError(f"The model is malformed: it defines the value {local} twice.")
        own[local] = name or self._value_names.claim(scope.prefix + local)
        return own[local]

    def _use(self, local: str, scope: Scope, reader: str) -> str:
        name = scope.values.get(local)
        if name is None:
            raise ModelError(
                f"The model is malformed: {reader} reads the value {local!r}, which nothing defines."
            )
        if name in self._unread_weights:
            self.refusals.add(f"The type {self._unread_weights[name]} is not supported", name, "weight")
        return name


def _bound_attributes(proto: NodeProto, scope: Scope) -> Attributes:
    """The attributes of a node. One that refers to an attribute that the call left out is left out too."""
    bound: Attributes = {}
    for attribute in proto.attribute:
        name = text(attribute.name)
        if name.startswith("__"):  # ONNX leaves these to tools
            continue
        if not attribute.ref_attr_name:
            bound[name] = attribute, scope
        elif (reference := text(attribute.ref_attr_name)) in scope.attributes:
            bound[name] = scope.attributes[reference]
    return bound
