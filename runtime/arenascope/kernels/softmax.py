"""The softmax primitive."""

from collections.abc import Iterator
from dataclasses import dataclass

from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_float
from arenascope.kernels.reduce import reduce
from arenascope.kernels.rows import measurements_for, row_dispatches, walkable


@dataclass(eq=False, kw_only=True)
class Softmax(Step):
    """Along `axis`, counted from the front. A row of only -inf gives NaN."""

    primitive = "softmax"

    x: Tensor
    out: Tensor
    axis: int
    log: bool = False
    measurements: Tensor | None = None

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,) if self.measurements is None else (self.out, self.measurements)

    @property
    def overwritable(self) -> tuple[Tensor, ...]:
        return (self.x,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        views = {"source": self.x.move_axis(self.axis, -1), "result": self.out.move_axis(self.axis, -1)}
        constants = {"LOGARITHM": self.log}
        return row_dispatches("softmax", views, self.x.rank - 1, self.measurements, device, constants)


def softmax(b: Builder, x: Tensor, axis: int, *, log: bool = False) -> Tensor:
    axis %= x.rank
    if x.dtype is DType.float64:  # too rare for a kernel of its own
        shifted = b.map("sub", x, reduce(b, "max", x, [axis]))
        grown = b.map("exp", shifted)
        total = reduce(b, "sum", grown, [axis])
        return b.map("sub", shifted, b.map("log", total)) if log else b.map("div", grown, total)
    require_float(x)
    out = b.empty(x.shape, x.dtype)
    if not walkable([x.move_axis(axis, -1), out.move_axis(axis, -1)], x.rank - 1):
        x = b.contiguous(x)
    b.emit(Softmax(x=x, out=out, axis=axis, log=log, measurements=measurements_for(b, x.size, x.shape[axis])))
    return out
