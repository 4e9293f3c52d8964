"""Rewrites the tables at the end of operators.md from the registry: `python docs/operator_table.py`."""

from itertools import groupby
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


def implementation(domain, name, opset):
    if is_supported(domain, name, opset) or (domain, name) == (
        "",
        "Constant",
    ):  # the loader makes it a weight
        return "native"
    schema = find_schema(domain, name, opset)
    return "function body" if schema and has_body(schema) else None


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
    rows, missing = [], []
    for name in sorted(names):
        runs = [
            (how, list(opsets))
            for how, opsets in groupby(
                opsets_of(domain, name), lambda opset, name=name: implementation(domain, name, opset)
            )
        ]
        supported = [(how, opsets) for how, opsets in runs if how]
        for how, (first, *later) in supported:
            rows.append(f"| {name} | {first}{f' to {later[-1]}' if later else ''} | {how} |")
        if not supported:
            missing.append(name)
    parts = [f"### {domain or 'ai.onnx'}"]
    if rows:
        parts.append("\n".join(["| Operator | Opsets | Implementation |", "| --- | --- | --- |", *rows]))
    if missing:
        parts.append(f"Not supported: {', '.join(missing)}.")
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
