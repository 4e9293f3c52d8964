"""ONNX's Attention."""

from collections.abc import Collection, Iterable, Sequence
from math import inf
from typing import Annotated, Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops.heads import Scoring, Stage, after_past, split_heads
from arenascope.ops.lanes import Application, Lane, Measure, leading
from arenascope.ops.operands import Holds
from arenascope.ops.registry import op

_STAGES: tuple[Stage, ...] = ("product", "capped", "masked", "softmax")


def _sequences(call: Application) -> Iterable[Lane | Measure]:
    """Only a mask of four axes has one for the batch."""
    mask = ["mask"] if len(call.inputs.get(call.position("mask"), ())) == 4 else []
    return leading("k", "v", "past_key", "past_value", "key_lengths", broadcast=mask)(call)


@op("Attention", since=23, lanes=_sequences, float64=False)
def attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Annotated[Tensor, Holds.KEY_MASK] | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_lengths: Annotated[Tensor, Holds.KEY_LENGTHS] | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    opset: int,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """The softmax is float32 whatever `softmax_precision` says."""
    if (past_key is None) != (past_value is None) or (past_key and key_lengths):
        raise ModelError("it takes past_key together with past_value, and neither with nonpad_kv_seqlen")
    merged = q.rank != 4
    if merged:
        q, k, v = split_heads(b, q, q_num_heads), *[split_heads(b, x, kv_num_heads) for x in (k, v)]
    elif k.rank != 4 or v.rank != 4:
        raise ShapeError(f"its inputs {list(q.shape)}, {list(k.shape)} and {list(v.shape)} differ in rank")
    k, v = after_past(b, past_key, k), after_past(b, past_value, v)
    scoring = Scoring(
        scale=scale,
        softcap=max(softcap, 0.0),
        offset=past_key.shape[2] if past_key else 0,
        behind=left_window_size if left_window_size >= 0 else None,
        ahead=0 if is_causal else right_window_size if right_window_size >= 0 else None,
        key_lengths=key_lengths,
    )
    if mask is not None and mask.dtype is DType.bool:
        scoring.keep = _padded(b, mask, k.shape[2], False, opset)
    elif mask is not None:
        scoring.biases = (_padded(b, b.cast(mask, q.dtype), k.shape[2], -inf, opset),)
    scores = [scoring.scores(b, q, k, _STAGES[qk_matmul_output_mode])] if 3 in asked else []
    return scoring.attend(b, q, k, v, merged=merged), k, v, *scores


def _padded(b: Builder, mask: Tensor, keys: int, hidden: float, opset: int) -> Tensor:
    """From opset 24, the keys that a short mask does not reach are hidden."""
    if opset < 24 or not mask.rank or mask.shape[-1] >= keys:
        return mask
    return b.concat([mask, b.full((*mask.shape[:-1], keys - mask.shape[-1]), hidden, mask.dtype)], -1)
