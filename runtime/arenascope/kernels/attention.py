"""The attention primitive. It takes the softmax one tile of keys at a time, and stores no scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Capabilities, Dispatch, Step, spread
from arenascope.ir.tensor import Kind, Storage, Tensor
from arenascope.kernels.attention_tiling import CHUNK, Heads, choose_tiling
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import MAX_LOOP, WORD, spans
from arenascope.kernels.matrix_tiling import paced
from arenascope.kernels.walk import MAX_AXES, divisor, require_countable
from arenascope.units import ceil_div

MAX_BIASES = 2
MAX_HEAD_SIZE = 4096

_MAX_VALUE_CHUNKS = 4  # in one workgroup; wider values are split, and each part computes the scores again
_CARRIED_PER_QUAD = 6  # four sums, the peak and the total
_WIDEST_WINDOW = 2**30 - 1  # half of the largest int


@dataclass(eq=False, kw_only=True)
class Attention(Step):
    """`out = softmax(scores) @ v` for `q` [*batch, L, D], `k` [*batch, S, D] and `v` [*batch, S, E].

    All views take any strides, and grouped heads are a batch axis with stride 0. A score is `scale * q . k`,
    changed by the fields below in their order. `keep` (bool), `factors` and `biases` (any of `REALS`) are
    views of [*batch, L, S].
    """

    primitive = "attention"

    q: Tensor
    k: Tensor
    v: Tensor
    out: Tensor
    scale: float
    factors: Tensor | None = None
    divides: bool = False  # by the factors
    softcap: float = 0.0  # `softcap * tanh(score / softcap)`, unless 0
    keep: Tensor | None = None  # where it differs from `keep_when`, the score becomes `fill`
    keep_when: bool = True
    fill: float = -math.inf
    biases: tuple[Tensor, ...] = ()
    biases_before_fill: int = 0  # so many of them are added first, and the fill replaces the sum
    floor: float = -math.inf  # no score is lower
    causal_offset: int | None = None  # query i sees key j only if j <= i + offset,
    window: int | None = None  # and j > i + offset - window
    key_lengths: Tensor | None = None  # [*batch]: later keys are not seen, and the offset is length - L
    sinks: Tensor | None = None  # [*batch]: the score of one more key, whose value is zero
    zero_empty_rows: bool = False  # a row of only -inf gives zeros, not NaN
    guarded: bool = False  # weights that would be NaN, for whatever reason, are 0

    @staticmethod
    def supports(q: Tensor, k: Tensor, v: Tensor) -> bool:
        """Whether the kernel takes these types, ranks and head sizes."""
        return (
            q.dtype in REALS
            and q.dtype is k.dtype is v.dtype
            and sum(size != 1 for size in q.shape[:-2]) <= MAX_AXES
            and q.shape[-1] <= MAX_HEAD_SIZE
        )

    def accepts(self, out: Tensor) -> bool:
        """Whether the kernel can write this view, of the present result's shape."""
        return out.dtype is self.out.dtype

    @property
    def reads(self) -> tuple[Tensor, ...]:
        optional = [tensor for tensor in (self.keep, self.factors, self.key_lengths, self.sinks) if tensor]
        return (self.q, self.k, self.v, *self.biases, *optional)

    @property
    def products(self) -> int:
        return 2 * self.k.shape[-2]

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.carry is None else (self.out, self.carry)

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        """A workgroup is done with its queries when it stores, but one that shares its rows may not be."""
        alone = all(other.storage is not self.q.storage for other in self.reads[1:])
        whole_rows = self.out.shape[-1] <= _MAX_VALUE_CHUNKS * CHUNK
        return (self.q,) if alone and whole_rows and self.q.shape == self.out.shape else ()

    @cached_property
    def carry(self) -> Tensor | None:
        """Scratch that takes the softmax from one launch to the next, where the keys are too many for one."""
        if self.k.shape[-2] <= self._keys_per_launch:
            return None
        shape = (*self.out.shape[:-1], ceil_div(self.out.shape[-1], 4), _CARRIED_PER_QUAD)
        return Tensor(Storage(self.out.storage.name, DType.float32, shape, Kind.SCRATCH), shape)

    @property
    def _value_chunks(self) -> int:
        chunks = ceil_div(self.v.shape[-1], CHUNK)
        return chunks if chunks <= 2 else _MAX_VALUE_CHUNKS

    @property
    def _keys_per_launch(self) -> int:
        # For 32 keys, no kernel loops more often than over a head's elements and then over the keys.
        chunks = ceil_div(self.q.shape[-1], CHUNK) + self._value_chunks
        return MAX_LOOP // (CHUNK * chunks + 24) * 32

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        *batch, queries, value_size = self.out.shape
        keys, head_size = self.k.shape[-2:]
        value_blocks = ceil_div(value_size, self._value_chunks * CHUNK)
        in_float16 = self.q.dtype is DType.float16
        heads = Heads(
            math.prod(batch), queries, keys, head_size, self._value_chunks, value_blocks, in_float16
        )
        tiling = choose_tiling(heads, device)
        query_tiles = ceil_div(queries, tiling.queries)
        tiles = math.prod(batch) * query_tiles * value_blocks
        require_countable(self, tiles, 2 * (queries + keys))  # the causal tests take differences
        axes = [axis for axis, size in enumerate(batch) if size != 1][::-1]
        per_head = [each and each.unsqueeze(-1).unsqueeze(-1) for each in (self.key_lengths, self.sinks)]
        biases = (*self.biases, None, None)[:MAX_BIASES]
        views = (self.q, self.k, self.v, self.out, self.keep, *biases, *per_head, self.factors)
        constants = tiling.constants | {
            f"VIEW{index}": _kind(view, axes, index in tiling.vector_views, is_mask=index >= 4)
            for index, view in enumerate(views)
        }
        constants |= {
            "VALUE_CHUNKS": self._value_chunks,
            "CAUSAL": self.causal_offset is not None,
            "CAPPED": self.softcap != 0,
            "FLOORED": self.floor != -math.inf,
            "DIVIDES": self.divides,
            "BIASES_BEFORE_FILL": self.biases_before_fill,
            "GUARDED": self.guarded,
        }
        params = {
            "views": [view and _described(view, axes) for view in views],
            "carry": self.carry,
            "batch_sizes": [divisor(size) for size in ([batch[a] for a in axes] + [1] * MAX_AXES)[:MAX_AXES]],
            "query_tiles": divisor(query_tiles),
            "value_blocks": divisor(value_blocks),
            "tile_count": tiles,
            "query_count": queries,
            "key_count": keys,
            "head_size": head_size,
            "value_size": value_size,
            "causal_offset": self.causal_offset or 0,
            "window": _WIDEST_WINDOW if self.window is None else min(max(self.window, 0), _WIDEST_WINDOW),
            "scale": self.scale,
            "softcap": self.softcap,
            "fill": self.fill,
            "score_floor": self.floor,
            "keep_when": int(self.keep_when),
            "empty_row": 0.0 if self.zero_empty_rows or not keys else math.nan,
        }
        for begin, end in spans(keys, self._keys_per_launch):
            share = params | {"key_begin": begin, "key_end": end}
            storing = constants | {"READS_CARRY": begin > 0, "WRITES_CARRY": end < keys}
            work = math.prod(batch) * queries * (end - begin) * (head_size * value_blocks + value_size)
            work = paced(work, constants)
            if tiling.splits > 1:
                splitting = constants | {"SPLITS": tiling.splits}
                yield Dispatch(tiling.shader, spread(tiles * tiling.splits), share, splitting, work)
                storing |= {"MERGES": True, "THREADS": tiling.splits * self._value_chunks * CHUNK // 4}
                work = tiles * tiling.splits * value_size
            yield Dispatch(tiling.shader, spread(tiles), share, storing, work)


def _kind(view: Tensor | None, axes: list[int], may_be_vectors: bool, *, is_mask: bool) -> int:
    """The shader's description of a view: its type, and a flag in each bit above."""
    if view is None:
        return 0
    steps = (view.offset, view.shape[-1], view.strides[-2], *[view.strides[axis] for axis in axes])
    vectors = may_be_vectors and view.strides[-1] == 1 and not any(step % 4 for step in steps)
    rows_equal = is_mask and (view.shape[-2] == 1 or not view.strides[-2])
    octets = vectors and not is_mask and view.dtype is DType.float16 and not any(step % 8 for step in steps)
    return view.dtype.code | vectors << 8 | rows_equal << 9 | octets << 10


def _described(view: Tensor, axes: list[int]) -> dict[str, Any]:
    return {
        "storage": view.storage,
        "offset": view.offset,
        "row_stride": view.strides[-2] & WORD,
        "column_stride": view.strides[-1] & WORD,
        "batch_strides": [view.strides[axis] & WORD for axis in axes],
    }


def attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    keep: Tensor | None = None,
    biases: tuple[Tensor, ...] = (),
    key_lengths: Tensor | None = None,
    sinks: Tensor | None = None,
    out: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """See `Attention`. All is broadcast to the batch shape of `q`. `out` is a view to write, if given."""
    batch, (queries, size), keys = q.shape[:-2], q.shape[-2:], k.shape[-2]
    if k.shape[-1] != size:
        message = f"its queries have {size} elements, and its keys {k.shape[-1]}"
        raise ShapeError(message, found=k.shape[-1], expected=size)
    if v.shape[-2] != keys:
        raise ShapeError(f"it has {keys} keys and {v.shape[-2]} values", found=v.shape[-2], expected=keys)
    if not Attention.supports(q, k, v):
        raise ModelError(
            f"attention of {q.dtype} queries {list(q.shape)} to {k.dtype} keys and {v.dtype} values is not "
            f"supported: it takes one 16 or 32-bit float type, and heads of up to {MAX_HEAD_SIZE} elements"
        )
    biases = tuple([bias if bias.dtype is q.dtype else b.cast(bias, DType.float32) for bias in biases])
    while len(biases) > MAX_BIASES:
        biases = (b.map("add", *[b.cast(bias, DType.float32) for bias in biases[:2]]), *biases[2:])
    scores = (*batch, queries, keys)
    step = Attention(
        q=q,
        k=k.expand((*batch, *k.shape[-2:])),
        v=v.expand((*batch, *v.shape[-2:])),
        out=out or b.empty((*batch, queries, v.shape[-1]), q.dtype),
        keep=keep and keep.expand(scores),
        biases=tuple([bias.expand(scores) for bias in biases]),
        key_lengths=key_lengths and key_lengths.expand(batch),
        sinks=sinks and sinks.expand(batch),
        **options,
    )
    b.emit(step)
    return step.out
