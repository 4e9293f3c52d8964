"""Matrix products."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.matmul import matmul
from arenascope.ops import growth
from arenascope.ops.lanes import Application, Lane, product
from arenascope.ops.operands import Matrix
from arenascope.ops.registry import MICROSOFT, op

# The operation behind each activation of ONNX Runtime's fused operators, and how many parameters it takes.
_FUSED_ACTIVATIONS = {
    "Relu": ("relu", 0),
    "Sigmoid": ("sigmoid", 0),
    "Tanh": ("tanh", 0),
    "Softplus": ("softplus", 0),
    "LeakyRelu": ("leaky_relu", 1),
    "Clip": ("clip", 2),
    "HardSigmoid": ("hard_sigmoid", 2),
}
FusedActivation = Annotated[str, ("", *_FUSED_ACTIVATIONS)]


def fused_activation(b: Builder, x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    if not name:
        return x
    operation, count = _FUSED_ACTIVATIONS[name]
    if len(parameters) < count:
        raise ModelError(f"its activation {name} needs {count} parameters")
    return b.map(operation, x, *parameters[:count])


@op("MatMul", lanes=product("x", "y"), growth=growth.rising)
def mat_mul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return matmul(b, x, y)


def _gemm_lanes(call: Application) -> Iterator[Lane]:
    for side, axis in ((0, call.argument("transA")), (1, 1 - call.argument("transB"))):
        if call.rank == 2:
            yield call.lane({side: axis, **call.aligned(side, [2])}, side, broadcast=frozenset([2]))


@op("Gemm", since=7, lanes=_gemm_lanes, growth=growth.rising)
def gemm(
    b: Builder,
    x: Matrix,
    y: Matrix,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int = 7,
) -> Tensor:
    if y.rank != 2 or (x.rank != 2 and opset < 29):
        raise ShapeError(f"it multiplies matrices, not {list(x.shape)} and {list(y.shape)}")
    if c is not None and beta != 1:
        if c.dtype.is_integer and beta != int(beta):
            raise ModelError(f"integer matrices cannot be scaled by {beta}")
        c = b.map("mul", c, beta) if beta else None
    return matmul(b, _oriented(x, transA), _oriented(y, transB), scale=alpha, bias=c)


@op("FusedGemm", domain=MICROSOFT, lanes=_gemm_lanes)
def fused_gemm(
    b: Builder,
    x: Tensor,
    y: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: FusedActivation = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
) -> Tensor:
    product = gemm(b, x, y, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    parameters = [value for value in (activation_alpha, activation_beta) if value is not None]
    return fused_activation(b, product, activation, parameters)


def _fused_lanes(call: Application) -> Iterator[Lane]:
    if not any(map(call.argument, ("transBatchA", "transBatchB"))) and len(call.inputs[1]) > 1:
        turned = [at for at, name in enumerate(("transA", "transB")) if call.argument(name)]
        for axis in range(len(call.result) - 2 if call.rank > 1 else 0):
            yield call.lane(call.aligned(axis), axis, broadcast=frozenset(call.inputs))
        if call.rank > 1:
            yield call.lane({0: call.rank - (1 if 0 in turned else 2)}, len(call.result) - 2)


@op("FusedMatMul", domain=MICROSOFT, lanes=_fused_lanes)
@op("TransposeMatMul", domain=MICROSOFT, lanes=_fused_lanes)
def fused_mat_mul(
    b: Builder,
    x: Tensor,
    y: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    return matmul(b, _oriented(x, transA, transBatchA), _oriented(y, transB, transBatchB), scale=alpha)


def _oriented(x: Tensor, transposed: int, rows_first: int = 0) -> Tensor:
    """`rows_first` means that the rows come before the batch axes. A vector has no orientation."""
    if x.rank < 2:
        return x
    if rows_first:
        x = x.move_axis(0, -2)
    return x.move_axis(-1, -2) if transposed else x
