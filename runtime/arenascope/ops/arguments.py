"""Checks and conversions of arguments that many operators share."""

from collections.abc import Iterable

from arenascope.errors import ModelError
from arenascope.ir.dtype import BY_CODE, DType


def axis_index(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} does not exist in a tensor of rank {rank}")
    return axis % rank


def axis_indices(axes: Iterable[int], rank: int) -> list[int]:
    indices = [axis_index(axis, rank) for axis in axes]
    if len(set(indices)) != len(indices):
        raise ModelError(f"an axis is named twice in {indices}")
    return indices


def dtype_of(code: int) -> DType:
    """The type that an attribute names by ONNX's number."""
    if code not in BY_CODE:
        raise ModelError(f"ONNX element type {code} is not supported")
    return BY_CODE[code]


def one_of(name: str, value: object, *supported: object) -> None:
    """For a value whose support depends on shapes or types. Others are annotated (see `Operator`)."""
    if value not in supported:
        raise ModelError(unsupported_choice(name, value, supported))


def unsupported_choice(name: str, value: object, supported: Iterable[object]) -> str:
    return f"{name}={value!r} is not supported, only {', '.join(map(repr, supported))}"
