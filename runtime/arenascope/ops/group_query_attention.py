"""ONNX Runtime's GroupQueryAttention, the core of the decoders that its GenAI builder writes."""

from collections.abc import Sequence

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.cache_append import append_to_cache
from arenascope.kernels.gather import gather
from arenascope.ops.arguments import one_of
from arenascope.ops.heads import Scoring, require_cache, split_heads
from arenascope.ops.registry import MICROSOFT, Setting, op
from arenascope.ops.rotary import positions_from, rotate


@op("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Setting,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> Sequence[Tensor]:
    """Exporters take `total_length` from the mask's shape, so reading it is free.

    `last_positions` comes from the mask's contents, and stays on the device.
    """
    one_of("qk_output", qk_output, 0)
    one_of("sliding_window_cache", sliding_window_cache, 0)
    one_of("smooth_softmax", smooth_softmax, 0, -1)
    one_of("k_quant_type", k_quant_type, "NONE")
    one_of("v_quant_type", v_quant_type, "NONE")
    q, k, v = _heads(b, query, key, value, num_heads, kv_num_heads)
    batch, _, count, _ = q.shape
    total = int(b.item(total_length))
    pasts = [past or fresh.narrow(2, 0, 0) for past, fresh in ((past_key, k), (past_value, v))]
    held = pasts[0].shape[2]
    if total != held + count and not count <= total <= held:  # the cache either grows or has room
        message = f"its total length {total} does not go with {count} new tokens and a cache of {held}"
        raise ShapeError(message, found=total, expected=held + count)

    # A first prompt fills the cache from its start, with any padding on its right.
    is_prompt = total == count
    lengths = b.map("add", b.reshape(b.cast(last_positions, DType.int32), (batch,)), 1)
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary=1 needs cos_cache and sin_cache")
        if positions is None and total > cos.shape[0]:
            message = f"its rotary table has {cos.shape[0]} positions, and the sequence {total}"
            raise ShapeError(message, found=total, expected=cos.shape[0])
        if is_prompt:
            first = b.reshape(positions, (positions.size,)).narrow(0, 0, 1) if positions and batch else None
            positions = positions_from(b, first, count) if first and first.size else b.arange(count)
        elif positions is None:
            positions = positions_from(b, b.map("sub", lengths, count), count)
        angles = [gather(b, table, positions, 0) for table in (cos, sin)]
        q, k = (rotate(b, x, angles[0], angles[1], interleaved=bool(rotary_interleaved)) for x in (q, k))

    ends = b.full((batch,), count, DType.int32) if is_prompt else lengths
    presents = []
    for past, fresh in zip(pasts, (k, v), strict=True):
        require_cache(past, fresh)
        presents.append(append_to_cache(b, past, fresh, ends, max(total, held)))
    scoring = Scoring(
        scale,
        softcap=max(softcap, 0.0),
        biases=tuple(filter(None, [attention_bias])),
        behind=local_window_size - 1 if local_window_size > 0 else None,
        ahead=0 if causal else None,
        key_lengths=None if is_prompt and causal else lengths,
    )
    k, v = (present.narrow(2, 0, total) for present in presents)
    return scoring.attend(b, q, k, v), *presents


def _heads(
    b: Builder, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, key_heads: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Without `key` and `value`, the query holds all three side by side."""
    if key is None or value is None:
        packed = split_heads(b, query, heads + 2 * key_heads)
        k, v = (packed.narrow(1, start, key_heads) for start in (heads, heads + key_heads))
        return packed.narrow(1, 0, heads), k, v
    q, k, v = split_heads(b, query, heads), split_heads(b, key, key_heads), split_heads(b, value, key_heads)
    for other in (k, v):
        if other.shape[2] != q.shape[2]:
            message = f"it has {q.shape[2]} new queries and {other.shape[2]} new keys or values"
            raise ShapeError(message, found=other.shape[2], expected=q.shape[2])
    return q, k, v
