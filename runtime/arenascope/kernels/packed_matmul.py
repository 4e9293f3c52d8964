"""The primitive that multiplies by weights of 2, 4 or 8 bits without laying them out as floats."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.packed_weights import PackedWeights
from arenascope.kernels.quantized_product import divide_product


@dataclass(eq=False, kw_only=True)
class PackedMatmul(Step):
    """`out = x @ weights.T + bias`. Every tensor is contiguous."""

    primitive = "packed matmul"

    x: Tensor
    weights: PackedWeights
    out: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return self.x, *self.weights.tensors

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    @property
    def products(self) -> int:
        return self.x.shape[-1]

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        depth, columns, *_ = self.weights.packing
        rows = self.out.size // columns
        groups, constants = divide_product((), rows, columns, depth, device, columns_in_runs=True)
        params = self.weights.params(self.x) | {"result": self.out, "batch_sizes": (1, 1, 1), "rows": rows}
        constants |= self.weights.constants(self.x)
        yield Dispatch("packed_matmul", groups, params, constants, self.out.size * depth)


def packed_matmul(b: Builder, x: Tensor, weights: PackedWeights) -> Tensor:
    laid_out = weights.laid_out(b, x)
    out = b.empty((*x.shape[:-1], weights.packing.columns), x.dtype)
    b.emit(PackedMatmul(x=b.contiguous(x), weights=laid_out, out=out))
    return out
