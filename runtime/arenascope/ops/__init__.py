"""ONNX operators, a module for each family, written against the primitives."""

import importlib
import pkgutil

from arenascope.ops.registry import is_supported
from arenascope.ops.support import refusal

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["is_supported", "refusal"]
