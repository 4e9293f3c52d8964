"""Products of float activations with weights that are quantized in blocks."""

from collections.abc import Mapping
from typing import Literal

from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.kernels.packed_matmul import packed_matmul
from arenascope.kernels.packed_weights import PackedWeights, Packing
from arenascope.ops.lanes import rows
from arenascope.ops.operands import Scale, Unsupported
from arenascope.ops.registry import MICROSOFT, op

# What the codes of bitsandbytes stand for, by quant_type: FP4, then NF4.
_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_NF4_NEGATIVE = (-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004)
_NF4_POSITIVE = (0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1)
_LEVELS = (
    (*_FP4_MAGNITUDES, *[-magnitude for magnitude in _FP4_MAGNITUDES]),
    (*_NF4_NEGATIVE, 0, *_NF4_POSITIVE),
)


@op("MatMulNBits", domain=MICROSOFT, lanes=rows)
def matmul_n_bits(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Scale,
    zero_points: Tensor | None = None,
    g_idx: Unsupported = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    """`accuracy_level` only permits rounding `x`, which is never done here."""
    return packed_matmul(
        b, x, PackedWeights(Packing(K, N, bits, block_size), codes, scales, zero_points, bias)
    )


def _blocks_within_rows(node: Node, constants: Mapping[str, Weight]) -> str | None:
    depth, block_size = node.attributes["K"], node.attributes["block_size"]
    if depth % block_size:
        return f"blocks that span rows are not supported: block_size={block_size} must divide K={depth}"
    return None


@op("MatMulBnb4", domain=MICROSOFT, limits=_blocks_within_rows, lanes=rows)
def matmul_bnb4(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: int = 0,
    transB: Literal[1] = 1,
) -> Tensor:
    return packed_matmul(
        b, x, PackedWeights(Packing(K, N, 4, block_size, _LEVELS[quant_type]), codes, scales)
    )
