"""Arrays and signatures, to and from the form in which they travel."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from arenascope import InputError, TensorInfo
from arenascope_app.ort.ort_child.wire import STRING, Tensor

DTYPES: dict[int, np.dtype[Any]] = {  # by ONNX's number for the type
    number: np.dtype(kind)
    for number, kind in enumerate(
        (
            *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool", "float16"),
            *("float64", "uint32", "uint64", "complex64", "complex128", ml_dtypes.bfloat16),
            *(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz),
            *(ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz),
        ),
        start=1,
    )
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def packed(name: str, array: NDArray[Any]) -> Tensor:
    if array.dtype.kind in "OSU":
        texts = [
            each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in array.flat
        ]
        return Tensor(name, STRING, array.shape, texts)
    if array.dtype not in _NUMBERS:
        raise InputError(f"Input {name} is of type {array.dtype}, which cannot be handed to ONNX Runtime.")
    return Tensor(name, _NUMBERS[array.dtype], array.shape, np.ravel(array).view(np.uint8).data)


def unpacked(tensor: Tensor) -> NDArray[Any]:
    return np.frombuffer(tensor.data, DTYPES[tensor.element_type]).reshape(tensor.shape)


def described(name: str, element_type: int, shape: Sequence[int | str | None] | None) -> TensorInfo:
    """The type of what is no tensor, and a size that has neither number nor name, is `?`."""
    dtype = "string" if element_type == STRING else str(DTYPES.get(element_type, "?"))
    return TensorInfo(
        name, dtype, None if shape is None else tuple("?" if each is None else each for each in shape)
    )
