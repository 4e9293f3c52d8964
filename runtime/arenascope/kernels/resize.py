"""The resize primitive: nearest, linear and cubic resampling along whole axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, prod

import numpy as np

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.launch import MAX_LOOP, bits_of, choice, division_constants, for_each, walk

_AXES_AT_ONCE = 3


@dataclass(frozen=True)
class Stretch:
    """Output `i` of `size` along `axis` is the input at `(i + shift) * numerator / denominator + offset`.

    That is computed in float32 and in this order, so that ties fall as they do in other runtimes.
    """

    axis: int
    size: int
    shift: float = 0
    numerator: float = 1
    denominator: float = 1
    offset: float = 0
    sharpness: float = 1  # below 1 the filter widens, against aliasing


@dataclass(frozen=True)
class Filter:
    mode: str
    rounding: str = "floor"
    cubic_a: float = -0.75
    exclude_outside: bool = False  # taps beyond the edge have no weight; otherwise they repeat the edge
    fill: float | None = None  # the result where the sampled point itself is beyond the edge

    def reach(self, sharpness: float) -> int:
        """Taps on each side of the point."""
        return ceil((2 if self.mode == "cubic" else 1) / sharpness)


@dataclass(eq=False, kw_only=True)
class Resize(Step):
    primitive = "resize"

    x: Tensor
    out: Tensor
    stretches: Sequence[Stretch]
    filter: Filter

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x,)

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        x, out, sharpness = self.x, self.out, self.stretches[0].sharpness
        resized = [
            {
                "inner": prod(out.shape[stretch.axis + 1 :]),
                "outputs": stretch.size,
                "inputs": x.shape[stretch.axis],
                "stride": x.strides[stretch.axis],
                "shift": stretch.shift,
                "numerator": stretch.numerator,
                "denominator": stretch.denominator,
                "offset": stretch.offset,
            }
            for stretch in reversed(self.stretches)
        ]
        moved = {stretch.axis for stretch in self.stretches}
        axes = walk(out.shape, tuple([0 if axis in moved else step for axis, step in enumerate(x.strides)]))
        low, high = out.dtype.limits
        params = {
            "source": x,
            "result": out,
            "fill": bits_of(self.filter.fill or 0, out.dtype),
            "rounding": choice("resize", "ROUND", self.filter.rounding),
            "extrapolate": self.filter.fill is not None,
            "exclude_outside": self.filter.exclude_outside,
            "cubic_a": self.filter.cubic_a,
            "sharpness": sharpness,
            "reach": self.filter.reach(sharpness),
            # The highest int32 rounds up as a float32, and would then overflow.
            "limits": [low, high if out.dtype.bits < 32 else np.nextafter(np.float32(high), np.float32(0))],
            "resized": resized,
            "axes": axes,
        }
        constants = {
            "RANK": len(axes),
            "RESIZED": len(resized),
            "TYPE": x.dtype.code,
            "RESULT_TYPE": out.dtype.code,
            "MODE": choice("resize", "MODE", self.filter.mode),
            "ANTIALIAS": sharpness < 1,
            **division_constants(device),
        }
        yield for_each(
            "resize", out.size, params, constants, (2 * self.filter.reach(sharpness)) ** len(resized)
        )


def resize(b: Builder, x: Tensor, stretches: Sequence[Stretch], how: Filter) -> Tensor:
    dtype = x.dtype
    if dtype.bits < 8 or (how.mode != "nearest" and dtype in (DType.float64, DType.bool)):
        raise ModelError(f"{how.mode} resizing is not supported for {dtype} tensors")
    if any(2 * how.reach(stretch.sharpness) > MAX_LOOP for stretch in stretches):
        raise ModelError("it shrinks an axis too far for antialiasing")
    # A widened filter has many taps, so it goes axis by axis; what lies between is smaller than the input.
    passes = [[stretch] for stretch in stretches if stretch.sharpness < 1]
    sharp = [stretch for stretch in stretches if stretch.sharpness >= 1]
    passes += [sharp[start : start + _AXES_AT_ONCE] for start in range(0, len(sharp), _AXES_AT_ONCE)]
    for group in passes:
        sizes = {stretch.axis: stretch.size for stretch in group}
        shape = tuple([sizes.get(axis, size) for axis, size in enumerate(x.shape)])
        out = b.empty(shape, dtype if group is passes[-1] or how.mode == "nearest" else DType.float32)
        b.emit(Resize(x=x, out=out, stretches=group, filter=how))
        x = out
    return x
