"""The convolution primitives, as products with a view of the image: nothing is unfolded in memory."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import gcd, prod
from typing import NamedTuple

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import REALS, DType
from arenascope.ir.step import Capabilities, Dispatch
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_type
from arenascope.kernels.epilogue import Contraction, Epilogue
from arenascope.kernels.patches import Patches
from arenascope.kernels.product import Guard, Product, product_dispatches
from arenascope.kernels.walk import MAX_AXES
from arenascope.kernels.window import Window

_MAX_PADDING = 2**30


class _Sweep(NamedTuple):
    """Along one axis, output number `o` takes tap number `t` from `start + o * stride + t * dilation`."""

    outputs: range
    taps: range
    start: int
    stride: int
    dilation: int

    def leaves(self, size: int) -> bool:
        """Whether any tap falls outside an input of this size."""
        reach = (len(self.taps) - 1) * self.dilation
        last = self.start + (len(self.outputs) - 1) * self.stride
        return bool(self.taps) and (self.start + min(reach, 0) < 0 or last + max(reach, 0) >= size)


@dataclass(eq=False, kw_only=True)
class Convolution(Contraction):
    """`x` [N, C, *inputs] by `w` [M, C / groups, *kernel] into `out` [N, M, *outputs], with any strides."""

    primitive = "convolution"

    x: Tensor
    w: Tensor
    window: Window
    groups: int

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x, self.w, *self.epilogue.reads)

    @property
    def depth(self) -> int:
        return self.x.shape[1] // self.groups * prod(self.window.kernel)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        for sweeps in itertools.product(*[self._sweeps(axis) for axis in range(self.window.rank)]):
            yield from product_dispatches(self, self._product(sweeps), device)

    def _sweeps(self, axis: int) -> Iterator[_Sweep]:
        """Sweeps that together give every output along a spatial axis."""
        window = self.window
        outputs, taps = range(window.outputs[axis]), range(window.kernel[axis])
        yield _Sweep(outputs, taps, -window.before[axis], window.strides[axis], window.dilations[axis])

    def _filters(self) -> Tensor:
        """The weights as [groups, M / groups, C / groups, *kernel]."""
        return _grouped(self.w, 0, self.groups)

    def _patches(self, image: Tensor) -> Patches | None:
        in_one_launch = self.x.dtype is DType.float16 and self.carry is None
        return Patches.of(image, self.w, self.window) if in_one_launch else None

    def _product(self, sweeps: Sequence[_Sweep]) -> Product:
        image = _grouped(self.x, 1, self.groups)
        shape = (
            self.groups,
            image.shape[0],
            *[len(sweep.outputs) for sweep in sweeps],
            image.shape[2],
            *[len(sweep.taps) for sweep in sweeps],
        )

        def patches(strides: Sequence[int], offset: int) -> Tensor:
            """[groups, N, *outputs, C / groups, *taps] of something that has these strides as `image`."""
            per_image, per_group, per_channel, *spatial = strides
            pairs = list(zip(sweeps, spatial, strict=True))
            along_outputs = [sweep.stride * step for sweep, step in pairs]
            along_taps = [sweep.dilation * step for sweep, step in pairs]
            offset += sum(sweep.start * step for sweep, step in pairs)
            steps = (per_group, per_image, *along_outputs, per_channel, *along_taps)
            return Tensor(image.storage, shape, steps, offset)

        guards = [
            Guard(patches([int(other == axis) for other in range(image.rank)], 0), image.shape[axis])
            for axis, sweep in enumerate(sweeps, 3)
            if sweep.leaves(image.shape[axis])
        ]
        return Product(
            left=_cut(self._filters(), [sweep.taps for sweep in sweeps]),
            right=patches(image.strides, image.offset),
            arrange=partial(self._arrange, outputs=[sweep.outputs for sweep in sweeps]),
            batch_rank=1,
            depth_rank=1 + len(sweeps),
            guards=tuple(guards),
            patches=self._patches(image),
        )

    def _arrange(self, result: Tensor, outputs: Sequence[range]) -> Tensor:
        return _cut(_grouped(result, 1, self.groups), outputs).move_axis(0, 2)


@dataclass(eq=False, kw_only=True)
class TransposedConvolution(Convolution):
    """Here `w` is [C, M / groups, *kernel].

    Outputs that lie a stride apart meet the same taps, so each such phase is a plain convolution with a
    part of the kernel, and no product with an inserted zero is computed.
    """

    primitive = "transposed convolution"

    def _sweeps(self, axis: int) -> Iterator[_Sweep]:
        window = self.window
        size, stride, dilation = window.outputs[axis], window.strides[axis], window.dilations[axis]
        tap_step = stride // gcd(stride, dilation)
        first_taps = {tap * dilation % stride: tap for tap in range(min(tap_step, window.kernel[axis]))}
        for phase in range(min(stride, size)):
            position = phase + window.before[axis]
            first = first_taps.get(position % stride, window.kernel[axis])
            taps = range(first, window.kernel[axis], tap_step)
            start = (position - first * dilation) // stride
            yield _Sweep(range(phase, size, stride), taps, start, 1, -tap_step * dilation // stride)

    def _filters(self) -> Tensor:
        return _grouped(self.w, 0, self.groups).move_axis(2, 1)

    def _patches(self, image: Tensor) -> None:
        return None


def _grouped(view: Tensor, axis: int, groups: int) -> Tensor:
    """`axis` split into the group and the place within it."""
    members, stride = view.shape[axis] // groups, view.strides[axis]
    shape = (*view.shape[:axis], groups, members, *view.shape[axis + 1 :])
    strides = (*view.strides[:axis], members * stride, *view.strides[axis:])
    return Tensor(view.storage, shape, strides, view.offset)


def _cut(view: Tensor, ranges: Sequence[range]) -> Tensor:
    """These parts of the last axes."""
    for axis, part in enumerate(ranges, view.rank - len(ranges)):
        view = view.narrow(axis, part.start, len(part), part.step)
    return view


def convolve(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None, window: Window, groups: int) -> Tensor:
    _check(x, w, bias, window, groups, channels=w.shape[1] * groups)
    out, epilogue = _result(b, x, bias, window, w.shape[0])
    b.emit(Convolution(x=x, w=w, window=window, groups=groups, out=out, epilogue=epilogue))
    return out


def convolve_transposed(
    b: Builder, x: Tensor, w: Tensor, bias: Tensor | None, window: Window, groups: int
) -> Tensor:
    _check(x, w, bias, window, groups, channels=w.shape[0])
    out, epilogue = _result(b, x, bias, window, w.shape[1] * groups)
    b.emit(TransposedConvolution(x=x, w=w, window=window, groups=groups, out=out, epilogue=epilogue))
    return out


def _check(x: Tensor, w: Tensor, bias: Tensor | None, window: Window, groups: int, *, channels: int) -> None:
    require_type(x.dtype, w, bias)
    if x.dtype not in REALS:
        raise ModelError(f"{x.dtype} tensors cannot be convolved, only float32, float16 and bfloat16")
    check_geometry(x, w, window, groups, channels=channels, max_rank=MAX_AXES - 1)


def check_geometry(
    x: Tensor, w: Tensor, window: Window, groups: int, *, channels: int, max_rank: int
) -> None:
    """Of any convolution, whose weights take so many `channels` and whose shader `max_rank` spatial axes."""
    if window.rank > max_rank:
        raise ModelError(f"it has {window.rank} spatial axes, and at most {max_rank} are supported")
    if max(map(abs, window.before + window.after)) >= _MAX_PADDING:
        raise ModelError(f"its padding of {max(window.before + window.after)} is too large")
    if groups < 1 or w.shape[0] % groups:
        raise ModelError(f"its weights {list(w.shape)} cannot be divided into {groups} groups")
    if x.shape[1] != channels:
        message = f"its input has {x.shape[1]} channels, and its weights take {channels}"
        raise ShapeError(message, found=x.shape[1], expected=channels)


def _result(
    b: Builder, x: Tensor, bias: Tensor | None, window: Window, channels: int
) -> tuple[Tensor, Epilogue]:
    out = b.empty((x.shape[0], channels, *window.outputs), x.dtype)
    if bias is None:
        return out, Epilogue()
    return out, Epilogue(bias=b.reshape(bias, (channels, *[1] * window.rank)).expand(out.shape))
