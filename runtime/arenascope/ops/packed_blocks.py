"""DequantizePacked, for the GGUF formats that have one scale for each block of 32 elements."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.kernels.terms import Term, compute
from arenascope.ops.arguments import dtype_of, unsupported_choice
from arenascope.ops.quantization import unpack
from arenascope.ops.registry import op

_BLOCK = 32


class _Format(NamedTuple):
    """A block is its header, then the fifth bits of its codes if they have five, then the rest of them."""

    header_bytes: int  # the scale, then perhaps a number to add
    bits: int
    zero: int = 0
    adds: bool = False
    levels: tuple[float, ...] = ()  # what the codes stand for, where that is not evenly spaced


_FORMATS = {
    "gguf:q4_0": _Format(2, 4, zero=8),
    "gguf:q4_1": _Format(4, 4, adds=True),
    "gguf:q5_0": _Format(2, 5, zero=16),
    "gguf:q5_1": _Format(4, 5, adds=True),
    "gguf:q8_0": _Format(2, 8),
    "gguf:q8_1": _Format(4, 8),
    "gguf:iq4_nl": _Format(
        2, 4, levels=(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
    ),
    "gguf:mxfp4": _Format(1, 4, levels=(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)),
}


def _known_format(node: Node, constants: Mapping[str, Weight]) -> str | None:
    """An empty tensor has no blocks to decode, so any format will do."""
    name = node.attributes["format"]
    if name in _FORMATS or not prod(node.attributes["shape"]):
        return None
    return unsupported_choice("format", name, _FORMATS)


@op("DequantizePacked", since=29, limits=_known_format)
def dequantize_packed(
    b: Builder, x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    dtype = dtype_of(output_dtype)
    if not x.size and not prod(shape):
        return b.full(tuple(shape), 0, dtype)
    layout = _FORMATS[format]
    if shape[-1] % _BLOCK:
        raise ShapeError(f"the rows of {list(shape)} are not whole blocks of {_BLOCK}")
    blocks = b.reshape(x, (prod(shape) // _BLOCK, layout.header_bytes + _BLOCK * layout.bits // 8))
    codes = _codes(b, blocks.narrow(1, layout.header_bytes, _BLOCK * layout.bits // 8), layout.bits)
    if layout.levels:
        codes = gather(b, b.constant(layout.levels, DType.int8), codes, 0)
    if layout.header_bytes == 1:
        scale = Term(2).apply("pow", Term(blocks.narrow(1, 0, 1)) - 128)
    else:
        scale = Term(_half_at(b, blocks, 0))
    real = (Term(codes) - layout.zero) * scale
    return b.reshape(compute(b, real + _half_at(b, blocks, 2) if layout.adds else real, dtype), shape)


def _codes(b: Builder, data: Tensor, bits: int) -> Tensor:
    if bits == 8:
        return b.cast(data, DType.int8)
    codes = unpack(b, data.narrow(1, data.shape[1] - _BLOCK // 2, _BLOCK // 2), 4, in_planes=True)
    if bits == 5:
        codes = b.map("add", codes, b.map("shift_left", unpack(b, data.narrow(1, 0, 4), 1), 4))
    return codes


def _half_at(b: Builder, blocks: Tensor, start: int) -> Tensor:
    low, high = (b.cast(blocks.narrow(1, at, 1), DType.uint16) for at in (start, start + 1))
    return b.reinterpret(b.map("add", low, b.map("shift_left", high, 8)), DType.float16)
