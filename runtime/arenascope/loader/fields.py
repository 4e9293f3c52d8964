"""Reads the small fields of ONNX's messages: text, element types and declared values."""

from onnx import TensorProto, ValueInfoProto

from arenascope.errors import ModelError
from arenascope.ir.dtype import BY_CODE, DType
from arenascope.ir.graph import Dim, Value
from arenascope.limits import MAX_RANK

_PLACEHOLDERS = frozenset({"", "?", "*", "none", "null", "-1", "unk", "unknown", "dynamic"})
_TYPE_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}


class UnsupportedTypeError(Exception):
    """The message is the name of a type that the runtime does not have."""


def text(field: str | bytes) -> str:
    """A string field. Protobuf hands over bytes where the file's are not UTF-8."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def domain_name(field: str | bytes) -> str:
    return "" if field in ("", "ai.onnx") else text(field)


def operator_name(domain: str, op_type: str) -> str:
    return f"{domain}.{op_type}" if domain else op_type


def element_type(code: int) -> DType:
    if code not in BY_CODE:
        raise UnsupportedTypeError(_TYPE_NAMES.get(code, f"number {code}"))
    return BY_CODE[code]


def require_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ModelError(f"{name} has {rank} axes, and the limit is {MAX_RANK}.")


def declared_value(name: str, declared: ValueInfoProto) -> Value:
    kind = declared.type.WhichOneof("value")
    if kind is None:
        return Value(name)
    if kind != "tensor_type":
        raise UnsupportedTypeError(kind.removesuffix("_type").replace("_", " "))
    tensor = declared.type.tensor_type
    dtype = element_type(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return Value(name, dtype)
    require_rank(name, len(tensor.shape.dim))
    shape = (
        _size(dim.dim_value) if dim.HasField("dim_value") else _named_size(text(dim.dim_param).strip())
        for dim in tensor.shape.dim
    )
    return Value(name, dtype, tuple(shape))


def is_whole_number(written: str) -> bool:
    """One that int64 is sure to hold."""
    return written.isascii() and written.isdigit() and len(written) < 19


def _size(value: int) -> Dim:
    return value if value >= 0 else None


def _named_size(name: str) -> Dim:
    if is_whole_number(name):
        return int(name)
    return None if name.lower() in _PLACEHOLDERS else name
