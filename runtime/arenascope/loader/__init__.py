"""Reads an ONNX file into a `Graph`. The only part of Arenascope that imports onnx."""

from arenascope.loader.model_file import ModelFile, PathOrBytes, read

__all__ = ["ModelFile", "PathOrBytes", "read"]
