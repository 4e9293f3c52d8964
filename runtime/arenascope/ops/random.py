"""Operators that draw numbers. A node draws the same ones in every run, so that its plan can be replayed."""

import math
import zlib
from collections.abc import Sequence
from typing import Annotated

from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops.arguments import dtype_of
from arenascope.ops.lanes import elementwise
from arenascope.ops.operands import FRACTION, Outline, Setting, Usually
from arenascope.ops.registry import op

_HASH_VALUES = 1 << 24


def uniform(b: Builder, shape: Shape, seed: float | None, stream: int = 0) -> Tensor:
    """float32 in [0, 1). Without a seed, each node and each trip of a loop has its own."""
    key = zlib.crc32(repr((stream, (b.label, b.next_draw()) if seed is None else seed)).encode())
    bits = b.map("hash", b.reshape(b.arange(math.prod(shape)), shape), key << 31)
    return b.map("mul", b.cast(bits, DType.float32), 1 / _HASH_VALUES)


@op("RandomUniform")
def random_uniform(
    b: Builder,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    values = b.map("add", b.map("mul", uniform(b, tuple(shape), seed), high - low), low)
    return b.cast(values, dtype_of(dtype))


@op("RandomNormal")
def random_normal(
    b: Builder,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    # The Box-Muller transform.
    logarithm = b.map("log", b.map("sub", 1, uniform(b, tuple(shape), seed)))
    radius = b.map("mul", b.map("sqrt", b.map("abs", logarithm)), scale * math.sqrt(2))
    direction = b.map("cos", b.map("mul", uniform(b, tuple(shape), seed, stream=1), 2 * math.pi))
    return b.cast(b.map("add", b.map("mul", radius, direction), mean), dtype_of(dtype))


@op("RandomUniformLike", lanes=elementwise)
def random_uniform_like(
    b: Builder, x: Outline, *, dtype: int = 0, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Tensor:
    return random_uniform(b, shape=x.shape, dtype=dtype or x.dtype.code, low=low, high=high, seed=seed)


@op("RandomNormalLike", lanes=elementwise)
def random_normal_like(
    b: Builder,
    x: Outline,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return random_normal(b, shape=x.shape, dtype=dtype or x.dtype.code, mean=mean, scale=scale, seed=seed)


@op("Bernoulli", lanes=elementwise)
def bernoulli(
    b: Builder, x: Annotated[Tensor, FRACTION], *, dtype: int = 0, seed: float | None = None
) -> Tensor:
    drawn = b.map("lt", uniform(b, x.shape, seed), b.cast(x, DType.float32))
    return b.cast(drawn, dtype_of(dtype or x.dtype.code))


@op("Dropout", since=7, lanes=elementwise)
def dropout_at_inference(b: Builder, x: Tensor, *, ratio: float = 0.5, opset: int) -> tuple[Tensor, Tensor]:
    return x, b.full(x.shape, 1, DType.bool if opset >= 10 else x.dtype)


@op("Dropout", since=12, lanes=elementwise)
def dropout(
    b: Builder,
    x: Tensor,
    ratio: Annotated[Setting, Usually(0.5)] | None = None,
    training: Annotated[Setting, Usually(0)] | None = None,
    *,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    dropped = (b.item(ratio) if ratio else 0.5) if training and b.item(training) else 0
    if dropped == 0:
        return x, b.full(x.shape, True, DType.bool)
    kept = b.map("ge", uniform(b, x.shape, seed), dropped)
    return b.map("where", kept, b.map("div", x, 1 - dropped), 0), kept
