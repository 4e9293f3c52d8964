"""Reads an ONNX file into a `Graph`. The only part of Arenascope that imports onnx."""

from arenascope.loader.model_file import ModelFile, PathOrBytes, RefusedError, read
from arenascope.loader.rewritten import needs_data_file, save, serialized
from arenascope.loader.schemas import OLDEST_OPSET
from arenascope.loader.tensor_file import read_tensor

__all__ = [
    "OLDEST_OPSET",
    "ModelFile",
    "PathOrBytes",
    "RefusedError",
    "needs_data_file",
    "read",
    "read_tensor",
    "save",
    "serialized",
]
