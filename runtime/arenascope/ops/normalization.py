"""Softmax and normalizations."""

from collections.abc import Collection, Iterable, Sequence
from math import prod
from typing import Literal

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float
from arenascope.kernels.launch import MAX_LOOP
from arenascope.kernels.local_response import LocalResponse
from arenascope.kernels.norm import normalize
from arenascope.kernels.reduce import reduce
from arenascope.kernels.softmax import softmax
from arenascope.kernels.terms import Term, compute
from arenascope.ops import growth
from arenascope.ops.arguments import axis_index, one_of
from arenascope.ops.lanes import Application, Lane, Measure, before, leading, other_than
from arenascope.ops.operands import Positive
from arenascope.ops.registry import op
from arenascope.ops.windows import groups

SCALES_EACH_CHANNEL = 21  # the opset from which GroupNormalization does


def softmax_of_rest(b: Builder, x: Tensor, axis: int, *, log: bool = False) -> Tensor:
    """Before opset 13, softmax spans all axes from `axis` on."""
    axis = axis_index(axis, x.rank)
    rows = b.reshape(x, (*x.shape[:axis], prod(x.shape[axis:])))
    return b.reshape(softmax(b, rows, axis, log=log), x.shape)


def _register_softmax(name: str, *, log: bool) -> None:
    @op(name, lanes=before("axis"), growth=growth.broadcast)
    def flattened(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
        return softmax_of_rest(b, x, axis, log=log)

    @op(name, since=13, lanes=other_than("axis"), growth=growth.broadcast)
    def along_axis(b: Builder, x: Tensor, *, axis: int = -1) -> Tensor:
        return softmax(b, x, axis_index(axis, x.rank), log=log)


_register_softmax("Softmax", log=False)
_register_softmax("LogSoftmax", log=True)


def _moments(b: Builder, x: Tensor, axes: Sequence[int], *, centered: bool = True) -> tuple[Tensor, Tensor]:
    """The mean and the variance about it, in float32."""
    mean = reduce(b, "mean", x, axes, dtype=DType.float32) if centered else b.constant(0, DType.float32)
    deviations = compute(b, Term(x) - mean, DType.float32) if centered else x
    return mean, reduce(b, "mean", deviations, axes, of="square", dtype=DType.float32)


def row_statistics(
    b: Builder, x: Tensor, first_axis: int, epsilon: float, *, centered: bool = True
) -> tuple[Tensor, Tensor]:
    """The optional outputs of a layer norm: the mean and the inverse standard deviation."""
    mean, variance = _moments(b, x, range(first_axis, x.rank), centered=centered)
    inverse = compute(b, Term(1) / (Term(variance) + epsilon).apply("sqrt"), DType.float32)
    return mean.expand(inverse.shape), inverse


# ONNX Runtime's optimizer writes LayerNormalization into models of every opset.
@op("LayerNormalization", lanes=before("axis"), float64=False)
def layer_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    asked: Collection[int],
) -> Sequence[Tensor]:
    axis = axis_index(axis, x.rank)
    statistics: Sequence[Tensor] = ()
    if any(asked):
        one_of("stash_type", stash_type, DType.float32.code)
        statistics = row_statistics(b, x, axis, epsilon)
    return normalize(b, x, axis, epsilon=epsilon, scale=scale, bias=bias), *statistics


@op("RMSNormalization", since=23, lanes=before("axis"), float64=False)
@op("SimplifiedLayerNormalization", lanes=before("axis"), float64=False)
def rms_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """The result has the type of `scale`. The sums are float32 whatever `stash_type` allows."""
    axis = axis_index(axis, x.rank)
    statistics = row_statistics(b, x, axis, epsilon, centered=False)[1:] if any(asked) else ()
    source = b.cast(x, DType.float32) if scale.dtype is DType.float32 else x
    out = normalize(b, source, axis, epsilon=epsilon, centered=False, scale=scale)
    return b.cast(out, scale.dtype), *statistics


def _by_channel(b: Builder, x: Tensor, values: Tensor) -> Tensor:
    """`values` lined up with axis 1 of `x`, and with later axes if it has several."""
    channels = x.shape[1] if x.rank > 1 else 1
    if values.shape[:1] != (channels,):
        message = f"its input has {channels} channels, and its parameters are {list(values.shape)}"
        raise ShapeError(message, found=channels, expected=values.size)
    return b.reshape(values, (*values.shape, *[1] * (x.rank - 1 - values.rank)))


@op("InstanceNormalization", lanes=leading(), windows=groups(None, "scale", "bias"), float64=False)
def instance_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return normalize(b, x, 2, epsilon=epsilon, scale=_by_channel(b, x, scale), bias=_by_channel(b, x, bias))


@op(
    "GroupNormalization",
    since=18,
    lanes=leading(),
    windows=groups("num_groups", "scale", "bias"),
    float64=False,
)
def group_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Tensor:
    """Before opset 21, `scale` and `bias` have an entry for each group and not for each channel."""
    channels = x.shape[1]
    if num_groups < 1 or channels % num_groups:
        raise ShapeError(f"{channels} channels cannot be divided into {num_groups} groups", found=channels)
    members = channels // num_groups
    grouped = b.reshape(x, (x.shape[0], num_groups, members, *x.shape[2:]))
    shape = (num_groups, members if opset >= SCALES_EACH_CHANNEL else 1, *[1] * (x.rank - 2))
    out = normalize(
        b, grouped, 2, epsilon=epsilon, scale=b.reshape(scale, shape), bias=b.reshape(bias, shape)
    )
    return b.reshape(out, x.shape)


def _unless_training(call: Application) -> Iterable[Lane | Measure]:
    if call.argument("training_mode") or len(call.outputs) > 1:
        return ()
    spatial = range(1 + len(call.inputs[1]), call.rank)
    return [*leading()(call), *(call.lane({0: axis}, axis) for axis in spatial)]


@op("BatchNormalization", since=7, lanes=_unless_training, float64=False)
def batch_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Positive,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    opset: int,
    asked: Collection[int],
) -> Sequence[Tensor]:
    """Before opset 14, asking for the running statistics is what selects training."""
    running = []
    if training_mode or (opset < 14 and any(asked)):
        measured = _moments(b, x, [axis for axis in range(x.rank) if axis == 0 or (spatial and axis != 1)])
        given = (mean, variance)
        mean, variance = (b.reshape(statistic, mean.shape) for statistic in measured)
        for old, new in zip(given, (mean, variance), strict=True):
            running.append(compute(b, Term(old) * momentum + Term(new) * (1 - momentum), old.dtype))
    scale, bias, mean, variance = (_by_channel(b, x, values) for values in (scale, bias, mean, variance))
    factor = Term(scale) / (Term(variance) + epsilon).apply("sqrt")
    return compute(b, (Term(x) - mean) * factor + bias, x.dtype), *running


@op("LpNormalization", lanes=other_than("axis"), float64=False)
def lp_normalization(b: Builder, x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    """A vector of zeros stays zeros."""
    axes = [axis_index(axis, x.rank)]
    total = Term(reduce(b, "sum", x, axes, of="abs" if p == 1 else "square", dtype=DType.float32))
    norm = total if p == 1 else total.apply("sqrt")
    return compute(b, total.apply("eq", 0).apply("where", 0, Term(x) / norm), x.dtype)


def _pixels(call: Application) -> list[Lane]:
    return [call.lane({0: axis}, axis) for axis in range(call.rank) if axis != 1]


@op("LRN", lanes=_pixels, float64=False)
def local_response_normalization(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require_float(x)
    if not 1 <= size <= MAX_LOOP or x.rank < 2:
        raise ModelError(f"a window of {size} channels over {list(x.shape)} is not supported")
    out = b.empty(x.shape, x.dtype)
    b.emit(LocalResponse(x=b.contiguous(x), out=out, size=size, alpha=alpha, beta=beta, bias=bias))
    return out
