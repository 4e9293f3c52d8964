"""Finds the body that stands for a node: a function of the model, or the one in ONNX's schema."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto

from arenascope.cancellation import checked
from arenascope.errors import ModelError
from arenascope.ir.graph import Node
from arenascope.limits import MAX_NESTING, MAX_NODES
from arenascope.loader.fields import domain_name, text
from arenascope.loader.inference import ONNX_ERRORS, TypeOracle, as_proto
from arenascope.loader.order import subgraphs
from arenascope.loader.schemas import Schema
from arenascope.loader.scope import too_deep

_Key = tuple[str, str, str]


class LocalFunctions:
    """The functions that a model defines."""

    def __init__(self, functions: Iterable[FunctionProto]) -> None:
        self._functions = {(domain_name(f.domain), text(f.name), text(f.overload)): f for f in functions}
        self._sizes: dict[_Key, int] = {}

    def called_by(self, node: NodeProto) -> FunctionProto | None:
        return self._functions.get(_key(node)) if self._functions else None

    def require_expandable(self, nodes: Sequence[NodeProto]) -> None:
        """Refuses recursion, and calls that multiply past the limit, before any is expanded."""
        if self._functions and self._size(nodes, ()) > MAX_NODES:
            raise too_many_nodes()

    def _size(self, nodes: Sequence[NodeProto], callers: tuple[_Key | None, ...]) -> int:
        if len(callers) > MAX_NESTING:
            raise too_deep()
        total = len(nodes)
        for node in checked(nodes):
            total += sum(self._size(graph.node, (*callers, None)) for graph in subgraphs(node))
            if (key := _key(node)) not in self._functions:
                continue
            if key in callers:
                raise ModelError(f"The model is malformed: its function {key[1]} calls itself.")
            if key not in self._sizes:
                self._sizes[key] = self._size(self._functions[key].node, (*callers, key))
            total += self._sizes[key]
        return total


def too_many_nodes() -> ModelError:
    return ModelError(f"With its functions expanded the model has more than {MAX_NODES:,} nodes, the limit.")


def has_body(schema: Schema) -> bool:
    native: Any = schema.native  # onnx's type stubs leave out all that concerns functions
    return bool(native.has_function or native.has_context_dependent_function)


def schema_body(
    schema: Schema, node: Node, attributes: Mapping[str, AttributeProto], types: TypeOracle
) -> FunctionProto | None:
    """ONNX's definition of `node` by other operators, with the defaults of its attributes.

    None where the definition depends on input types that are unknown, or that it does not cover.
    """
    native: Any = schema.native
    if native.has_function:
        version = _version_for(native.function_opset_versions, node.opset)
        serialised = native.get_function_with_opset_version(version)
    else:
        version = _version_for(native.context_dependent_function_opset_versions, node.opset)
        input_types = [types.of(name) if name else TypeProto() for name in node.inputs]
        if any(each is None for each in input_types):
            return None
        try:
            serialised = native.get_context_dependent_function_with_opset_version(
                version,
                as_proto(node, attributes).SerializeToString(),
                [each.SerializeToString() for each in input_types if each is not None],
            )
        except ONNX_ERRORS:
            return None
    body: FunctionProto = FunctionProto.FromString(serialised)
    if not body.node:
        return None
    if not any(domain_name(entry.domain) == node.domain for entry in body.opset_import):
        body.opset_import.add(domain=node.domain, version=version)
    for name, attribute in native.attributes.items():
        if attribute.default_value.type:
            body.attribute_proto.append(attribute.default_value)
            body.attribute_proto[-1].name = name
    return body


def _version_for(versions: Sequence[int], opset: int) -> int:
    """A body is written for one opset and imports it, so a later one serves where there is no earlier."""
    return max((version for version in versions if version <= opset), default=min(versions))


def _key(node: NodeProto) -> _Key:
    return domain_name(node.domain), text(node.op_type), text(node.overload)
