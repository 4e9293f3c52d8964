"""Weights that a product decodes as it loads them: the host's side of packed_weights.glsl."""

from typing import Any, NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float
from arenascope.kernels.quantized_product import RUN
from arenascope.units import ceil_div

_NO_BLOCKS_SHIFT = 31


class Packing(NamedTuple):
    """Each column of the weights is a row of codes, padded to whole blocks, with a scale for each block.

    Without a `block_size`, a row is one block. A byte's first code is in its low bits. With `levels`, the
    numbers that 4-bit codes stand for, it is in the high ones.
    """

    depth: int
    columns: int
    bits: int
    block_size: int | None = None
    levels: tuple[float, ...] = ()

    @property
    def blocks(self) -> int:
        return ceil_div(self.depth, self.block_size) if self.block_size else 1

    @property
    def row_codes(self) -> int:
        return self.blocks * self.block_size if self.block_size else self.depth


class PackedWeights(NamedTuple):
    """`(codes - zero_points) * scales`, and a bias for each column. Without `scales`, the codes are floats.

    `zero_points` is like `scales`, or uint8 and packed like the codes. It defaults to the middle code.
    """

    packing: Packing
    codes: Tensor
    scales: Tensor | None = None
    zero_points: Tensor | None = None
    bias: Tensor | None = None

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.codes, self.scales, self.zero_points, self.bias)))

    def laid_out(self, b: Builder, x: Tensor, matrices: int = 1) -> "PackedWeights":
        """Checked against the rows `x`, and contiguous. The parts may come in any shape of the right size."""
        require_float(x)
        packing = self.packing
        if x.shape[-1] != packing.depth:
            message = f"its input has {x.shape[-1]} features, and its weights take {packing.depth}"
            raise ShapeError(message, found=x.shape[-1], expected=packing.depth)

        def part(name: str, values: Tensor, dtype: DType, per_column: int) -> Tensor:
            size = matrices * packing.columns * per_column
            if (values.dtype, values.size) != (dtype, size):
                raise ModelError(f"its {name} are {values.size} of {values.dtype}, not {size} of {dtype}")
            return values if values.is_whole else b.copy(values)

        bias = self.bias and part("biases", self.bias, x.dtype, 1)
        if self.scales is None:
            return PackedWeights(packing, part("weights", self.codes, x.dtype, packing.depth), bias=bias)
        block_size = packing.block_size
        if block_size is not None and (block_size < RUN or block_size.bit_count() != 1):
            raise ModelError(f"its block_size {block_size} is not a power of two of at least {RUN}")
        if packing.row_codes % RUN:
            raise ModelError(f"rows of {packing.depth} weights are not supported, only multiples of {RUN}")
        zero_points = self.zero_points
        if zero_points is not None and zero_points.dtype is DType.uint8:
            packed_bytes = ceil_div(packing.blocks * packing.bits, 8)
            zero_points = part("zero points", zero_points, DType.uint8, packed_bytes)
        elif zero_points is not None:
            zero_points = part("zero points", zero_points, x.dtype, packing.blocks)
        codes = part("weights", self.codes, DType.uint8, packing.row_codes * packing.bits // 8)
        scales = part("scales", self.scales, x.dtype, packing.blocks)
        return PackedWeights(packing, codes, scales, zero_points, bias)

    def constants(self, x: Tensor) -> dict[str, int | bool]:
        return {
            "TYPE": x.dtype.code,
            "BITS": self.packing.bits,
            "ZERO_TYPE": self.zero_points.dtype.code if self.zero_points else 0,
            "LEFT_IN_RUNS": self.packing.depth % RUN == 0 and x.offset % 4 == 0,
            "HAS_LEVELS": bool(self.packing.levels),
        }

    def params(self, x: Tensor) -> dict[str, Any]:
        packing = self.packing
        return {
            "left_values": x,
            "codes": self.codes,
            "scales": self.scales,
            "zero_points": self.zero_points,
            "bias": self.bias,
            "columns": packing.columns,
            "depth": packing.depth,
            "blocks": packing.blocks,
            "block_shift": packing.block_size.bit_length() - 1 if packing.block_size else _NO_BLOCKS_SHIFT,
            "row_runs": packing.row_codes // RUN,
            "levels": packing.levels,
        }
