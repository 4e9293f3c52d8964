"""The layers of decoders that carry a state of fixed size instead of a cache."""

from collections.abc import Collection, Sequence
from math import sqrt
from typing import Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float
from arenascope.kernels.convolution import convolve
from arenascope.kernels.launch import MAX_LOOP
from arenascope.kernels.linear_attention import LinearAttention, loops_per_token
from arenascope.kernels.window import sliding_window
from arenascope.ops.heads import split_heads
from arenascope.ops.registry import MICROSOFT, op


def _require_state(past: Tensor | None, shape: Shape) -> None:
    if past is not None and past.shape != shape:
        message = f"its state is {list(past.shape)}, not {list(shape)}"
        raise ShapeError(message, found=past.shape[0], expected=shape[0])


@op("LinearAttention", since=27)
@op("LinearAttention", domain=MICROSOFT)
def linear_attention(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    rate: Tensor | None = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    state_window: Literal[0] = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    v_num_heads: int = 0,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """`chunk_size` is only a hint."""
    if ("gated" in update_rule, "delta" in update_rule) != (decay is not None, rate is not None):
        raise ModelError(f"its inputs decay and beta are not those that update_rule={update_rule!r} takes")
    require_float(query, past)
    heads = v_num_heads or kv_num_heads
    readers = max(q_num_heads, heads)
    if (
        min(q_num_heads, kv_num_heads, heads) < 1
        or heads % kv_num_heads
        or readers % heads
        or readers % q_num_heads
    ):
        raise ModelError(
            f"{q_num_heads} query, {kv_num_heads} key and {heads} value heads do not divide evenly"
        )

    def by_head(x: Tensor, count: int, size: int | None = None) -> Tensor:
        view = split_heads(b, b.cast(x, query.dtype), count).move_axis(1, 2)
        return view.expand((*query.shape[:2], count, view.shape[3] if size is None else size))

    q, v = by_head(query, q_num_heads), by_head(value, heads)
    (batch, tokens, _, key_size), value_size = q.shape, v.shape[3]
    shape = (batch, heads, key_size, value_size)
    _require_state(past, shape)
    if loops_per_token(key_size, readers // heads) > MAX_LOOP:
        raise ModelError(f"keys of {key_size} features are not supported")
    # ONNX Runtime counts the value heads in `kv_num_heads`, and lets the keys have fewer.
    key_heads = key.shape[-1] // max(key_size, 1)
    if not key_heads or kv_num_heads % key_heads:
        key_heads = kv_num_heads
    state_type = (past or query).dtype
    step = LinearAttention(
        query=q,
        key=by_head(key, key_heads, key_size),
        value=v,
        decay=decay and by_head(decay, heads, key_size),
        rate=rate and by_head(rate, 1 if rate.shape[-1] == 1 else heads, 1),
        initial=past and b.contiguous(past),
        state=b.empty(shape, DType.float32),
        history=b.empty((batch, tokens, *shape[1:]), state_type) if 2 in asked else None,
        out=b.empty((batch, tokens, readers * value_size), query.dtype),
        scale=scale or 1 / sqrt(max(key_size, 1)),
    )
    b.emit(step)
    return step.out, b.cast(step.state, state_type), *filter(None, [step.history])


@op("CausalConvWithState", since=27)
@op("CausalConvWithState", domain=MICROSOFT)
def causal_conv_with_state(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: Literal[0] = 0,
    dilation: int = 1,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
) -> Sequence[Tensor]:
    batch, channels, length = x.shape
    shape = (batch, channels, (w.shape[2] - 1) * dilation)
    _require_state(past, shape)
    past = past or b.full(shape, 0, x.dtype)
    if not x.size:
        return x, past
    samples = b.concat([past, x], 2)
    window = sliding_window(samples.shape[2:], w.shape[2:], dilations=[dilation])
    out = convolve(b, samples, w, bias, window, channels)
    out = out if activation == "none" else b.map("swish", out, 1)
    return out, b.copy(samples.narrow(2, length, shape[2]))
