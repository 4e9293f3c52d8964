"""Reads a file that holds one TensorProto, as those of ONNX's test data sets do."""

import os
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import TensorProto

from arenascope.errors import InputError, ModelError
from arenascope.ir.dtype import Array
from arenascope.loader import sniff
from arenascope.loader.blob import Blob, FileBlob
from arenascope.loader.external import DataFiles
from arenascope.loader.fields import UnsupportedTypeError, text
from arenascope.loader.tensors import TensorReader

_MAX_BYTES = 2**31 - 1  # protobuf's limit


def read_tensor(path: str | os.PathLike[str]) -> tuple[str, Array]:
    """The name, which may be empty, and the contents of an ONNX TensorProto file. Raises `InputError`."""
    path = Path(path).absolute()
    try:
        blob = FileBlob(path, path.name)
        tensor = stored_tensor(blob)
    except ModelError as error:
        raise InputError(str(error)) from None
    if tensor is None:
        with blob.open() as stream:
            head = stream.read(sniff.HEAD_BYTES)
        kind = "no ONNX tensor (TensorProto), or is damaged." if head else "empty."
        raise InputError(f"{path.name} is {sniff.lfs_pointer(head) or kind}")
    name = text(tensor.name)
    try:
        return name, TensorReader(blob, [], DataFiles(path)).weight(name, tensor).read()
    except UnsupportedTypeError as error:
        raise InputError(f"{path.name} holds a tensor of the type {error}, which is not supported.") from None
    except ModelError as error:
        if tensor.data_location == TensorProto.EXTERNAL:
            raise InputError(f"{path.name}: {error}") from None
        raise InputError(
            f"{path.name} is damaged: its data does not fill the shape {list(tensor.dims)}."
        ) from None


def stored_tensor(blob: Blob, max_bytes: int = _MAX_BYTES) -> TensorProto | None:
    """None for a file of another kind."""
    if blob.size() > max_bytes:
        return None
    with blob.open() as stream:
        try:
            tensor = TensorProto.FromString(stream.read())
        except DecodeError:
            return None
    size = tensor.ByteSize()
    tensor.DiscardUnknownFields()
    return tensor if tensor.data_type and tensor.ByteSize() == size else None
