"""Products of float activations with weights that are quantized in blocks."""

from arenascope.errors import ModelError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.packed_matmul import Packing, packed_matmul
from arenascope.ops.arguments import one_of
from arenascope.ops.registry import MICROSOFT, op

# What the codes of bitsandbytes stand for, by quant_type: FP4, then NF4.
_FP4_MAGNITUDES = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_NF4_NEGATIVE = (-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004)
_NF4_POSITIVE = (0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1)
_LEVELS = (
    (*_FP4_MAGNITUDES, *[-magnitude for magnitude in _FP4_MAGNITUDES]),
    (*_NF4_NEGATIVE, 0, *_NF4_POSITIVE),
)


@op("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    group_indices: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Tensor:
    """`accuracy_level` only permits rounding `x`, which is never done here."""
    one_of("bits", bits, 2, 4, 8)
    one_of("weight_prepacked", weight_prepacked, 0)
    if group_indices is not None:
        raise ModelError("its input g_idx is not supported. Quantize the model without reordering")
    return packed_matmul(b, x, codes, scales, Packing(K, N, bits, block_size), zero_points, bias)


@op("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(
    b: Builder,
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    transB: int = 1,
) -> Tensor:
    one_of("quant_type", quant_type, *range(len(_LEVELS)))
    one_of("transB", transB, 1)
    if K % block_size:
        raise ModelError(
            f"blocks that span rows are not supported: block_size={block_size} must divide K={K}"
        )
    return packed_matmul(b, x, codes, scales, Packing(K, N, 4, block_size, _LEVELS[quant_type]))
