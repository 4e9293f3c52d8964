"""The operators that rewrites put in place of spelled-out forms.

`rank` is that of the constants which they replace: broadcasting with those may have added axes.
"""

from collections.abc import Sequence

from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.norm import normalize
from arenascope.ops.arguments import axis_indices
from arenascope.ops.registry import FUSED, op


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x.expand((1,) * (rank - x.rank) + x.shape)


@op("Activation", domain=FUSED)
def activation(b: Builder, x: Tensor, *, operation: str, arguments: Sequence[float], rank: int) -> Tensor:
    return _with_rank(b.map(operation, x, *arguments), rank)


@op("Norm", domain=FUSED)
def norm(
    b: Builder,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axes: Sequence[int],
    epsilon: float,
    centered: int,
    rank: int,
) -> Tensor:
    reduced = axis_indices(axes or range(2, x.rank), x.rank)  # none stands for those of a global pool
    order = sorted(range(x.rank), key=lambda axis: axis in reduced)
    y = normalize(b, x.permute(order), x.rank - len(reduced), epsilon=epsilon, centered=bool(centered))
    y = _with_rank(y.permute([order.index(axis) for axis in range(x.rank)]), rank)
    y = b.map("mul", y, scale) if scale else y
    return b.map("add", y, bias) if bias else y
