"""What keeps a node from running, as far as that shows without shapes."""

from collections.abc import Iterator, Mapping

from arenascope.ir.graph import Node
from arenascope.ir.weight import Weight
from arenascope.ops.arguments import unsupported_choice
from arenascope.ops.registry import FUSED, MALFORMED_NODE_ERRORS, OPERATORS, is_supported, operator_of

# They take float64 only where it follows from constants and shapes, and is computed while planning.
_WITHOUT_FLOAT64 = frozenset(
    {
        *("Acos", "Asin", "Atan", "Tan", "Erf", "Mod", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu"),
        *("PRelu", "Softplus", "Mish", "Swish", "LogCumSumExp", "ReduceLogSumExp", "Det", "DFT", "STFT"),
        *("Conv", "ConvTranspose", "DeformConv", "Col2Im", "AffineGrid", "GridSample", "RoiAlign"),
        *("AveragePool", "MaxPool", "LpPool", "GlobalLpPool", "Attention", "RNN", "GRU", "LSTM", "LRN"),
        *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
        *("LpNormalization", "RMSNormalization", "Binarizer", "Adagrad", "Adam", "Momentum"),
    }
)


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
    if node.op_type in ("Resize", "Upsample"):
        return bool(node.attributes.get("mode", "nearest") != "nearest")
    if node.op_type in ("ScatterElements", "ScatterND"):
        return bool(node.attributes.get("reduction", "none") != "none")
    return node.op_type in _WITHOUT_FLOAT64


def data_inputs(node: Node) -> list[str]:
    """Those that a supported node computes with, as opposed to reading their shape or a setting."""
    operator = operator_of(node)
    return [name for position, name in enumerate(node.inputs) if name and operator.role(position) == "data"]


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
    for role, name, given in zip(operator.roles, operator.input_names, node.inputs, strict=False):
        if given and role == "unsupported":
            yield f"its input {name} is not supported"
    if not operator.variadic and any(node.inputs[len(operator.roles) :]):
        yield f"only its first {len(operator.roles)} inputs are supported"
