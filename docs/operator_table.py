"""Rewrites the lists at the end of operators.md from the registry: `python docs/operator_table.py`."""

from pathlib import Path

import onnx

from arenascope.loader.functions import has_body
from arenascope.loader.schemas import NEWEST_OPSET, OLDEST_OPSET, find_schema
from arenascope.ops import is_supported
from arenascope.ops.registry import FUSED, OPERATORS

PAGE = Path(__file__).with_name("operators.md")
MARKER = f"<!-- docs/{Path(__file__).name} writes what follows. -->\n"
VERSION_NOTE = (
    f"As of onnx {'.'.join(onnx.__version__.split('.')[:2])}, whose newest opset is {NEWEST_OPSET}."
)


def runs(domain, name, opset):
    is_weight = (domain, name) == ("", "Constant")  # the loader makes it one
    schema = find_schema(domain, name, opset)
    return is_supported(domain, name, opset) or is_weight or bool(schema and has_body(schema))


def opsets_of(domain, name):
    """Those in which the operator exists."""
    if domain:
        versions = [
            schema.since_version
            for schema in onnx.defs.get_all_schemas_with_history()
            if (schema.domain, schema.name) == (domain, name)
        ]
        return sorted(versions) or [1]
    newest = find_schema(domain, name, NEWEST_OPSET)
    last = newest.native.since_version - 1 if newest and newest.native.deprecated else NEWEST_OPSET
    return [
        opset for opset in range(OLDEST_OPSET, last + 1) if not newest or find_schema(domain, name, opset)
    ]


def section(domain, names):
    supported, missing = [], []
    for name in sorted(names):
        existing = opsets_of(domain, name)
        if not (opsets := [opset for opset in existing if runs(domain, name, opset)]):
            missing.append(name)
        else:
            supported.append(name if opsets == existing else f"{name} (opsets {opsets[0]} to {opsets[-1]})")
    parts = [f"### {domain or 'ai.onnx'}"]
    parts += [f"{', '.join(supported)}."] if supported else []
    parts += [f"Not supported: {', '.join(missing)}."] if missing else []
    return "\n\n".join(parts)


def tables():
    known = {(schema.domain, schema.name) for schema in onnx.defs.get_all_schemas_with_history()} | set(
        OPERATORS
    )
    domains = sorted({domain for domain, _ in known} - {FUSED})
    sections = [section(domain, [name for within, name in known if within == domain]) for domain in domains]
    return "\n" + "\n\n".join([VERSION_NOTE, *sections]) + "\n"


if __name__ == "__main__":
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    PAGE.write_text(introduction + MARKER + tables(), encoding="utf-8", newline="\n")
