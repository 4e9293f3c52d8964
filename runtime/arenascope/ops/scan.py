"""Running totals along an axis."""

from typing import Annotated

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.bounds import running_sum_bounds
from arenascope.kernels.builder import Builder
from arenascope.kernels.scan import scan
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index
from arenascope.ops.lanes import other_than
from arenascope.ops.operands import Setting, Usually
from arenascope.ops.registry import op


@op("CumSum", since=11, lanes=other_than("axis"), growth=growth.broadcast)
def running_sum(
    b: Builder, x: Tensor, axis: Annotated[Setting, Usually(0)], *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    along = axis_index(b.item(axis), x.rank)
    out = scan(b, "sum", x, along, exclusive=bool(exclusive), reverse=bool(reverse))
    b.note_bounds(out, running_sum_bounds(b.bounds(x), x.shape[along], exclusive=bool(exclusive)))
    return out


@op("CumProd", since=26, lanes=other_than("axis"), growth=growth.broadcast)
def running_product(
    b: Builder, x: Tensor, axis: Annotated[Setting, Usually(0)], *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return scan(
        b, "prod", x, axis_index(b.item(axis), x.rank), exclusive=bool(exclusive), reverse=bool(reverse)
    )


@op("LogCumSumExp", since=29, lanes=other_than("axis"), float64=False)
def running_log_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    if x.dtype is DType.float64:
        raise ModelError("it is not supported for float64 tensors")
    return scan(b, "log_sum_exp", x, axis_index(axis, x.rank))
