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
    if not (x := editor.minuend(grown.inputs[0], "ReduceMax", (axis,))):
        return None
    return Node(node.name, "Softmax", (x,), node.outputs, {"axis": axis}, opset=_ALONG_ONE_AXIS)


def drop_softmax_shift(editor: Editor, node: Node) -> Node | None:
    """`softmax(x - max(x))`: the kernel subtracts the maximum anyway."""
    if node.domain or node.op_type != "Softmax" or node.opset < _ALONG_ONE_AXIS:
        return None
    x = editor.minuend(node.inputs[0], "ReduceMax", (node.attributes.get("axis", -1),))
    return replace(node, inputs=(x,)) if x else None
