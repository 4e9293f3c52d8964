"""Padding and cropping."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from arenascope.errors import ShapeError
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.pad import MODES, pad
from arenascope.ops.arguments import axis_indices
from arenascope.ops.lanes import Application, Lane
from arenascope.ops.operands import Axes, Holds, Moved, Setting, Usually
from arenascope.ops.registry import op
from arenascope.ops.windows import Reach


def _unpadded(call: Application) -> Iterator[Lane]:
    axes = call.axes("axes") or list(range(call.rank))
    padded = {axis for axis, count in zip(axes * 2, call.argument("pads"), strict=True) if count}
    return (call.lane({0: axis}, axis) for axis in range(call.rank) if axis not in padded)


def _padded(call: Application) -> Iterator[Reach]:
    axes, pads, mode = call.axes("axes") or range(call.rank), call.argument("pads"), call.argument("mode")
    for axis, front, back in zip(axes, pads, pads[len(axes) :], strict=False):
        if mode == "constant":
            yield Reach(axis, before=front, after=-front)
        elif mode != "wrap" and min(front, back) >= 0:  # a mirror reads as far inwards as it pads
            yield Reach(axis, before=front + 2 * back, after=front)


@op("Pad", since=2, lanes=_unpadded, windows=_padded)
def pad_by_attribute(
    b: Builder, x: Moved, *, pads: Sequence[int], mode: Annotated[str, MODES] = "constant", value: float = 0.0
) -> Tensor:
    return _pad_axes(b, x, range(x.rank), pads, mode, value)


@op("Pad", since=11, lanes=_unpadded, windows=_padded)
def pad_by_input(
    b: Builder,
    x: Moved,
    pads: Annotated[Setting, Usually(0)],
    value: Setting | None = None,
    axes: Axes | None = None,
    *,
    mode: Annotated[str, MODES] = "constant",
) -> Tensor:
    chosen = range(x.rank) if axes is None else axis_indices(b.ints(axes), x.rank)
    fill = b.item(value) if value is not None and value.size and mode == "constant" else 0
    return _pad_axes(b, x, chosen, b.ints(pads), mode, fill)


@op("CenterCropPad", since=18)
def center_crop_pad(
    b: Builder, x: Tensor, shape: Annotated[Setting, Holds.RESIZED_SHAPE], *, axes: Sequence[int] = ()
) -> Tensor:
    axes, sizes = axis_indices(axes, x.rank) or range(x.rank), b.ints(shape)
    if len(sizes) != len(axes):
        raise ShapeError(f"its shape {sizes} does not have one entry for each of {len(axes)} axes")
    growth = [size - x.shape[axis] for axis, size in zip(axes, sizes, strict=True)]
    before = [total // 2 if total > 0 else -(-total // 2) for total in growth]
    after = [total - front for total, front in zip(growth, before, strict=True)]
    return _pad_axes(b, x, axes, before + after, "constant", 0)


def _pad_axes(
    b: Builder, x: Tensor, axes: Sequence[int], pads: Sequence[int], mode: str, fill: float
) -> Tensor:
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"its pads {list(pads)} are not two numbers for each of {len(axes)} axes")
    before, after = [0] * x.rank, [0] * x.rank
    for at, axis in enumerate(axes):
        before[axis], after[axis] = pads[at], pads[at + len(axes)]
    return pad(b, x, before, after, mode, fill)
