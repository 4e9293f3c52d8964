"""The primitive that multiplies by weights of 2, 4 or 8 bits without laying them out as floats."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.quantized_product import RUN, divide_product
from arenascope.kernels.rows import require_float
from arenascope.units import ceil_div


class Packing(NamedTuple):
    """Each column of the weights is a row of codes, padded to whole blocks, with a scale for each block.

    A byte's first code is in its low bits. With `levels`, the numbers that 4-bit codes stand for, it is in
    the high ones.
    """

    depth: int
    columns: int
    bits: int
    block_size: int
    levels: tuple[float, ...] = ()

    @property
    def blocks(self) -> int:
        return ceil_div(self.depth, self.block_size)


@dataclass(eq=False, kw_only=True)
class PackedMatmul(Step):
    """`out = x @ ((codes - zero_points) * scales).T + bias`. Every tensor is contiguous.

    `zero_points` is like `scales`, or uint8 and packed like the codes. It defaults to the middle code.
    """

    primitive = "packed matmul"

    x: Tensor
    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None
    bias: Tensor | None
    out: Tensor
    packing: Packing

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.x, self.codes, self.scales, self.zero_points, self.bias)))

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        depth, columns, bits, block_size, levels = self.packing
        rows = self.out.size // columns
        groups, constants = divide_product((), rows, columns, depth, device, columns_in_runs=True)
        constants |= {
            "TYPE": self.x.dtype.code,
            "BITS": bits,
            "ZERO_TYPE": self.zero_points.dtype.code if self.zero_points else 0,
            "LEFT_IN_RUNS": depth % RUN == 0 and self.x.offset % 4 == 0,
            "HAS_LEVELS": bool(levels),
        }
        params = {
            "left_values": self.x,
            "codes": self.codes,
            "scales": self.scales,
            "zero_points": self.zero_points,
            "bias": self.bias,
            "result": self.out,
            "batch_sizes": (1, 1, 1),
            "rows": rows,
            "columns": columns,
            "depth": depth,
            "blocks": self.packing.blocks,
            "block_shift": block_size.bit_length() - 1,
            "levels": levels,
        }
        yield Dispatch("packed_matmul", groups, params, constants, self.out.size * depth)


def packed_matmul(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    packing: Packing,
    zero_points: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """The weights' parts may come in any shape of the right size."""
    require_float(x)
    depth, columns, bits, block_size, _ = packing
    if block_size < RUN or block_size.bit_count() != 1:
        raise ModelError(f"its block_size {block_size} is not a power of two of at least {RUN}")
    if x.shape[-1] != depth:
        message = f"its input has {x.shape[-1]} features, and its weights take {depth}"
        raise ShapeError(message, found=x.shape[-1], expected=depth)

    def laid_out(name: str, values: Tensor, dtype: DType, per_column: int) -> Tensor:
        if (values.dtype, values.size) != (dtype, columns * per_column):
            raise ModelError(
                f"its {name} are {values.size} of {values.dtype}, not {columns * per_column} of {dtype}"
            )
        return values if values.is_whole else b.copy(values)

    if zero_points is not None and zero_points.dtype is DType.uint8:
        zero_points = laid_out("zero points", zero_points, DType.uint8, ceil_div(packing.blocks * bits, 8))
    elif zero_points is not None:
        zero_points = laid_out("zero points", zero_points, x.dtype, packing.blocks)
    step = PackedMatmul(
        x=b.contiguous(x),
        codes=laid_out("weights", codes, DType.uint8, packing.blocks * block_size * bits // 8),
        scales=laid_out("scales", scales, x.dtype, packing.blocks),
        zero_points=zero_points,
        bias=bias and laid_out("biases", bias, x.dtype, 1),
        out=b.empty((*x.shape[:-1], columns), x.dtype),
        packing=packing,
    )
    b.emit(step)
    return step.out
