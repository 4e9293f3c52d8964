"""Checks of element types that several primitives and operators share. An operand that is None passes."""

from arenascope.errors import ModelError
from arenascope.ir.dtype import REALS, DType
from arenascope.ir.tensor import Tensor


def require_float(*tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dtype not in REALS:
            raise ModelError(f"only float32, float16 and bfloat16 tensors are supported, not {tensor.dtype}")


def require_type(dtype: DType, *tensors: Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dtype is not dtype:
            raise ModelError(f"its operands mix {dtype} and {tensor.dtype}")
