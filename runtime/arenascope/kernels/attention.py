"""The attention primitive. It takes the softmax over one tile of keys at a time, and never stores the scores."""

import math
from dataclasses import dataclass
from typing import Any

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.walk import MAX_AXES

MAX_BIASES = 2
MAX_HEAD_SIZE = 4096


@dataclass(eq=False, kw_only=True)
class Attention(Step):
    """`out = softmax(scores) @ v` for `q` [*batch, L, D], `k` [*batch, S, D] and `v` [*batch, S, E].

    All views take any strides, and grouped heads are a batch axis with stride 0. A score is `scale * q . k`,
    changed by the fields below in their order. `keep` and `biases` are views of [*batch, L, S].
    """

    primitive = "attention"

    q: Tensor
    k: Tensor
    v: Tensor
    out: Tensor
    scale: float
    softcap: float = 0.0  # `softcap * tanh(score / softcap)`, unless 0
    keep: Tensor | None = None  # where it differs from `keep_when`, the score becomes `fill`
    keep_when: bool = True
    fill: float = -math.inf
    biases: tuple[Tensor, ...] = ()
    floor: float = -math.inf  # no score is lower
    causal_offset: int | None = None  # query i sees key j only if j <= i + offset,
    window: int | None = None  # and j > i + offset - window
    key_lengths: Tensor | None = None  # [*batch]: later keys are not seen, and the offset is length - L
    zero_empty_rows: bool = False  # a row of only -inf gives zeros, not NaN

    @staticmethod
    def supports(q: Tensor, k: Tensor, v: Tensor) -> bool:
        """Whether the kernel takes these types, ranks and head sizes."""
        return (
            q.dtype in (DType.float32, DType.float16)
            and q.dtype is k.dtype is v.dtype
            and sum(size != 1 for size in q.shape[:-2]) <= MAX_AXES
            and q.shape[-1] <= MAX_HEAD_SIZE
        )

    def accepts(self, out: Tensor) -> bool:
        """Whether the kernel can write this view, of the present result's shape."""
        return out.dtype is self.out.dtype

    @property
    def reads(self) -> tuple[Tensor, ...]:
        optional = [tensor for tensor in (self.keep, self.key_lengths) if tensor is not None]
        return (self.q, self.k, self.v, *self.biases, *optional)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)


def attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    keep: Tensor | None = None,
    biases: tuple[Tensor, ...] = (),
    key_lengths: Tensor | None = None,
    out: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """See `Attention`. Everything is broadcast to the batch shape of `q`. `out` is a view to write, if given."""
    batch, (queries, size), keys = q.shape[:-2], q.shape[-2:], k.shape[-2]
    if k.shape[-1] != size:
        message = f"its queries have {size} elements, and its keys {k.shape[-1]}"
        raise ShapeError(message, found=k.shape[-1], expected=size)
    if v.shape[-2] != keys:
        raise ShapeError(f"it has {keys} keys and {v.shape[-2]} values", found=v.shape[-2], expected=keys)
    if not Attention.supports(q, k, v):
        raise ModelError(
            f"attention of {q.dtype} queries {list(q.shape)} to {k.dtype} keys and {v.dtype} values is not "
            f"supported: it takes float32 or float16 throughout, and heads of up to {MAX_HEAD_SIZE} elements"
        )
    while len(biases) > MAX_BIASES:
        biases = (b.map("add", biases[0], biases[1]), *biases[2:])
    scores = (*batch, queries, keys)
    step = Attention(
        q=q,
        k=k.expand((*batch, *k.shape[-2:])),
        v=v.expand((*batch, *v.shape[-2:])),
        out=out or b.empty((*batch, queries, v.shape[-1]), q.dtype),
        keep=keep and keep.expand(scores),
        biases=tuple([bias.expand(scores) for bias in biases]),
        key_lengths=key_lengths and key_lengths.expand(batch),
        **options,
    )
    b.emit(step)
    return step.out
