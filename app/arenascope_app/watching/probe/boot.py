"""Copied beside the probe as `sitecustomize`, which Python imports as it starts."""

from __future__ import annotations

import importlib
import os
import sys
from contextlib import suppress
from typing import Any

_FOLDER = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every Python that the program starts


class _AfterImport:
    """Lets the usual finders find onnxruntime, and sets the hooks once it has been loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "onnxruntime":
            return None
        later: list[Any] = sys.meta_path[sys.meta_path.index(self) + 1 :]
        for finder in later:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                with suppress(Exception):
                    spec.loader.exec_module = _hooking(spec.loader.exec_module)
                return spec
        return None


def _hooking(execute: Any) -> Any:
    def exec_module(module: Any) -> None:
        execute(module)
        if module.__name__ == "onnxruntime":
            with suppress(Exception):
                importlib.import_module("arenascope_probe.hooks").install(module, _FOLDER)

    return exec_module


def _start() -> None:
    with suppress(Exception):
        importlib.import_module("arenascope_probe")
        sys.meta_path.insert(0, _AfterImport())
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # the one that this has been standing in front of
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _start()
