"""What the attention operators share. Queries, keys and values are [batch, head, position, feature]."""

from dataclasses import dataclass
from math import inf, sqrt
from typing import Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.attention import attention
from arenascope.kernels.builder import Builder
from arenascope.kernels.matmul import matmul
from arenascope.kernels.reduce import reduce
from arenascope.kernels.softmax import softmax
from arenascope.kernels.terms import Term, compute

Stage = Literal["product", "capped", "masked", "softmax"]


def split_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    """[batch, position, head * feature] as a view with the heads apart."""
    if x.rank != 3:
        raise ShapeError(f"{list(x.shape)} is not [batch, sequence, hidden]", found=x.rank, expected=3)
    if heads < 1 or x.shape[2] % heads:
        raise ShapeError(
            f"a hidden size of {x.shape[2]} cannot be divided into {heads} heads", found=x.shape[2]
        )
    return b.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)).move_axis(2, 1)


def merge_heads(b: Builder, x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return b.reshape(x.move_axis(1, 2), (batch, length, heads * size))


def after_past(b: Builder, past: Tensor | None, fresh: Tensor) -> Tensor:
    """Keys or values with their cache in front."""
    if past is None:
        return fresh
    require_cache(past, fresh)
    return b.concat([past, fresh], 2) if past.shape[2] else fresh


def require_cache(past: Tensor, fresh: Tensor) -> None:
    if past.dtype is not fresh.dtype:
        raise ModelError(f"a {past.dtype} cache for {fresh.dtype} keys and values is not supported")
    for axis in (0, 1, 3):
        if past.rank != 4 or past.shape[axis] != fresh.shape[axis]:
            message = f"its cache {list(past.shape)} cannot be continued by {list(fresh.shape)}"
            found = past.shape[axis] if past.rank == 4 else None
            raise ShapeError(message, found=found, expected=fresh.shape[axis])


@dataclass
class Scoring:
    """How a query scores the keys. `keep` and `biases` are broadcast to [batch, head, query, key].

    Query `i` lies at position `offset + i`, and sees keys up to `behind` before and `ahead` after that.
    With `key_lengths`, which is [batch], later keys are hidden and the last query lies at the last key.
    `sinks` has a score for each head that takes its share of the softmax and adds nothing.
    """

    scale: float | None = None  # None or 0 is the inverse root of the head size
    softcap: float = 0.0
    keep: Tensor | None = None
    biases: tuple[Tensor, ...] = ()
    offset: int = 0
    behind: int | None = None
    ahead: int | None = None
    key_lengths: Tensor | None = None
    sinks: Tensor | None = None

    def attend(self, b: Builder, q: Tensor, k: Tensor, v: Tensor, *, merged: bool = True) -> Tensor:
        """A `merged` result is [batch, position, head * feature]. A query that sees no key gives zeros."""
        (batch, heads, queries, _), (_, groups, keys, size) = q.shape, v.shape
        _require_groups(q, k, v)
        if merged:
            out = b.empty((batch, queries, heads * size), q.dtype)
        else:
            out = b.empty((batch, heads, queries, size), q.dtype)

        keep, causal_offset, window = self.keep, None, None
        if self.ahead is not None or self.behind is not None:
            ahead = keys if self.ahead is None else min(self.ahead, keys + queries)
            if self.key_lengths and ahead:  # the kernel's band can only end at the query's own position
                keep = self._visible(b, queries, keys)
            else:
                causal_offset = self.offset + ahead
                window = None if self.behind is None else min(self.behind, keys + queries) + ahead + 1

        def by_group(scores: Tensor) -> Tensor:
            return _grouped(b, scores.expand((batch, heads, queries, keys)), groups)

        attention(
            b,
            _grouped(b, q, groups),
            k.unsqueeze(2),
            b.cast(v, q.dtype).unsqueeze(2),
            out=_grouped(b, split_heads(b, out, heads) if merged else out, groups),
            scale=self._scale(q),
            softcap=self.softcap,
            keep=keep and by_group(keep),
            biases=tuple([by_group(b.cast(bias, q.dtype)) for bias in self.biases]),
            causal_offset=causal_offset,
            window=window,
            key_lengths=self.key_lengths and b.reshape(self.key_lengths, (batch, 1, 1)),
            sinks=self.sinks and b.reshape(self.sinks.expand((heads,)), (groups, heads // groups)),
            zero_empty_rows=True,
        )
        return out

    def scores(self, b: Builder, q: Tensor, k: Tensor, stage: Stage) -> Tensor:
        """The score matrix after a stage, for the operators that can give it as an output."""
        shape = (*q.shape[:3], k.shape[2])
        keys = k.unsqueeze(2).move_axis(-1, -2)
        product = b.reshape(matmul(b, _grouped(b, q, k.shape[1]), keys, scale=self._scale(q)), shape)
        if stage == "product":
            return product
        score = (Term(product) / self.softcap).apply("tanh") * self.softcap if self.softcap else Term(product)
        if stage != "capped":
            for bias in self.biases:
                score += bias
            score = Term(self._visible(b, *shape[2:])).apply("where", score, -inf)
        if stage != "softmax":
            return compute(b, score, q.dtype)
        masked = compute(b, score, DType.float32)
        hidden = Term(reduce(b, "max", masked, [3])).apply("eq", -inf)
        return compute(b, hidden.apply("where", 0, softmax(b, masked, 3)), q.dtype)

    def _scale(self, q: Tensor) -> float:
        return self.scale or 1 / sqrt(max(q.shape[3], 1))

    def _visible(self, b: Builder, queries: int, keys: int) -> Tensor:
        """Everything that hides keys, as one mask."""
        key, query = b.arange(keys), b.arange(queries).unsqueeze(1)
        visible = self.keep or b.constant(True)
        if self.key_lengths is None:
            position = b.map("add", query, self.offset)
        else:
            lengths = b.reshape(b.cast(self.key_lengths, DType.int64), (self.key_lengths.size, 1, 1, 1))
            position = b.map("add", b.map("sub", query, queries), lengths)
            visible = b.map("and", visible, b.map("lt", key, lengths))
        if self.ahead is not None:
            visible = b.map("and", visible, b.map("le", b.map("sub", key, position), self.ahead))
        if self.behind is not None:
            visible = b.map("and", visible, b.map("le", b.map("sub", position, key), self.behind))
        return visible


def _grouped(b: Builder, x: Tensor, groups: int) -> Tensor:
    """The heads that share a key head along an axis of their own. This is always a view."""
    return b.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))


def _require_groups(q: Tensor, k: Tensor, v: Tensor) -> None:
    for name, other in (("keys", k), ("values", v)):
        if other.shape[0] != q.shape[0]:
            message = f"its queries have a batch of {q.shape[0]}, and its {name} of {other.shape[0]}"
            raise ShapeError(message, found=other.shape[0], expected=q.shape[0])
    if k.shape[1] != v.shape[1] or not k.shape[1] or q.shape[1] % k.shape[1]:
        raise ShapeError(
            f"{q.shape[1]} query heads cannot share {k.shape[1]} key and {v.shape[1]} value heads"
        )
