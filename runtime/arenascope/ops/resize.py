"""Resize and its forerunner Upsample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.graph import Node
from arenascope.ir.tensor import Tensor
from arenascope.kernels.builder import Builder
from arenascope.kernels.resize import Filter, Stretch, resize
from arenascope.ops.arguments import axis_indices
from arenascope.ops.lanes import Application, Lane
from arenascope.ops.operands import Holds, Setting
from arenascope.ops.registry import op
from arenascope.ops.windows import Reach

_OldMode = Literal["nearest", "linear", "bilinear"]
_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
_CROP = "tf_crop_and_resize"
_TRANSFORMS = (*_HALF_PIXEL, "asymmetric", "align_corners", "tf_half_pixel_for_nn", _CROP)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# Under these, nearest upsampling by a whole factor repeats each element.
_REPEATING = {("asymmetric", "floor"), ("tf_half_pixel_for_nn", "floor")} | {
    (transform, rounding) for transform in _HALF_PIXEL for rounding in _ROUNDINGS[:2]
}


def _is_nearest(node: Node) -> bool:
    return bool(node.attributes.get("mode", "nearest") == "nearest")


def _unstretched(call: Application) -> Iterator[Lane]:
    axes = call.axes("axes") or list(range(call.rank))
    sizes, scales = call.argument("sizes"), call.argument("scales")
    cropped = call.argument("coordinate_transformation_mode") == _CROP
    for axis in range(call.rank):
        if axis not in axes:
            yield call.lane({0: axis}, axis)
        elif cropped or call.inputs[0][axis] != call.result[axis]:
            continue
        elif sizes and call.argument("keep_aspect_ratio_policy") == "stretch":
            yield call.lane({0: axis}, axis, stated=(call.position("sizes"), axes.index(axis)))
        elif not sizes and scales[axes.index(axis)] == 1:
            yield call.lane({0: axis}, axis)


def _stretched(call: Application) -> Iterator[Reach]:
    """By a whole factor. Aligned corners and crops make each weight depend on the size of the image."""
    transform = call.argument("coordinate_transformation_mode")
    sizes, scales, mode = call.argument("sizes"), call.argument("scales"), call.argument("mode")
    if transform in ("align_corners", _CROP) or (
        sizes and call.argument("keep_aspect_ratio_policy") != "stretch"
    ):
        return
    repeats = mode == "nearest" and (
        not transform or (transform, call.argument("nearest_mode")) in _REPEATING
    )
    taps = 3 if mode == "cubic" else 2
    for entry, axis in enumerate(call.axes("axes") or range(call.rank)):
        scale = call.result[axis] / max(call.inputs[0][axis], 1) if sizes else scales[entry]
        stated = (call.position("sizes"), entry) if sizes else None
        if scale > 1 and scale == int(scale):
            reach = 0 if repeats else (taps - 1) * int(scale)
            yield Reach(axis, factor=int(scale), before=reach, after=reach, stated=stated)
        elif scale < 1 and math.frexp(scale)[0] == 0.5:  # other fractions are not exact as floats
            stride = int(1 / scale)
            yield Reach(axis, stride, before=taps * stride, after=taps * stride, stated=stated)


@op("Resize", since=11, lanes=_unstretched, windows=_stretched, float64=_is_nearest)
def resize_tensor(
    b: Builder,
    x: Tensor,
    roi: Annotated[Setting, Holds.REGION] | None = None,
    scales: Annotated[Setting, Holds.SCALES] | None = None,
    sizes: Annotated[Setting, Holds.RESIZED_SHAPE] | None = None,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Annotated[str, _TRANSFORMS] = "half_pixel",
    nearest_mode: Annotated[str, _ROUNDINGS] = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
) -> Tensor:
    transform = coordinate_transformation_mode
    axes = axis_indices(axes, x.rank) or range(x.rank)
    inputs = [x.shape[axis] for axis in axes]
    if sizes is not None and sizes.size:
        outputs, factors = _from_sizes(inputs, b.ints(sizes), keep_aspect_ratio_policy)
    elif scales is not None and scales.size:
        outputs, factors = _from_scales(inputs, b.value(scales).reshape(-1).tolist())
    else:
        raise ModelError("it has neither scales nor sizes")

    crops = [0.0] * len(axes) + [1.0] * len(axes)
    if transform == _CROP and roi is not None and roi.size:
        crops = b.value(roi).reshape(-1).tolist()
        _one_each("roi", crops, 2 * len(axes))
    stretches = []
    for at, (axis, size, scale) in enumerate(zip(axes, outputs, factors, strict=True)):
        crop = (crops[at], crops[at + len(axes)])
        if size and not x.shape[axis]:
            raise ShapeError(f"the empty axis {axis} cannot be resized to {size}", found=0, expected=1)
        if size != x.shape[axis] or scale != 1 or crop != (0, 1):
            stretch = Stretch(axis, size)
            if size:
                stretch = _stretch(transform, stretch, x.shape[axis], scale, crop)
                if antialias and mode != "nearest":
                    stretch = replace(stretch, sharpness=min(scale, 1))
            stretches.append(stretch)

    whole = all(scale == int(scale) >= 1 for scale in factors)
    if mode == "nearest" and whole and (transform, nearest_mode) in _REPEATING:
        return _repeat(b, x, {axis: int(scale) for axis, scale in zip(axes, factors, strict=True)})
    fill = extrapolation_value if transform == _CROP else None
    return resize(b, x, stretches, Filter(mode, nearest_mode, cubic_coeff_a, bool(exclude_outside), fill))


@op("Upsample", since=7, lanes=_unstretched, windows=_stretched, float64=_is_nearest)
def upsample(b: Builder, x: Tensor, *, scales: Sequence[float], mode: _OldMode = "nearest") -> Tensor:
    outputs, _ = _from_scales(x.shape, scales)
    if mode == "nearest" and all(scale == int(scale) for scale in scales):
        return _repeat(b, x, dict(enumerate(map(int, scales))))
    stretches = [
        Stretch(axis, outputs[axis], denominator=scale) for axis, scale in enumerate(scales) if scale != 1
    ]
    if mode != "nearest":
        return resize(b, x, stretches, Filter("linear"))
    # These opsets leave the rounding open. ONNX Runtime rounds up along an axis that shrinks.
    x = resize(b, x, [each for each in stretches if each.denominator < 1], Filter(mode, "ceil"))
    return resize(b, x, [each for each in stretches if each.denominator > 1], Filter(mode, "floor"))


@op("Resize", since=10, lanes=_unstretched, windows=_stretched, float64=_is_nearest)
@op("Upsample", since=9, lanes=_unstretched, windows=_stretched, float64=_is_nearest)
def upsample_by_input(
    b: Builder, x: Tensor, scales: Annotated[Setting, Holds.SCALES], *, mode: _OldMode = "nearest"
) -> Tensor:
    return upsample(b, x, scales=b.value(scales).reshape(-1).tolist(), mode=mode)


def _one_each(name: str, values: Sequence[float], count: int) -> None:
    if len(values) != count:
        raise ShapeError(f"its {name} has {len(values)} entries and needs {count}")


def _from_scales(inputs: Sequence[int], scales: Sequence[float]) -> tuple[list[int], list[float]]:
    _one_each("scales", scales, len(inputs))
    if not all(0 < scale < math.inf for scale in scales):
        raise ShapeError(f"its scales {list(scales)} are not all positive and finite")
    return [_scaled(size, scale) for size, scale in zip(inputs, scales, strict=True)], list(scales)


def _scaled(size: int, scale: float) -> int:
    """The product is rounded to float32 first, as in ONNX Runtime: 10 times 0.7 is then 7, not 6."""
    if scale == int(scale):
        return size * int(scale)
    return int(np.float32(size * scale)) if size < 1 << 24 else int(size * scale)


def _from_sizes(inputs: Sequence[int], sizes: list[int], policy: str) -> tuple[list[int], list[float]]:
    _one_each("sizes", sizes, len(inputs))
    if min(sizes) < 0:
        raise ShapeError(f"its sizes {sizes} include a negative one")
    scales = [wanted / size if size else 1.0 for size, wanted in zip(inputs, sizes, strict=True)]
    if policy == "stretch":
        return sizes, scales
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [int(size * scale + 0.5) for size in inputs], [scale] * len(inputs)


def _stretch(transform: str, plain: Stretch, length: int, scale: float, crop: tuple[float, float]) -> Stretch:
    """How `transform` maps the outputs of an axis onto its `length` inputs."""
    size = plain.size
    if transform in ("align_corners", _CROP):
        start, extent = crop[0] * (length - 1), (crop[1] - crop[0]) * (length - 1)
        if size == 1:
            return replace(plain, offset=start + extent / 2 if transform == _CROP else 0)
        return replace(plain, numerator=extent, denominator=size - 1, offset=start)
    if transform == "pytorch_half_pixel" and size == 1:
        return plain
    offset = -0.5 if transform in _HALF_PIXEL else 0
    if transform == "half_pixel_symmetric":
        offset += length / 2 * (1 - size / float(np.float32(length * scale)))
    return replace(plain, shift=0 if transform == "asymmetric" else 0.5, denominator=scale, offset=offset)


def _repeat(b: Builder, x: Tensor, factors: dict[int, int]) -> Tensor:
    """A broadcast view, which an elementwise step lays out."""
    shape = [size * factors.get(axis, 1) for axis, size in enumerate(x.shape)]
    for axis in sorted(factors, reverse=True):
        x = x.unsqueeze(axis + 1).expand((*x.shape[: axis + 1], factors[axis], *x.shape[axis + 1 :]))
    return b.reshape(x, shape)
