"""Reductions over axes, and the positions of extremes."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.combine import accumulator
from arenascope.kernels.indexing import positions_along
from arenascope.kernels.reduce import arg_reduce, reduce
from arenascope.ops import counts, growth
from arenascope.ops.arguments import axis_index
from arenascope.ops.lanes import before, other_than
from arenascope.ops.operands import POSITIVE, Axes, Fact, Flow
from arenascope.ops.registry import op

Reduction = Callable[[Builder, Tensor, Sequence[int], bool], Tensor]


def _plain(
    operation: str, b: Builder, x: Tensor, axes: Sequence[int], keepdims: bool, of: str | None = None
) -> Tensor:
    return reduce(b, operation, x, axes, keepdims, of=of)


def _of_sum(
    finish: str, of: str | None, b: Builder, x: Tensor, axes: Sequence[int], keepdims: bool
) -> Tensor:
    """The sum stays in float32 until `finish` has brought it back into range."""
    total = reduce(b, "sum", x, axes, keepdims, of=of, dtype=accumulator(x.dtype))
    return b.cast(b.map(finish, total if x.dtype.is_float else b.cast(total, DType.float32)), x.dtype)


def _log_sum_exp(b: Builder, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    return reduce(
        b, "log_sum_exp", x if x.dtype.is_float else b.cast(x, DType.float32), axes, keepdims, dtype=x.dtype
    )


def _register(
    name: str,
    reduction: Reduction,
    *facts: Fact,
    axes_input_since: int = 18,
    float64: bool = True,
    rises: bool = False,
) -> None:
    register = partial(
        op,
        name,
        lanes=other_than("axes"),
        growth=growth.reduced,
        counts=counts.rising(0) if rises else None,
        float64=float64,
        facts={"x": facts},
    )

    @register()
    def by_attribute(b: Builder, x: Tensor, *, axes: Sequence[int] = (), keepdims: int = 1) -> Tensor:
        chosen = sorted({axis_index(axis, x.rank) for axis in axes}) or range(x.rank)
        return reduction(b, x, chosen, bool(keepdims))

    @register(since=axes_input_since)
    def by_input(
        b: Builder, x: Tensor, axes: Axes | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        named = [] if axes is None else b.ints(axes)
        if noop_with_empty_axes and not named:
            return reduction(b, x, (), True)
        return by_attribute(b, x, axes=named, keepdims=keepdims)


_register("ReduceSum", partial(_plain, "sum"), axes_input_since=13)
_register("ReduceMean", partial(_plain, "mean"))
_register("ReduceProd", partial(_plain, "prod"), rises=True)
_register("ReduceMax", partial(_plain, "max"), Flow.MOVED, rises=True)
_register("ReduceMin", partial(_plain, "min"), Flow.MOVED, rises=True)
_register("ReduceL1", partial(_plain, "sum", of="abs"))
_register("ReduceSumSquare", partial(_plain, "sum", of="square"))
_register("ReduceL2", partial(_of_sum, "sqrt", "square"))
_register("ReduceLogSum", partial(_of_sum, "log", None), POSITIVE)
_register("ReduceLogSumExp", _log_sum_exp, float64=False)


@op("ArgMax", lanes=other_than("axis"), growth=growth.consumed)
def arg_max(b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return arg_reduce(b, "max", x, axis_index(axis, x.rank), bool(keepdims), last=bool(select_last_index))


@op("ArgMin", lanes=other_than("axis"), growth=growth.consumed)
def arg_min(b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    return arg_reduce(b, "min", x, axis_index(axis, x.rank), bool(keepdims), last=bool(select_last_index))


@op("Hardmax", since=13, lanes=other_than("axis"))
def hardmax(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
    axis = axis_index(axis, x.rank)
    if not x.size:
        return x
    return b.cast(b.map("eq", positions_along(b, x.shape, axis), arg_reduce(b, "max", x, axis)), x.dtype)


@op("Hardmax", lanes=before("axis"))
def hardmax_of_rows(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis_index(axis, x.rank)
    return b.reshape(hardmax(b, b.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))), x.shape)
