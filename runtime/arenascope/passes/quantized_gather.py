"""Rewrites that keep quantized weights from being laid out as floats."""

from arenascope.ir.graph import Node
from arenascope.ops.registry import FUSED, MICROSOFT
from arenascope.passes.editor import Editor


def gather_before_dequantizing(editor: Editor, node: Node) -> Node | None:
    """A Gather from a dequantized table converts only the rows that it picks."""
    if node.op_type != "Gather" or node.domain:
        return None
    source = editor.makers.get(node.inputs[0])
    if source is None or source.op_type != "DequantizeLinear" or source.domain not in ("", MICROSOFT):
        return None
    table, *parameters = source.inputs
    if table not in editor.constants:
        return None
    attributes = source.attributes | {"gather_axis": node.attributes.get("axis", 0)}
    inputs = (table, node.inputs[1], *parameters)
    return Node(node.name, "GatherDequantized", inputs, node.outputs, attributes, FUSED)
