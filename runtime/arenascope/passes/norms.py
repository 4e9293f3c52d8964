"""Layer and RMS normalization from their spelled-out forms."""

from typing import Any, NamedTuple

from arenascope.ir.dtype import DType
from arenascope.ir.graph import Node
from arenascope.ops.registry import FUSED
from arenascope.passes.editor import Editor
from arenascope.passes.products import Matcher, Product


class _Spread(NamedTuple):
    squared: str
    axes: tuple[int, ...]
    epsilon: float
    rank: int  # of the constants in the square: the axes count in the result of broadcasting with them

    def attributes(self, matcher: Matcher, *, centered: bool) -> dict[str, Any]:
        ranks = {"square_rank": self.rank, "rank": matcher.rank}
        return {"axes": self.axes, "epsilon": self.epsilon, "centered": int(centered), **ranks}


def fuse_norm(editor: Editor, node: Node) -> Node | None:
    """`deviation / sqrt(mean(deviation^2) + epsilon)`. Fusion of steps later adds the scale and bias."""
    if node.domain or node.op_type not in ("Mul", "Div"):
        return None
    matcher = Matcher(editor)
    product = matcher.product_at(node)
    spread = _spread(matcher, product)
    if spread is None:
        return None
    squared, axes = spread.squared, spread.axes
    scale = [name for name in product.powers if name in editor.constants]
    others = [name for name in product.powers if name not in scale]
    if len(others) != 1 or len(scale) > 1 or set(product.powers.values()) != {1}:
        return None
    if _unwidened(editor, squared) == _unwidened(editor, others[0]):
        squared = others[0]
    # Exporters may subtract the mean twice over, once for each use.
    centre = _centred(editor, others[0], axes)
    if others[0] != squared and (centre is None or centre != _centred(editor, squared, axes)):
        return None
    attributes = spread.attributes(matcher, centered=centre is not None)
    return Node(node.name, "Norm", (centre or squared, *scale), node.outputs, attributes, FUSED)


def fuse_distributed_norm(editor: Editor, node: Node) -> Node | None:
    """TensorFlow's `x * gain + (bias - mean * gain)`, where `gain` is the scale over the deviation."""
    if node.domain or node.op_type != "Add":
        return None
    for left, right in (node.inputs, node.inputs[::-1]):
        scaled, shift = editor.maker(left, "Mul"), editor.maker(right, "Sub")
        moved = shift and editor.maker(shift.inputs[1], "Mul")
        if not scaled or not shift or not moved or shift.inputs[0] not in editor.constants:
            continue
        for x, gain in (scaled.inputs, scaled.inputs[::-1]):
            means = [name for name in moved.inputs if name != gain]
            if len(means) != 1 or gain not in editor.makers:
                continue
            matcher = Matcher(editor)
            product = matcher.product_at(editor.makers[gain])
            spread = _spread(matcher, product)
            if spread is None or list(product.powers.values()) != [1]:
                continue
            squared, axes, (scale,) = spread.squared, spread.axes, product.powers
            if editor.reduction(means[0], "ReduceMean") == (x, axes) and _centred(editor, squared, axes) == x:
                attributes = spread.attributes(matcher, centered=True)
                return Node(node.name, "Norm", (x, scale, shift.inputs[0]), node.outputs, attributes, FUSED)
    return None


def _spread(matcher: Matcher, product: Product) -> _Spread | None:
    """Takes `(mean(value^2) + epsilon)^-0.5` out of the product."""
    roots = [name for name, power in product.powers.items() if power == -0.5]
    guarded = matcher.plus_number(roots[0]) if len(roots) == 1 and product.coefficient == 1 else None
    variance = guarded and matcher.editor.reduction(guarded[0], "ReduceMean")
    if not guarded or not variance:
        return None
    inner = Matcher(matcher.editor)
    square = inner.product(variance[0])
    if list(square.powers.values()) != [2] or square.coefficient != 1:
        return None
    del product.powers[roots[0]]
    return _Spread(next(iter(square.powers)), variance[1], guarded[1], inner.rank)


def _unwidened(editor: Editor, name: str) -> str:
    """The `x` of `x.float()`, which models write before they square it."""
    node = editor.maker(name, "Cast")
    return node.inputs[0] if node and node.attributes["to"] == DType.float32.code else name


def _centred(editor: Editor, name: str, axes: tuple[int, ...]) -> str | None:
    """The `x` of `x - mean(x)`."""
    return editor.minuend(name, "ReduceMean", axes)
