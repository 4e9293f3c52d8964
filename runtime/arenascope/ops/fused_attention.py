"""The attention operators that ONNX Runtime's optimizer and quantizer write."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from typing import Annotated, Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.matmul import matmul
from arenascope.kernels.terms import Term, compute
from arenascope.ops.heads import Scoring, after_past, split_heads
from arenascope.ops.lanes import Application, Lane, leading
from arenascope.ops.operands import Holds
from arenascope.ops.quantized_products import matmul_integer_to_float
from arenascope.ops.registry import MICROSOFT, op

_MASK_FILTER = -10000.0


def _mask_biases(b: Builder, mask: Tensor | None, q: Tensor, keys: int, penalty: float) -> tuple[Tensor, ...]:
    """What a padding mask adds to the scores: `penalty` where it hides a key."""
    if mask is None:
        return ()
    batch = q.shape[0]
    if mask.rank in (2, 3):
        visible = Term((mask.unsqueeze(1) if mask.rank == 2 else mask).unsqueeze(1)).apply("gt", 0)
    elif mask.rank == 1 and mask.size in (batch, 2 * batch):
        # Each sequence's end, and then perhaps each one's start.
        limits = b.reshape(mask, (1 if mask.size == batch else 2, batch, 1, 1, 1))
        key = Term(b.arange(keys))
        visible = key.apply("lt", limits.select(0, 0))
        if mask.size != batch:
            visible = visible.apply("and", key.apply("ge", limits.select(0, 1)))
    elif mask.rank == 1 and mask.size != 3 * batch + 2:
        raise ShapeError(
            f"its mask has {mask.size} lengths for a batch of {batch}", found=mask.size, expected=batch
        )
    else:
        raise ModelError(f"a mask of shape {list(mask.shape)} is not supported")
    return (compute(b, visible.apply("where", 0, max(penalty, q.dtype.limits[0])), q.dtype),)


def _self_attention(
    b: Builder,
    projected: Tensor,
    sizes: Sequence[int],
    heads: int,
    past: Tensor | None,
    mask: Tensor | None,
    penalty: float,
    scoring: Scoring,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """`projected` holds queries, keys and values side by side. `past` stacks keys and values."""
    sizes = sizes or [projected.shape[-1] // 3] * 3
    if len(sizes) != 3 or min(sizes) < 1 or sum(sizes) != projected.shape[-1]:
        raise ModelError(f"its weights' {projected.shape[-1]} columns cannot be divided into {list(sizes)}")
    ranges = zip(accumulate(sizes, initial=0), sizes, strict=False)
    q, k, v = (split_heads(b, projected.narrow(2, start, size), heads) for start, size in ranges)
    if past is not None:
        if past.rank != 5 or past.shape[0] != 2:
            raise ShapeError(f"its past {list(past.shape)} is not [2, batch, heads, sequence, head size]")
        scoring.offset = past.shape[3]
        k, v = after_past(b, past.select(0, 0), k), after_past(b, past.select(0, 1), v)
    present = []
    if 1 in asked:
        present.append(b.concat([k.unsqueeze(0), v.unsqueeze(0)], 0).expand((2, *k.shape)))
        k, v = present[0].select(0, 0), present[0].select(0, 1)
    scoring.biases += _mask_biases(b, mask, q, k.shape[2], penalty)
    return scoring.attend(b, q, k, v), *present


def _packed_lanes(call: Application) -> Iterator[Lane]:
    """The past and the present stack keys and values ahead of the batch."""
    inputs = call.by_position({"x": 0, "mask": 0, "attention_bias": 0, "past": 1})
    bias = frozenset(at for at in inputs if call.names[at] == "attention_bias")
    yield Lane(inputs, {at: at for at in call.outputs}, broadcast=bias)


@op("Attention", domain=MICROSOFT, lanes=_packed_lanes, float64=False)
def packed_attention(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Annotated[Tensor, Holds.TOKEN_MASK] | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = _MASK_FILTER,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    asked: Collection[int],
) -> Sequence[Tensor]:
    scoring = Scoring(
        scale, biases=tuple(filter(None, [attention_bias])), ahead=0 if unidirectional else None
    )
    projected = matmul(b, x, weights, bias=bias)
    return _self_attention(
        b, projected, qkv_hidden_sizes, num_heads, past, mask, mask_filter_value, scoring, asked
    )


@op("QAttention", domain=MICROSOFT, lanes=_packed_lanes)
def quantized_attention(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Annotated[Tensor, Holds.TOKEN_MASK] | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = _MASK_FILTER,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    asked: Collection[int],
) -> Sequence[Tensor]:
    scoring = Scoring(scale, ahead=0 if unidirectional else None)
    projected = matmul_integer_to_float(b, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(b, projected, (), num_heads, past, mask, mask_filter_value, scoring, asked)


@op(
    "MultiHeadAttention",
    domain=MICROSOFT,
    lanes=leading("key", "value", "mask", "past_key", "past_value", broadcast=["attention_bias"]),
)
def multi_head_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Annotated[Tensor, Holds.TOKEN_MASK] | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASK_FILTER,
    scale: float = 0.0,
    unidirectional: int = 0,
    asked: Collection[int],
) -> Sequence[Tensor]:
    parts = _unpacked(b, query, key, value, num_heads)
    if bias is not None:
        start = 0
        # Keys and values that come with their heads apart are a cache, which has had its bias.
        for index, part in enumerate(parts[: 1 if key and key.rank == 4 else 3]):
            size = num_heads * part.shape[3]
            if start + size > bias.size:
                raise ShapeError(
                    f"its bias has only {bias.size} elements", found=start + size, expected=bias.size
                )
            parts[index] = b.map(
                "add", part, b.reshape(bias.narrow(0, start, size), (num_heads, 1, part.shape[3]))
            )
            start += size
    q, k, v = parts[0], after_past(b, past_key, parts[1]), after_past(b, past_value, parts[2])
    scoring = Scoring(
        scale,
        biases=(*filter(None, [attention_bias]), *_mask_biases(b, mask, q, k.shape[2], mask_filter_value)),
        offset=past_key.shape[2] if past_key else 0,
        ahead=0 if unidirectional else None,
    )
    scores = [scoring.scores(b, q, k, "masked")] if 3 in asked else []
    return scoring.attend(b, q, k, v), k, v, *scores


def _unpacked(
    b: Builder, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int
) -> list[Tensor]:
    """Queries, keys and values. An input of rank 5 is [batch, position, head, part, feature]."""
    parts = []
    for x in filter(None, (query, key, value)):
        if x.rank == 5:
            parts += [x.select(3, part).move_axis(2, 1) for part in range(min(x.shape[3], 4))]
        else:
            parts.append(x if x.rank == 4 and parts else split_heads(b, x, heads))
    if len(parts) != 3:
        raise ModelError("its inputs do not hold one each of queries, keys and values")
    return parts
