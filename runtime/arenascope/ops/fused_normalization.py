"""The layer norms that ONNX Runtime's optimizer joins with the sums before them."""

from collections.abc import Collection, Sequence
from typing import Annotated

from arenascope.errors import ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather
from arenascope.kernels.norm import normalize
from arenascope.kernels.reduce import reduce
from arenascope.kernels.terms import Term, compute
from arenascope.ops.lanes import before, leading
from arenascope.ops.normalization import row_statistics
from arenascope.ops.operands import Holds, Indexes
from arenascope.ops.quantization import dequantized
from arenascope.ops.registry import MICROSOFT, op

_EPSILON = 1e-12


def _skip_norm(
    b: Builder,
    parts: Sequence[Tensor | None],
    gamma: Tensor,
    beta: Tensor | None,
    epsilon: float,
    asked: Collection[int],
    *,
    centered: bool,
) -> Sequence[Tensor]:
    total, *addends = filter(None, parts)
    for addend in addends:
        total = b.map("add", total, addend.expand(total.shape))
    statistics = (total, total)  # stand-ins for outputs that have no name
    if 1 in asked or 2 in asked:
        statistics = row_statistics(b, total, total.rank - 1, epsilon, centered=centered)
    out = normalize(b, total, -1, epsilon=epsilon, centered=centered, scale=gamma, bias=beta)
    return out, *statistics, total


@op("SkipLayerNormalization", domain=MICROSOFT, lanes=before(-1))
def skip_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
    asked: Collection[int],
) -> Sequence[Tensor]:
    return _skip_norm(b, (x, bias, skip), gamma, beta, epsilon, asked, centered=True)


@op("SkipSimplifiedLayerNormalization", domain=MICROSOFT, lanes=before(-1))
def skip_simplified_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = _EPSILON,
    asked: Collection[int],
) -> Sequence[Tensor]:
    return _skip_norm(b, (x, bias, skip), gamma, None, epsilon, asked, centered=False)


@op(
    "EmbedLayerNormalization",
    domain=MICROSOFT,
    lanes=leading("segment_ids", "mask", broadcast=["position_ids"]),
)
def embed_layer_normalization(
    b: Builder,
    ids: Annotated[Tensor, Indexes("words")],
    segment_ids: Annotated[Tensor, Indexes("segments")] | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Annotated[Tensor, Holds.TOKEN_MASK] | None = None,
    position_ids: Annotated[Tensor, Indexes("positions")] | None = None,
    *,
    epsilon: float = _EPSILON,
    mask_index_type: int = 1,
    asked: Collection[int],
) -> Sequence[Tensor]:
    total = b.map("add", gather(b, words, ids, 0), _position_rows(b, positions, ids, position_ids))
    if segment_ids is not None and segments is not None:
        total = b.map("add", total, gather(b, segments, segment_ids, 0))
    out = normalize(b, total, -1, epsilon=epsilon, scale=gamma, bias=beta)
    return out, _kept_tokens(b, ids, mask if 1 in asked else None), total


@op("QEmbedLayerNormalization", domain=MICROSOFT, lanes=leading("segment_ids", "mask"))
def quantized_embed_layer_normalization(
    b: Builder,
    ids: Annotated[Tensor, Indexes("words")],
    segment_ids: Annotated[Tensor, Indexes("segments")] | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Annotated[Tensor, Holds.TOKEN_MASK] | None,
    *quantization: Tensor,
    epsilon: float = _EPSILON,
    mask_index_type: int = 1,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """`quantization` has the scales of the five quantized inputs, and then their zero points."""

    def real(codes: Tensor, position: int) -> Term:
        return dequantized(codes, quantization[position], quantization[5 + position])

    total = real(gather(b, words, ids, 0), 0) + real(_position_rows(b, positions, ids, None), 1)
    if segment_ids is not None and segments is not None:
        total = Term(compute(b, total, DType.float32)) + real(gather(b, segments, segment_ids, 0), 2)
    summed, scale, bias = (compute(b, term, DType.float32) for term in (total, real(gamma, 3), real(beta, 4)))
    out = normalize(b, summed, -1, epsilon=epsilon, scale=scale, bias=bias)
    return out, _kept_tokens(b, ids, mask if 1 in asked else None)


def _position_rows(b: Builder, table: Tensor, ids: Tensor, position_ids: Tensor | None) -> Tensor:
    if position_ids is not None:
        return gather(b, table, position_ids, 0)
    _, length = ids.shape
    if length > table.shape[0]:
        message = f"its table has {table.shape[0]} positions, and the sequence {length}"
        raise ShapeError(message, found=length, expected=table.shape[0])
    return table.narrow(0, 0, length)


def _kept_tokens(b: Builder, ids: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return b.full(ids.shape[:1], 0, DType.int32)
    return reduce(b, "sum", b.cast(b.map("eq", mask, 1), DType.int32), [1], keepdims=False)
