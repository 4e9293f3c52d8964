"""Element types."""

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class DType(Enum):
    """An element type. Its `code` is ONNX's number for it, which the shaders use too.

    On the host a 4-bit element takes a whole int8 or uint8; on the device two share a byte, low half first.
    """

    float32 = (1, 32, "float32")
    uint8 = (2, 8, "uint8")
    int8 = (3, 8, "int8")
    uint16 = (4, 16, "uint16")
    int16 = (5, 16, "int16")
    int32 = (6, 32, "int32")
    int64 = (7, 64, "int64")
    bool = (9, 8, "bool")
    float16 = (10, 16, "float16")
    float64 = (11, 64, "float64")
    uint32 = (12, 32, "uint32")
    uint64 = (13, 64, "uint64")
    bfloat16 = (16, 16, ml_dtypes.bfloat16)
    uint4 = (21, 4, "uint8")
    int4 = (22, 4, "int8")

    def __init__(self, code: int, bits: int, host_type: DTypeLike) -> None:
        self.code = code
        self.bits = bits
        self.numpy: np.dtype[Any] = np.dtype(host_type)
        self.is_float = "float" in self.numpy.name
        self.is_integer = self.numpy.kind in "iu"

    def __str__(self) -> str:
        return self.name

    def nbytes(self, elements: int) -> int:
        """The bytes that so many elements take on the device."""
        return (elements * self.bits + 7) // 8

    @property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and highest finite value."""
        if self.is_float:
            largest = float(ml_dtypes.finfo(self.numpy).max)  # type: ignore[no-untyped-call]
            return -largest, largest
        if not self.is_integer:
            return 0, 1
        if self.numpy.kind == "u":
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1


HALVES = (DType.float16, DType.bfloat16)
REALS = (DType.float32, *HALVES)
"""The types that the neural kernels take. They compute in float32."""

BY_CODE = {dtype.code: dtype for dtype in DType}
BY_NUMPY = {dtype.numpy: dtype for dtype in DType if dtype.bits >= 8}


def device_bytes(array: Array, dtype: DType) -> NDArray[np.uint8]:
    """The host `array` as the flat bytes that the device holds."""
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if dtype.bits >= 8:
        return flat
    packed = flat[0::2] & np.uint8(0xF)
    packed[: flat.size // 2] |= flat[1::2] << np.uint8(4)
    return packed


def host_array(raw: NDArray[np.uint8], dtype: DType, shape: tuple[int, ...]) -> Array:
    """The inverse of `device_bytes`. Shares memory with `raw` where it can."""
    if dtype.bits >= 8:
        return raw.view(dtype.numpy).reshape(shape)
    # Shifting a signed byte down extends the sign of its high half.
    halves: Array = np.stack([raw << np.uint8(4), raw], axis=-1).view(dtype.numpy) >> 4
    return halves.reshape(-1)[: int(np.prod(shape, dtype=np.int64))].reshape(shape)
