"""The pad primitive: a border of a constant, or of the tensor's own elements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arenascope.errors import ShapeError
from arenascope.ir.step import Capabilities, Dispatch, HostView, Step
from arenascope.ir.tensor import Shape, Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import bits_of, choice, for_each

MODES = ("constant", "edge", "reflect", "wrap")


@dataclass(eq=False, kw_only=True)
class Pad(Step):
    """`x` starts at `before` in `out`, which is a whole tensor. The modes are numpy's."""

    primitive = "pad"
    evaluable = True

    x: Tensor
    out: Tensor
    before: Shape
    mode: str
    fill: float

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def evaluate(self, view: HostView) -> None:
        sizes = zip(self.before, self.x.shape, self.out.shape, strict=True)
        widths = [(before, padded - size - before) for before, size, padded in sizes]
        options: dict[str, Any] = {"mode": self.mode}
        if self.mode == "constant":
            options["constant_values"] = self.fill
        view(self.out)[...] = np.pad(view(self.x), widths, **options)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        axes = [
            {"padded": padded, "size": size, "before": before, "stride": stride}
            for padded, size, before, stride in zip(
                self.out.shape, self.x.shape, self.before, self.x.strides, strict=True
            )
            if padded > 1
        ]
        params = {
            "source": self.x.storage,
            "start": self.x.offset,
            "result": self.out,
            "fill": bits_of(self.fill, self.x.dtype),
            "axes": axes,
        }
        constants = {"RANK": len(axes), "BITS": self.x.dtype.bits, "MODE": choice("pad", "MODE", self.mode)}
        yield for_each("pad", self.out.size, params, constants)


def pad(
    b: Builder,
    x: Tensor,
    before: Sequence[int],
    after: Sequence[int],
    mode: str = "constant",
    fill: float = 0,
) -> Tensor:
    """Negative amounts crop, before anything is added."""
    shape = tuple([size + front + back for size, front, back in zip(x.shape, before, after, strict=True)])
    for axis, (front, back) in enumerate(zip(before, after, strict=True)):
        if front < 0 or back < 0:
            x = x.narrow(axis, max(-front, 0), max(x.shape[axis] + min(front, 0) + min(back, 0), 0))
    if shape == x.shape:
        return x
    if not x.size:
        if mode != "constant" and 0 not in shape:
            raise ShapeError(f"an empty tensor cannot be padded in {mode} mode", found=0, expected=1)
        return b.full(shape, fill, x.dtype)
    out = b.empty(shape, x.dtype)
    b.emit(Pad(x=x, out=out, before=tuple([max(front, 0) for front in before]), mode=mode, fill=fill))
    return out
