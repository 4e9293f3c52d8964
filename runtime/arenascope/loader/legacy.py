"""Reads nodes of opsets 1 to 6 as opset 7 where they mean the same, which most do."""

from collections.abc import Mapping

from onnx import AttributeProto

from arenascope.ir.graph import Node
from arenascope.ir.weight import Weight
from arenascope.loader.schemas import OLDEST_OPSET, find_schema, violation

# Hints and switches that opset 7 dropped, and that change no result once the cases below are ruled out.
_DROPPED = ("consumed_inputs", "broadcast", "is_test", "output_sequence")


def upgrade(node: Node, attributes: dict[str, AttributeProto], constants: Mapping[str, Weight]) -> bool:
    """Restamps `node` and drops its obsolete attributes. False if its old meaning is not that of opset 7."""
    if "broadcast" in attributes and "axis" in attributes:
        return False  # aligned at that axis instead of at the last
    is_test = "is_test" in attributes and attributes["is_test"].i
    if node.op_type in ("Dropout", "BatchNormalization") and not is_test:
        return False  # these trained unless told otherwise
    if node.op_type == "PRelu":
        slope = constants.get(node.inputs[-1]) if node.inputs else None
        if slope is None or (slope.size > 1 and len(slope.shape) == 1):
            return False  # a vector of slopes ran along the channels
    for name in _DROPPED:
        attributes.pop(name, None)
    node.opset = OLDEST_OPSET
    schema = find_schema("", node.op_type, OLDEST_OPSET)
    return schema is None or violation(schema, node, attributes) is None
