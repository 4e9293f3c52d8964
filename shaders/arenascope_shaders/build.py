"""Compiles the shaders whose sources changed: `python -m arenascope_shaders.build [NAME...]`.

Needs glslc from shaderc 2024 or later (older ones lack cooperative matrices), on PATH or named by GLSLC.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from arenascope_shaders.reflect import Module
from arenascope_shaders.shader import BUILT

SOURCES = Path(__file__).parent / "glsl"


def shader_names() -> list[str]:
    return sorted(path.stem for path in SOURCES.glob("*.comp"))


def source_text(name: str) -> str:
    """The shader's text followed by that of everything it includes."""
    files, texts = [f"{name}.comp"], []
    for file in files:
        texts.append((SOURCES / file).read_text(encoding="utf-8"))
        files += [found for found in re.findall(r'#include "(.+?)"', texts[-1]) if found not in files]
    return "".join(texts)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def is_stale(name: str) -> bool:
    manifest = BUILT / f"{name}.json"
    if not manifest.exists():
        return True
    return bool(json.loads(manifest.read_bytes())["sources_sha256"] != _digest(source_text(name)))


def build(name: str, compiler: str) -> None:
    def compile_with(flag: str) -> bytes:
        command = [compiler, "--target-env=vulkan1.2", "-Werror", flag, f"{name}.comp", "-o", "-"]
        return subprocess.run(command, cwd=SOURCES, stdout=subprocess.PIPE, check=True).stdout

    text = source_text(name)
    # Optimizing strips the names, so the interface is read from a plain build.
    manifest = Module(compile_with("-O0")).interface()
    manifest["enums"] = {key: int(n) for key, n in re.findall(r"^const uint (\w+) = (\d+);", text, re.M)}
    manifest["sources_sha256"] = _digest(text)
    (BUILT / f"{name}.spv").write_bytes(compile_with("-O"))
    (BUILT / f"{name}.json").write_bytes(json.dumps(manifest).encode() + b"\n")


def main(names: list[str]) -> int:
    compiler = os.environ.get("GLSLC") or shutil.which("glslc")
    if compiler is None:
        print("glslc was not found: install shaderc, or set GLSLC to its path.", file=sys.stderr)
        return 1
    for name in names or filter(is_stale, shader_names()):
        print(name)
        try:
            build(name, compiler)
        except subprocess.CalledProcessError:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
