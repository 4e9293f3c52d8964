"""Rotary position embeddings."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Annotated, Literal

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.gather import gather, gather_elements
from arenascope.kernels.terms import Term, compute_into
from arenascope.ops.heads import merge_heads, split_heads
from arenascope.ops.lanes import Application, Lane, Measure, leading
from arenascope.ops.operands import Indexes
from arenascope.ops.registry import MICROSOFT, op


def rotate(b: Builder, x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    """Turn the first features of each head, in pairs, by angles that are [batch, position, pair]."""
    pairs, size = cos.shape[-1], x.shape[3]
    if 2 * pairs > size:
        message = f"it rotates {2 * pairs} features of heads that have {size}"
        raise ShapeError(message, found=size, expected=2 * pairs)
    cos, sin = (angles.expand((x.shape[0], x.shape[2], pairs)).unsqueeze(1) for angles in (cos, sin))
    # The result is laid out as `x` is, so that heads which were split off as a view merge again as one.
    order = (0, 2, 1, 3) if x.strides[1] < x.strides[2] else (0, 1, 2, 3)
    out = b.empty(x.permute(order).shape, x.dtype).permute(order)

    def halves(features: Tensor) -> list[Tensor]:
        starts, step = ((0, 1), 2) if interleaved else ((0, pairs), 1)
        return [features.narrow(3, start, pairs, step) for start in starts]

    (real, imaginary), (out_real, out_imaginary) = halves(x), halves(out)
    compute_into(b, out_real, Term(real) * cos - Term(imaginary) * sin)
    compute_into(b, out_imaginary, Term(real) * sin + Term(imaginary) * cos)
    b.assign(*[features.narrow(3, 2 * pairs, size - 2 * pairs) for features in (out, x)])
    return out


def positions_from(b: Builder, start: Tensor, count: int) -> Tensor:
    """[batch, count] positions that go on from each `start`."""
    return b.map("add", b.reshape(b.cast(start, DType.int64), (start.size, 1)), b.arange(count))


def _embed(
    b: Builder, x: Tensor, angles: list[Tensor], heads: int, rotated_features: int, interleaved: int
) -> Tensor:
    by_head = x if x.rank == 4 else split_heads(b, x, heads)
    pairs = (rotated_features or by_head.shape[3]) // 2
    if (given := min(table.shape[-1] for table in angles)) < pairs:
        raise ShapeError(f"it has {given} angles for {pairs} pairs of features", found=pairs, expected=given)
    cos, sin = (table.narrow(table.rank - 1, 0, pairs) for table in angles)
    out = rotate(b, by_head, cos, sin, interleaved=bool(interleaved))
    return out if x.rank == 4 else merge_heads(b, out)


def _sequences(call: Application) -> Iterable[Lane | Measure]:
    """The angles come for each sequence, or its positions do, or one first position serves all."""
    positions = call.inputs.get(call.position("positions"))
    own = ["cos", "sin"] if positions is None else ["positions"] if len(positions) == 2 else []
    return leading(*own)(call)


@op("RotaryEmbedding", since=23, lanes=_sequences)
def rotary_embedding(
    b: Builder,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Annotated[Tensor, Indexes("cos")] | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    angles = [gather(b, table, positions, 0) if positions else table for table in (cos, sin)]
    return _embed(b, x, angles, num_heads, rotary_embedding_dim, interleaved)


@op("RotaryEmbedding", domain=MICROSOFT, lanes=_sequences)
def contributed_rotary_embedding(
    b: Builder,
    x: Tensor,
    positions: Annotated[Tensor, Indexes("cos")],
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Annotated[float, (1.0,)] = 1.0,
) -> Tensor:
    """A single position is that of the first token."""
    if positions.rank < 2:
        positions = positions_from(b, b.reshape(positions, (1,)), x.shape[-2])
    angles = [gather(b, table, positions, 0) for table in (cos, sin)]
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    return _embed(b, x, angles, heads, rotary_embedding_dim, interleaved)


@op("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    b: Builder,
    x: Tensor,
    positions: Annotated[Tensor, Indexes("cos")],
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: Sequence[int],
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    mrope_layout: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Annotated[float, (1.0,)] = 1.0,
) -> Tensor:
    """A token has a position in time, height and width, and each pair of features turns by one of them."""
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    pairs = (rotary_embedding_dim or x.shape[-1] // (1 if x.rank == 4 else heads)) // 2
    if len(mrope_section) != 3 or min(mrope_section) < 0 or not sum(mrope_section) == pairs <= cos.shape[1]:
        raise ModelError(f"its mrope_section {list(mrope_section)} does not divide {pairs} angles in three")
    if mrope_layout:
        streams = np.arange(pairs) % 3
        streams[np.arange(pairs) >= 3 * np.take(mrope_section, streams)] = 0
    else:
        streams = np.repeat(np.arange(3), mrope_section)
    tokens = (x.shape[0], x.shape[-2])
    by_pair = gather(b, positions.expand((3, *tokens)).move_axis(0, 2), b.constant(streams), 2)
    rows = b.reshape(by_pair, (prod(tokens), pairs))
    angles = [b.reshape(gather_elements(b, table, rows, 0), (*tokens, pairs)) for table in (cos, sin)]
    return _embed(b, x, angles, heads, rotary_embedding_dim, interleaved)
