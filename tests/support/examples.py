"""The files that the guides use."""

import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def examples(tmp_path):
    runpy.run_path(str(DOCS / "examples/make.py"))["write_examples"](tmp_path / "examples")
    return tmp_path / "examples"
