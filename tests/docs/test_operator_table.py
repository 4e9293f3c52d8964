"""The operator tables in the manual are those of the registry."""

import runpy
from pathlib import Path

import pytest


def test_the_operator_tables_are_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "operator_table.py"))
    written = script["PAGE"].read_text(encoding="utf-8").partition(script["MARKER"])[2]
    if written.lstrip().startswith("As of onnx") and script["VERSION_NOTE"] not in written:
        pytest.skip("the tables describe another version of onnx")
    assert written == script["tables"](), "run `python docs/operator_table.py`"
