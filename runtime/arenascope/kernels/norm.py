"""The norm primitive, which carries layer, RMS, instance and group normalization."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float
from arenascope.kernels.rows import measurements_for, row_dispatches, walkable


@dataclass(eq=False, kw_only=True)
class Norm(Step):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias` over the axes from `first_axis` on.

    Unless `centered`, the mean counts as zero. `scale` and `bias` are views with the shape of `x`.
    """

    primitive = "norm"

    x: Tensor
    out: Tensor
    first_axis: int
    epsilon: float
    centered: bool = True
    scale: Tensor | None = None
    bias: Tensor | None = None
    measurements: Tensor | None = None

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return tuple([tensor for tensor in (self.x, self.scale, self.bias) if tensor is not None])

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.measurements is None else (self.out, self.measurements)

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return (self.x,) if self.x.dtype is self.out.dtype else ()

    @property
    def is_walkable(self) -> bool:
        return walkable([self.out, *self.reads], self.first_axis)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        named = {"source": self.x, "result": self.out, "scale": self.scale, "bias": self.bias}
        views = {name: view for name, view in named.items() if view is not None}
        constants = {"CENTERED": self.centered}
        return row_dispatches(
            "norm", views, self.first_axis, self.measurements, device, constants, self.epsilon
        )


def normalize(
    b: Builder,
    x: Tensor,
    first_axis: int,
    *,
    epsilon: float,
    centered: bool = True,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`scale` and `bias` are broadcast to `x`. The result has the type of `x`."""
    require_float(x, scale, bias)
    if first_axis < 0:
        first_axis += x.rank
    out = b.empty(x.shape, x.dtype)
    operands = [tensor and tensor.expand(x.shape) for tensor in (x, scale, bias)]
    if not walkable([out, *filter(None, operands)], first_axis):
        operands = [tensor and b.contiguous(tensor) for tensor in operands]
    source, scale, bias = operands
    assert source is not None
    b.emit(
        Norm(
            x=source,
            out=out,
            first_axis=first_axis,
            epsilon=epsilon,
            centered=centered,
            scale=scale,
            bias=bias,
            measurements=measurements_for(b, x.size, prod(x.shape[first_axis:])),
        )
    )
    return out
