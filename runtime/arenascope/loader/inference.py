"""The types of values, which only some of ONNX's function bodies need: so they are worked out on demand."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from onnx import AttributeProto, NodeProto, TypeProto, checker, defs, helper, numpy_helper, shape_inference

from arenascope import ops
from arenascope.cancellation import check_cancelled
from arenascope.ir.dtype import BY_CODE
from arenascope.ir.graph import Node, Value
from arenascope.ir.weight import ArrayWeight, Weight
from arenascope.loader.schemas import Schema

ONNX_ERRORS = (
    checker.ValidationError,
    shape_inference.InferenceError,
    defs.SchemaError,
    RuntimeError,
    ValueError,
    IndexError,
)
"""What onnx's C++ raises for a node that it does not like."""

_SHAPE_ELEMENTS = 64


class TypeOracle:
    """Told of each declaration and node in running order; infers nothing until it is asked."""

    def __init__(self, constants: Mapping[str, Weight]) -> None:
        self._constants = constants
        self._types: dict[str, TypeProto] = {}
        self._pending: deque[tuple[Node, Schema | None, Mapping[str, AttributeProto]]] = deque()
        self._like: dict[str, str] = {}

    def declare(self, name: str, declared: TypeProto) -> None:
        if declared.tensor_type.elem_type:
            self._types.setdefault(name, declared)

    def declare_like(self, name: str, other: str) -> None:
        """`name` has the element type of `other`, unless it is declared."""
        self._like[name] = other

    def record(self, node: Node, schema: Schema | None, attributes: Mapping[str, AttributeProto]) -> None:
        self._pending.append((node, schema, attributes))

    def of(self, name: str) -> TypeProto | None:
        while self._pending:
            check_cancelled()
            self._infer(*self._pending.popleft())
        return self._known(name)

    def completed(self, value: Value) -> Value:
        """With its element type, where that is not declared but can be worked out."""
        known = None if value.dtype else self.of(value.name)
        return value if known is None else replace(value, dtype=BY_CODE.get(known.tensor_type.elem_type))

    def _known(self, name: str) -> TypeProto | None:
        if weight := self._constants.get(name):
            return helper.make_tensor_type_proto(weight.dtype.code, weight.shape)
        if name not in self._types and name in self._like:
            return _without_shape(self._known(self._like[name]))
        return self._types.get(name)

    def _infer(self, node: Node, schema: Schema | None, attributes: Mapping[str, AttributeProto]) -> None:
        inputs = {name: known for name in node.inputs if (known := self._known(name)) is not None}
        inferred: Mapping[str, TypeProto | None]
        if body := next(node.subgraphs(), None):
            pairs = zip(reversed(node.outputs), reversed(body.outputs), strict=False)
            inferred = {name: _without_shape(self._known(result.name)) for name, result in pairs}
        elif schema is None:
            inferred = dict.fromkeys(node.outputs[:1], _without_shape(_contrib_result(node, inputs)))
        elif all(name in inputs for name in node.inputs if name):
            inferred = self._ask_onnx(node, schema, attributes, inputs)
        else:
            return
        for name, result in inferred.items():
            if name and result is not None:
                self.declare(name, result)

    def _ask_onnx(
        self,
        node: Node,
        schema: Schema,
        attributes: Mapping[str, AttributeProto],
        inputs: dict[str, TypeProto],
    ) -> Mapping[str, TypeProto | None]:
        data = {
            name: numpy_helper.from_array(weight.read(), name)
            for name in inputs
            if isinstance(weight := self._constants.get(name), ArrayWeight)
            and weight.size <= _SHAPE_ELEMENTS
            and weight.dtype.bits >= 8
        }
        shapeless = {name: bare for name, known in inputs.items() if (bare := _without_shape(known))}
        proto = as_proto(node, attributes)
        # Declared shapes are often stale, and one that onnx rejects must not cost the element type.
        for types, values in ((inputs, data), (shapeless, {})):
            try:
                return shape_inference.infer_node_outputs(
                    schema.native, proto, {"": TypeProto(), **types}, values
                )
            except ONNX_ERRORS:
                continue
        return {}


def as_proto(node: Node, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    proto = NodeProto(op_type=node.op_type, domain=node.domain, input=node.inputs, output=node.outputs)
    for name, attribute in attributes.items():
        proto.attribute.append(attribute)
        proto.attribute[-1].name = name  # one that came through a reference has the caller's name
    return proto


def _contrib_result(node: Node, inputs: Mapping[str, TypeProto]) -> TypeProto | None:
    """ONNX Runtime's operators have no schema here. All but the quantised give their first float type."""
    if not ops.gives_first_float_type(node):
        return None
    dtypes = ((known, BY_CODE.get(known.tensor_type.elem_type)) for known in inputs.values())
    return next((known for known, dtype in dtypes if dtype and dtype.is_float), None)


def _without_shape(known: TypeProto | None) -> TypeProto | None:
    return None if known is None else helper.make_tensor_type_proto(known.tensor_type.elem_type, None)
