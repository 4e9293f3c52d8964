"""Reads an ONNX file into a `Graph`. The only part of Arenascope that imports onnx."""

from arenascope.loader.model_file import ModelFile, PathOrBytes, read
from arenascope.loader.rewritten import serialized
from arenascope.loader.schemas import OLDEST_OPSET

__all__ = ["OLDEST_OPSET", "ModelFile", "PathOrBytes", "read", "serialized"]
