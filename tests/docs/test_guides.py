"""The commands in the manual's `console` blocks print what the blocks show. A line of `...` is any lines."""

import doctest
import platform
import re
import shlex
import subprocess
import sys

import pytest

from support.examples import DOCS, examples  # noqa: F401

BLOCKS = [
    pytest.param(bool(measured), command, shown, id=f"{page.stem} {command.split()[0]}")
    for page in sorted(DOCS.glob("*.md"))
    for measured, command, shown in re.findall(
        r"```console( measured)?\n\$ arenascope (.*?)\n(.*?)```", page.read_text(encoding="utf-8"), re.S
    )
]
FIGURE = re.compile(r"(?<![\w:=])\d[\d.]*(?:e-\d+)?(?: [KMG]iB)?")


@pytest.mark.parametrize(("is_measured", "command", "shown"), BLOCKS)
def test_a_command_prints_what_is_shown(examples, is_measured, command, shown):  # noqa: F811
    arguments = [sys.executable if word == "python" else word for word in shlex.split(command)]
    done = subprocess.run(
        [sys.executable, "-m", "arenascope_app", *arguments],
        cwd=examples,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=False,
    )
    printed, pattern = done.stdout, shown.replace("...\n", "...")
    # Times vary, and ONNX Runtime's kernels take other scratch on other kinds of processor.
    if is_measured or ("onnxruntime" in command and platform.machine() not in ("x86_64", "AMD64")):
        printed, pattern = FIGURE.sub("#", printed), FIGURE.sub("#", pattern)
    assert doctest.OutputChecker().check_output(pattern, printed, doctest.ELLIPSIS), done.stdout


def test_the_leaking_lines_are_those_of_the_example():
    (quoted,) = re.findall(r"```python\n(.*?)```", (DOCS / "guide-leak.md").read_text(encoding="utf-8"), re.S)
    assert quoted in (DOCS / "examples/serve.py").read_text(encoding="utf-8")
