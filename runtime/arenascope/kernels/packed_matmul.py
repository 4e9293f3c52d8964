"""The primitive that multiplies by weights of 2, 4 or 8 bits without laying them out as floats."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.quantized_product import RUN, divide_product


@dataclass(eq=False, kw_only=True)
class PackedMatmul(Step):
    """`out = x @ ((codes - zero_points) * scales).T + bias`. Every tensor is contiguous.

    `codes` is uint8 [columns, blocks, bytes] and starts on a multiple of `RUN` bytes; `scales` is
    [columns, blocks]. `zero_points` is like `scales`, or uint8 and packed like the codes; without it the zero
    point is the middle code.
    """

    primitive = "packed_matmul"

    x: Tensor
    codes: Tensor
    scales: Tensor
    zero_points: Tensor | None
    bias: Tensor | None
    out: Tensor
    bits: int

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple(filter(None, (self.x, self.codes, self.scales, self.zero_points, self.bias)))

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        columns, blocks, block_bytes = self.codes.shape
        rows, depth = self.out.size // columns, self.x.shape[-1]
        groups, constants = divide_product((), rows, columns, depth, device, columns_in_runs=True)
        constants |= {
            "TYPE": self.x.dtype.code,
            "BITS": self.bits,
            "ZERO_TYPE": self.zero_points.dtype.code if self.zero_points else 0,
            "LEFT_IN_RUNS": depth % RUN == 0 and self.x.offset % 4 == 0,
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
            "blocks": blocks,
            "block_shift": (block_bytes * 8 // self.bits).bit_length() - 1,
        }
        yield Dispatch("packed_matmul", groups, params, constants, self.out.size * depth)
