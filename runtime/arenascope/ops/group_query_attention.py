"""ONNX Runtime's GroupQueryAttention, the core of the decoders that its GenAI builder writes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.ir.weight import Weight
from arenascope.kernels.builder import Builder
from arenascope.kernels.cache_append import append_to_cache
from arenascope.kernels.gather import gather
from arenascope.kernels.norm import normalize
from arenascope.ops.heads import Scoring, require_cache, split_heads
from arenascope.ops.lanes import leading
from arenascope.ops.operands import Capacity, Holds, Indexes, Setting, Unsupported
from arenascope.ops.registry import MICROSOFT, op
from arenascope.ops.rotary import positions_from, rotate
from arenascope.ops.sliding_cache import slide


def _limits(node: Node, constants: Mapping[str, Weight]) -> str | None:
    if not node.attributes.get("sliding_window_cache"):
        return None
    if node.attributes.get("local_window_size", -1) < 1 or not node.attributes.get("causal", 1):
        return "sliding_window_cache=1 needs causal attention and a local_window_size"
    return "attention_bias is not supported with sliding_window_cache=1" if any(node.inputs[10:11]) else None


def _window(attributes: Mapping[str, Any]) -> int:
    """The room of a cache that drops old positions."""
    return int(attributes["local_window_size"]) if attributes.get("sliding_window_cache") else 0


@op(
    "GroupQueryAttention",
    domain=MICROSOFT,
    limits=_limits,
    lanes=leading(
        "key", "value", "past_key", "past_value", "last_positions", "positions", broadcast=["attention_bias"]
    ),
)
def group_query_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Annotated[Tensor, Capacity(2, _window)] | None,
    past_value: Tensor | None,
    last_positions: Annotated[Tensor, Holds.LAST_POSITION],
    total_length: Annotated[Setting, Holds.TOTAL_LENGTH],
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Annotated[Tensor, Indexes("cos")] | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Unsupported = None,
    v_scale: Unsupported = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Unsupported = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    k_norm_epsilon: float | None = None,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: Literal[0, 1] = 0,
    smooth_softmax: Literal[-1, 0, 1] = 0,
    softcap: float = 0.0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> Sequence[Tensor]:
    """Exporters take `total_length` from the mask's shape, so reading it is free.

    `last_positions` comes from the mask's contents, and stays on the device.
    """
    q, k, v = _heads(b, query, key, value, num_heads, kv_num_heads)
    if q_norm_weight is not None:
        q = normalize(
            b, q, -1, epsilon=q_norm_epsilon or qk_norm_epsilon, centered=False, scale=q_norm_weight
        )
    if k_norm_weight is not None:
        k = normalize(
            b, k, -1, epsilon=k_norm_epsilon or qk_norm_epsilon, centered=False, scale=k_norm_weight
        )
    batch, _, count, _ = q.shape
    total = b.item(total_length)
    pasts = [past or fresh.narrow(2, 0, 0) for past, fresh in ((past_key, k), (past_value, v))]
    held = pasts[0].shape[2]
    has_room = count <= total and (sliding_window_cache or total <= held)
    if total != held + count and not has_room:  # the cache either grows or has room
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
    for past, fresh in zip(pasts, (k, v), strict=True):
        require_cache(past, fresh)
    if sliding_window_cache:
        (k, v), presents, lengths = slide(b, pasts, (k, v), ends, lengths, local_window_size)
    else:
        pairs = zip(pasts, (k, v), strict=True)
        presents = [append_to_cache(b, past, fresh, ends, max(total, held)) for past, fresh in pairs]
        k, v = (present.narrow(2, 0, total) for present in presents)
    scoring = Scoring(
        scale,
        softcap=max(softcap, 0.0),
        biases=tuple(filter(None, [attention_bias])),
        behind=local_window_size - 1 if local_window_size > 0 else None,
        ahead=0 if causal else None,
        key_lengths=None if is_prompt and causal else lengths,
        sinks=head_sink or (b.constant([0], q.dtype) if smooth_softmax == 1 else None),
    )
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
