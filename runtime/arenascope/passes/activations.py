"""GELU, Swish and HardSwish from their spelled-out forms."""

import math

from arenascope.ir.graph import Node
from arenascope.ops.registry import FUSED
from arenascope.passes.editor import Editor
from arenascope.passes.products import Matcher

Activation = tuple[str, tuple[float, ...]]

_SMALLEST, _LARGEST = 1e-37, 1e38  # of float32, in which the kernel takes its arguments


def fuse_activation(editor: Editor, node: Node) -> Node | None:
    """Each of them is `x` times a gate that depends on `x`."""
    if node.domain or node.op_type not in ("Mul", "Div"):
        return None
    matcher = Matcher(editor)
    product = matcher.product_at(node)
    if list(product.powers.values()) != [1, 1]:
        return None
    first, second = product.powers
    for x, gate in ((first, second), (second, first)):
        for match in (_gelu, _swish, _hard_swish):
            if editor.uses[gate] == 1 and (found := match(matcher, x, gate, product.coefficient)):
                attributes = {"operation": found[0], "arguments": found[1], "rank": matcher.rank}
                return Node(node.name, "Activation", (x,), node.outputs, attributes, FUSED)
    return None


def _gelu(matcher: Matcher, x: str, gate: str, coefficient: float) -> Activation | None:
    shifted = matcher.plus_number(gate)
    curve = shifted and matcher.editor.maker(shifted[0], "Erf", "Tanh")
    if not shifted or not curve or shifted[1] != 1 or coefficient != 0.5:
        return None
    if curve.op_type == "Erf":
        return ("gelu", ()) if matcher.is_product(curve.inputs[0], math.sqrt(0.5), {x: 1}) else None
    # Either c * (x + k * x^3) or c * x * (1 + k * x^2).
    inner = matcher.product(curve.inputs[0])
    factored = inner.powers.pop(x, 0)
    if list(inner.powers.values()) != [1] or not matcher.close(inner.coefficient, math.sqrt(2 / math.pi)):
        return None
    (polynomial,) = inner.powers
    if factored == 1:
        terms = matcher.plus_number(polynomial)
        matches = terms is not None and terms[1] == 1 and matcher.is_product(terms[0], 0.044715, {x: 2})
    else:
        total = matcher.editor.maker(polynomial, "Add")
        cubes = [name for name in total.inputs if name != x] if total and not factored else []
        matches = len(cubes) == 1 and matcher.is_product(cubes[0], 0.044715, {x: 3})
    return ("gelu_tanh", ()) if matches else None


def _swish(matcher: Matcher, x: str, gate: str, coefficient: float) -> Activation | None:
    sigmoid = matcher.editor.maker(gate, "Sigmoid")
    if sigmoid is None or coefficient != 1:
        return None
    inner = matcher.product(sigmoid.inputs[0])
    held = _SMALLEST < abs(inner.coefficient) < _LARGEST
    return ("swish", (inner.coefficient,)) if held and inner.powers == {x: 1} else None


def _hard_swish(matcher: Matcher, x: str, gate: str, coefficient: float) -> Activation | None:
    curve = matcher.editor.maker(gate, "HardSigmoid", "Clip")
    if curve is None:
        return None
    if curve.op_type == "HardSigmoid":
        line = (curve.attributes.get("alpha", 0.2), curve.attributes.get("beta", 0.5))
        return ("hard_swish", line) if curve.inputs[0] == x and coefficient == 1 else None
    operands = [matcher.number(name) for name in curve.inputs[1:]]
    limits = operands or [curve.attributes.get(key) for key in ("min", "max")]
    matches = limits == [0, 6] and matcher.plus_number(curve.inputs[0]) == (x, 3)
    return ("hard_swish", (1 / 6, 0.5)) if matches and matcher.close(coefficient, 1 / 6) else None
