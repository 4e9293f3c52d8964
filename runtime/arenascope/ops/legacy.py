"""Operators that left the ONNX standard as experiments, but live on in old files and in ONNX Runtime."""

from collections.abc import Sequence

from arenascope.errors import ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops.lanes import elementwise, leading
from arenascope.ops.registry import op


@op("Affine", lanes=elementwise)
def affine(b: Builder, x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return b.map("add", b.map("mul", x, alpha), beta)


@op("ImageScaler", lanes=leading())
def image_scaler(b: Builder, x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = (0.0,)) -> Tensor:
    return b.map("add", b.map("mul", x, scale), b.reshape(b.constant(bias, x.dtype), (len(bias), 1, 1)))


@op("ScaledTanh", lanes=elementwise)
def scaled_tanh(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return b.map("mul", b.map("tanh", b.map("mul", x, beta)), alpha)


@op("ParametricSoftplus", lanes=elementwise)
def parametric_softplus(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return b.map("mul", b.map("softplus", b.map("mul", x, beta)), alpha)


@op("Crop", lanes=leading())
def crop(b: Builder, x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`scale` is the size of the result, and overrides the right and bottom borders."""
    left, top, right, bottom = border
    _, _, height, width = x.shape
    rows, columns = scale or (height - top - bottom, width - left - right)
    if min(left, top, rows, columns) < 0 or top + rows > height or left + columns > width:
        raise ShapeError(f"{list(x.shape)} is too small for its borders {list(border)}")
    return x.narrow(2, top, rows).narrow(3, left, columns)
