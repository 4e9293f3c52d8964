"""Softmax from its spelled-out form, as TensorFlow and JAX exporters write it."""

from arenascope.ir.graph import Node
from arenascope.passes.editor import Editor

_ALONG_ONE_AXIS = 13  # the opset from which Softmax no longer flattens its input


def fuse_softmax(editor: Editor, node: Node) -> Node | None:
    """`e / sum(e)`, where `e = exp(x - max(x))`."""
    grown = editor.maker(node.inputs[0], "Exp") if not node.domain and node.op_type == "Div" else None
    shifted = grown and editor.maker(grown.inputs[0], "Sub")
    total = shifted and editor.reduction(node.inputs[1], "ReduceSum")
    if not shifted or not total or total[0] != node.inputs[0] or len(total[1]) != 1:
        return None
    if editor.reduction(shifted.inputs[1], "ReduceMax") != (shifted.inputs[0], total[1]):
        return None
    return Node(
        node.name, "Softmax", shifted.inputs[:1], node.outputs, {"axis": total[1][0]}, opset=_ALONG_ONE_AXIS
    )
