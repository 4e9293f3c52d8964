"""The determinant primitive."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import MAX_LOOP, for_each


@dataclass(eq=False, kw_only=True)
class Determinant(Step):
    """Eliminates in `matrices`, a contiguous float32 copy that it ruins."""

    primitive = "determinant"

    matrices: Tensor
    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.matrices,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out, self.matrices)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        size = self.matrices.shape[-1]
        for column in range(size):
            params = {"matrices": self.matrices, "result": self.out, "size": size, "column": column}
            yield for_each("determinant", self.out.size, params, {"PIVOT": True}, 4 * size)
            if left := size - column - 1:
                yield for_each("determinant", self.out.size * left * left, params, {"PIVOT": False}, 4)


def determinant(b: Builder, x: Tensor) -> Tensor:
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"its input {list(x.shape)} does not end in square matrices")
    if x.dtype is DType.float64 or 2 * x.shape[-1] > MAX_LOOP:
        raise ModelError(f"it is not supported for {x.dtype} matrices of size {x.shape[-1]}")
    if not x.size:
        return b.full(x.shape[:-2], 1, x.dtype)
    out = b.empty(x.shape[:-2], DType.float32)
    b.emit(Determinant(matrices=b.copy(b.cast(x, DType.float32)), out=out))
    return b.cast(out, x.dtype)
