"""What keeps a node from running, as far as that shows without shapes."""

from collections.abc import Iterator, Mapping

from arenascope.ir.graph import Node
from arenascope.ir.weight import Weight
from arenascope.ops.arguments import unsupported_choice
from arenascope.ops.operands import Role
from arenascope.ops.registry import FUSED, MALFORMED_NODE_ERRORS, OPERATORS, find, is_supported, operator_of


def refusal(node: Node, constants: Mapping[str, Weight]) -> str | None:
    """Every reason at once, to follow the operator's name."""
    if not is_supported(node.domain, node.op_type, node.opset):
        versions = OPERATORS.get((node.domain, node.op_type)) if node.domain != FUSED else None
        return f"supported only from opset {versions[-1].since}" if versions else "not supported"
    if reasons := "; ".join(_departures(node)):
        return reasons
    limits = operator_of(node).limits
    try:
        return limits(node, constants) if limits else None
    except MALFORMED_NODE_ERRORS:
        return "its inputs and attributes do not go together"  # no schema checks ONNX Runtime's operators


def lacks_float64(node: Node) -> bool:
    operator = find(node.domain, node.op_type, node.opset)
    takes = operator is None or operator.float64
    return not (takes if isinstance(takes, bool) else takes(node))


def gives_first_float_type(node: Node) -> bool:
    """Whether the first result has the type of the first input that is a float, for want of a schema."""
    operator = find(node.domain, node.op_type, node.opset)
    return operator is not None and not operator.gives_codes


def handed_inputs(node: Node) -> tuple[str, ...]:
    """Those that a node passes on to its subgraphs, whose inputs they line up with at the end."""
    operator = find(node.domain, node.op_type, node.opset)
    return tuple(name for at, name in enumerate(node.inputs) if not (operator and operator.role(at)))


def data_inputs(node: Node) -> list[str]:
    """Those that a supported node computes with, as opposed to reading their shape or a setting."""
    operator = operator_of(node)
    return [name for position, name in enumerate(node.inputs) if name and not operator.role(position)]


def _departures(node: Node) -> Iterator[str]:
    """From the signature of the operator's function."""
    operator = operator_of(node)
    if unknown := sorted(node.attributes.keys() - operator.keywords):
        yield f"its attribute {', '.join(unknown)} is not supported"
    if operator.required and (missing := sorted(operator.required - operator.arguments(node).keys())):
        yield f"its attribute {', '.join(missing)} is missing"
    for name, values in operator.choices.items():
        if name in node.attributes and node.attributes[name] not in values:
            yield unsupported_choice(name, node.attributes[name], values)
    for facts, name, given in zip(operator.input_facts, operator.input_names, node.inputs, strict=False):
        if given and Role.UNSUPPORTED in facts:
            yield f"its input {name} is not supported"
    if not operator.variadic and any(node.inputs[len(operator.input_names) :]):
        yield f"only its first {len(operator.input_names)} inputs are supported"
