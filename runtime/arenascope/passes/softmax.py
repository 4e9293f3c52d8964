"""Softmax from its spelled-out form, as TensorFlow and JAX exporters write it."""

from dataclasses import replace

from arenascope.ir.graph import Node
from arenascope.passes.editor import Editor

_ALONG_ONE_AXIS = 13  # the opset from which Softmax no longer flattens its input


def fuse_softmax(editor: Editor, node: Node) -> Node | None:
    """`e / sum(e)`, where `e = exp(x - max(x))`."""
    grown = editor.maker(node.inputs[0], "Exp") if not node.domain and node.op_type == "Div" else None
    total = grown and editor.reduction(node.inputs[1], "ReduceSum")
    if not grown or not total or total[0] != node.inputs[0] or len(total[1]) != 1:
        return None
    (axis,) = total[1]
    x = _unshifted(editor, grown.inputs[0], axis)
    return (
        Node(node.name, "Softmax", (x,), node.outputs, {"axis": axis}, opset=_ALONG_ONE_AXIS) if x else None
    )


def drop_softmax_shift(editor: Editor, node: Node) -> Node | None:
    """`softmax(x - max(x))`: the kernel subtracts the maximum anyway."""
    if node.domain or node.op_type != "Softmax" or node.opset < _ALONG_ONE_AXIS:
        return None
    x = _unshifted(editor, node.inputs[0], node.attributes.get("axis", -1))
    return replace(node, inputs=(x,)) if x else None


def _unshifted(editor: Editor, name: str, axis: int) -> str | None:
    """The `x` of `x - max(x)`."""
    node = editor.maker(name, "Sub")
    shifts = node and editor.reduction(node.inputs[1], "ReduceMax") == (node.inputs[0], (axis,))
    return node.inputs[0] if node and shifts else None
