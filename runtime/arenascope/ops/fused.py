"""The operators that rewrites put in place of spelled-out forms.

`rank` is that of the constants which they replace: broadcasting with those may have added axes.
"""

from collections.abc import Iterator, Sequence

from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.norm import normalize
from arenascope.kernels.reduce import reduce
from arenascope.ops import float64, growth
from arenascope.ops.arguments import axis_index
from arenascope.ops.lanes import Application, Lane, elementwise
from arenascope.ops.registry import FUSED, op


def _with_rank(x: Tensor, rank: int) -> Tensor:
    return x.expand((1,) * (rank - x.rank) + x.shape)


def _reduced(x: Tensor, axes: Sequence[int]) -> list[int]:
    """No axes stand for those of a global pool."""
    return sorted({axis_index(axis, x.rank) for axis in axes or range(2, x.rank)})


@op("Activation", domain=FUSED, lanes=elementwise, growth=growth.broadcast)
def activation(b: Builder, x: Tensor, *, operation: str, arguments: Sequence[float], rank: int) -> Tensor:
    if x.dtype is DType.float64:  # only `x * sigmoid(x)` gets here, having no constant to show its type
        return _with_rank(b.map("mul", x, float64.UNARY["sigmoid"](b, x)), rank)
    return _with_rank(b.map(operation, x, *arguments), rank)


def _unreduced(call: Application) -> Iterator[Lane]:
    reduced = call.axes("axes") or range(2, call.rank)
    if len(call.result) == call.rank:
        yield from (lane for lane in elementwise(call) if lane.outputs[0] not in reduced)


@op("Norm", domain=FUSED, lanes=_unreduced, growth=growth.broadcast)
def norm(
    b: Builder,
    x: Tensor,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    axes: Sequence[int],
    epsilon: float,
    centered: int,
    square_rank: int,
    rank: int,
) -> Tensor:
    """`square_rank` is that of the constants in the square, which broadcast before `axes` are counted."""
    widened = _with_rank(x, square_rank)
    reduced = _reduced(widened, axes)
    if centered and [axis + widened.rank - x.rank for axis in _reduced(x, axes)] != reduced:
        widened, centered = b.map("sub", widened, reduce(b, "mean", x, _reduced(x, axes))), 0
    x = widened
    order = sorted(range(x.rank), key=lambda axis: axis in reduced)
    y = normalize(b, x.permute(order), x.rank - len(reduced), epsilon=epsilon, centered=bool(centered))
    y = _with_rank(y.permute([order.index(axis) for axis in range(x.rank)]), rank)
    y = b.map("mul", y, scale) if scale else y
    return b.map("add", y, bias) if bias else y
