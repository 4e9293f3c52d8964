"""ONNX operators, a module for each family, written against the primitives."""

import importlib
import pkgutil

from arenascope.ops.registry import is_supported
from arenascope.ops.support import data_inputs, gives_first_float_type, handed_inputs, lacks_float64, refusal

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = [
    "data_inputs",
    "gives_first_float_type",
    "handed_inputs",
    "is_supported",
    "lacks_float64",
    "refusal",
]
