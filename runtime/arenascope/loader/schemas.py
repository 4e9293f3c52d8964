"""Checks nodes against ONNX's schemas, so that later layers never meet a malformed one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import SupportsInt, cast

from onnx import AttributeProto, defs

from arenascope.ir.graph import Node

OLDEST_OPSET = 7
NEWEST_OPSET: int = defs.onnx_opset_version()


@dataclass(frozen=True)
class Schema:
    """An operator's schema, with the parts that each node needs copied out of C++ once."""

    native: defs.OpSchema
    attribute_types: Mapping[str, int]
    required_attributes: tuple[str, ...]
    required_inputs: tuple[tuple[int, str], ...]
    variadic_from: int | None
    input_counts: range
    output_counts: range


@lru_cache(maxsize=4096)
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    try:
        native = defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None
    options = defs.OpSchema.FormalParameterOption
    inputs = list(enumerate(native.inputs))
    return Schema(
        native,
        attribute_types={name: int(cast(SupportsInt, each.type)) for name, each in native.attributes.items()},
        required_attributes=tuple(name for name, each in native.attributes.items() if each.required),
        required_inputs=tuple((index, each.name) for index, each in inputs if each.option == options.Single),
        variadic_from=next((index for index, each in inputs if each.option == options.Variadic), None),
        input_counts=range(native.min_input, native.max_input + 1),
        output_counts=range(native.min_output, native.max_output + 1),
    )


def violation(schema: Schema, node: Node, attributes: Mapping[str, AttributeProto]) -> str | None:
    """How `node` departs from its schema, to follow its operator's name, or None."""
    for what, count, allowed in (
        ("input", len(node.inputs), schema.input_counts),
        ("output", len(node.outputs), schema.output_counts),
    ):
        if count not in allowed:
            return f"has {_counted(count, what)}, and takes {_range_text(allowed)}"
    for index, name in schema.required_inputs:
        if not node.inputs[index]:
            return f"lacks its input {name}"
    if schema.variadic_from is not None and not all(node.inputs[schema.variadic_from :]):
        return "has an input with no name"
    for name in schema.required_attributes:
        if name not in attributes:
            return f"lacks its attribute {name}"
    for name, attribute in attributes.items():
        expected = schema.attribute_types.get(name)
        if expected is None:
            return f"has the attribute {name}, which it does not take in opset {node.opset}"
        if attribute.type != expected:
            return f"has {_kind(attribute.type)} for its attribute {name}, which takes {_kind(expected)}"
    return None


def subgraph_violation(node: Node) -> str | None:
    """How the subgraphs of an If, Loop or Scan fail to match the node, or None."""
    inputs, outputs = len(node.inputs), len(node.outputs)
    if node.op_type == "If":
        expected = {"then_branch": (0, outputs), "else_branch": (0, outputs)}
    elif node.op_type == "Loop":
        if outputs < inputs - 2:
            return f"carries {_counted(inputs - 2, 'value')} but has {_counted(outputs, 'output')}"
        expected = {"body": (max(inputs, 2), outputs + 1)}
    elif node.op_type == "Scan":
        inputs -= node.opset < 9  # the first version starts with the sequence lengths
        scanned = node.attributes["num_scan_inputs"]
        if not 0 < scanned <= inputs or outputs < inputs - scanned:
            return (
                f"cannot scan {scanned} of its {_counted(inputs, 'input')} into {_counted(outputs, 'output')}"
            )
        expected = {"body": (inputs, outputs)}
    else:
        return None
    for name, (takes, gives) in expected.items():
        graph = node.attributes[name]
        if (len(graph.inputs), len(graph.outputs)) != (takes, gives):
            return (
                f"has a {name} with {_counted(len(graph.inputs), 'input')} and "
                f"{_counted(len(graph.outputs), 'output')}, where it needs {takes} and {gives}"
            )
    return None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def _range_text(allowed: range) -> str:
    if len(allowed) == 1:
        return str(allowed.start)
    return f"at least {allowed.start}" if len(allowed) > 1000 else f"{allowed.start} to {allowed[-1]}"


def _kind(attribute_type: int) -> str:
    return str(AttributeProto.AttributeType.Name(attribute_type)).lower()
