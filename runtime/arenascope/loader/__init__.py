"""Reads an ONNX file into a `Graph`. The only part of Arenascope that imports onnx."""

from arenascope.loader.model_file import ModelFile, PathOrBytes, RefusedError, read
from arenascope.loader.rewritten import DataFile, Resized, needs_data_file, serialized, write
from arenascope.loader.schemas import OLDEST_OPSET
from arenascope.loader.tensor_file import read_tensor

__all__ = [
    "OLDEST_OPSET",
    "DataFile",
    "ModelFile",
    "PathOrBytes",
    "RefusedError",
    "Resized",
    "needs_data_file",
    "read",
    "read_tensor",
    "serialized",
    "write",
]
