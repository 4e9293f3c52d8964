"""Activation functions beyond those that are one plain operation."""

from typing import Literal

from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.ops.elementwise import formula
from arenascope.ops.lanes import elementwise
from arenascope.ops.registry import MICROSOFT, op


@op("LeakyRelu", lanes=elementwise, float64=False)
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.map("leaky_relu", x, alpha)


@op("PRelu", since=7, lanes=elementwise, float64=False)
def parametric_relu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    if x.dtype.is_float:
        return b.map("leaky_relu", x, slope)
    return b.map("where", b.map("lt", x, 0), b.map("mul", x, slope), x)


@op("ThresholdedRelu", lanes=elementwise)
def thresholded_relu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map("where", b.map("gt", x, alpha), x, 0)


@op("Elu", lanes=elementwise)
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map("where", b.map("lt", x, 0), b.map("mul", b.map("expm1", x), alpha), x)


@op("Selu", lanes=elementwise)
def selu(
    b: Builder, x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return b.map("mul", elu(b, x, alpha=alpha), gamma)


@op("Celu", lanes=elementwise)
def celu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    negative = b.map("mul", b.map("expm1", b.map("div", x, alpha)), alpha)
    return b.map("add", b.map("relu", x), b.map("min", negative, 0))


@op("HardSigmoid", lanes=elementwise, float64=False)
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.map("hard_sigmoid", x, alpha, beta)


@op("HardSwish", lanes=elementwise, float64=False)
def hard_swish(b: Builder, x: Tensor) -> Tensor:
    return b.map("hard_swish", x, 1 / 6, 0.5)


@op("Swish", lanes=elementwise, float64=False)
def swish(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map("swish", x, alpha)


@op("QuickGelu", domain=MICROSOFT, lanes=elementwise)
def quick_gelu(b: Builder, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return b.map("swish", x, alpha)


@op("Gelu", lanes=elementwise, float64=False)
@op("Gelu", domain=MICROSOFT, lanes=elementwise, float64=False)
def gelu(b: Builder, x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return b.map("gelu_tanh" if approximate == "tanh" else "gelu", x)


@op("BiasGelu", domain=MICROSOFT, lanes=elementwise)
def bias_gelu(b: Builder, x: Tensor, bias: Tensor) -> Tensor:
    return b.map("gelu", b.map("add", x, bias))


@op("FastGelu", domain=MICROSOFT, lanes=elementwise)
def fast_gelu(b: Builder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.map("gelu_tanh", b.map("add", x, bias) if bias else x)


@op("Shrink", lanes=elementwise)
def shrink(b: Builder, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    above = b.map("where", b.map("gt", x, lambd), b.map("sub", x, bias), 0)
    return b.map("where", b.map("lt", x, -lambd), b.map("add", x, bias), above)


@formula("Softsign")
def softsign(b: Builder, x: Tensor) -> Tensor:
    return b.map("div", x, b.map("add", b.map("abs", x), 1))


@formula("Mish", float64=False)
def mish(b: Builder, x: Tensor) -> Tensor:
    return b.map("mul", x, b.map("tanh", b.map("softplus", x)))
