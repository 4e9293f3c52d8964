"""The primitives that multiply and convolve 8-bit tensors, with sums that are exact in int32."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

from arenascope.errors import ModelError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, Step
from arenascope.ir.tensor import Tensor, coalesce
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_type
from arenascope.kernels.convolution import check_geometry
from arenascope.kernels.matmul import as_matrices
from arenascope.kernels.quantized_product import RUN, divide_product
from arenascope.kernels.window import Window

# As in integer_product.comp.
_BATCH_RANK = 3
_SPATIAL_RANK = 3


@dataclass(frozen=True)
class Rescaling:
    """What becomes of the sums: `(sum + bias) * scale`, and for an 8-bit `dtype` that rounded, plus `zero`.

    `bias` is int32 and `scale` float32. Without a scale the result is int32.
    """

    dtype: DType = DType.int32
    scale: Tensor | None = None
    bias: Tensor | None = None
    zero: Tensor | None = None


@dataclass(eq=False, kw_only=True)
class IntegerMatmul(Step):
    """`left` [*batch, M, K] by `right` [*batch, K, N] into `out` [*batch, M, N].

    `extras` are the zero points and the `Rescaling`, by their names in the shader, as views like `out`.
    """

    primitive = "integer matmul"

    left: Tensor
    right: Tensor
    out: Tensor
    extras: dict[str, Tensor]

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.left, self.right, *self.extras.values())

    @property
    def writes(self) -> tuple[Tensor, ...]:
        return (self.out,)

    @property
    def products(self) -> int:
        return self.left.shape[-1]

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        yield self._dispatch(
            device, self.right, {}, {"RIGHT_IN_RUNS": _in_runs(self.right.move_axis(-1, -2))}
        )

    def _dispatch(
        self, device: Capabilities, right: Tensor, params: dict[str, Any], constants: dict[str, int | bool]
    ) -> Dispatch:
        views = {"left_values": self.left, "right_values": right, "result": self.out, **self.extras}
        batch, batch_strides = coalesce(self.out.shape[:-2], [view.strides for view in views.values()])
        missing = _BATCH_RANK - len(batch)
        for (name, view), strides in zip(views.items(), batch_strides, strict=True):
            params[name] = {
                "address": view,
                "batch_strides": strides,
                "row_stride": view.strides[-2],
                "column_stride": view.strides[-1],
                "flip": 128 if view.dtype is DType.int8 else 0,
            }
        (rows, columns), depth = self.out.shape[-2:], self.left.shape[-1]
        params |= {"batch_sizes": batch + [1] * missing, "rows": rows, "columns": columns, "depth": depth}
        params["result_type"] = self.out.dtype.code
        in_runs = bool(constants.get("RIGHT_IN_RUNS"))
        groups, layout = divide_product(tuple(batch), rows, columns, depth, device, columns_in_runs=in_runs)
        constants = constants | layout | {"LEFT_IN_RUNS": _in_runs(self.left)}
        return Dispatch("integer_product", groups, params, constants, self.out.size * depth)


@dataclass(eq=False, kw_only=True)
class IntegerConvolution(IntegerMatmul):
    """The batch is [images, groups], `left` holds the filters, and `right` is [*batch, channels, *inputs]."""

    primitive = "integer convolution"

    window: Window

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        window, image = self.window, self.right
        names = ("inputs", "outputs", "taps", "stride", "dilation", "before", "input_stride")
        fields = (
            window.inputs,
            window.outputs,
            window.kernel,
            window.strides,
            window.dilations,
            window.before,
        )
        axes = [dict(zip(names, axis, strict=True)) for axis in zip(*fields, image.strides[3:], strict=True)]
        channels = Tensor(image.storage, (*image.shape[:3], 1), (*image.strides[:3], 0), image.offset)
        yield self._dispatch(device, channels, {"axes": axes}, {"SPATIAL_RANK": window.rank})


def _in_runs(view: Tensor) -> bool:
    """Whether the last axis is made of aligned runs."""
    steps = (view.offset, view.shape[-1], *view.strides[:-1])
    return view.strides[-1] == 1 and all(step % RUN == 0 for step in steps)


def integer_matmul(
    b: Builder, x: Tensor, x_zero: Tensor | None, y: Tensor, y_zero: Tensor | None, rescaling: Rescaling
) -> Tensor:
    """`(x - x_zero) @ (y - y_zero)` by numpy's rules.

    Zero points and `rescaling` are broadcast to [*batch, M, N], in which a vector's M or N is 1.
    """
    left, right, shape = as_matrices(x, y)
    result = b.empty(shape, rescaling.dtype)
    out = b.reshape(result, (*left.shape[:-1], right.shape[-1]))
    extras = _extras(out, left, x_zero, right, y_zero, rescaling)

    # Batch axes that share the right operand only lengthen the left one.
    row_views = [left, out, *extras.values()]
    if out.size and left.size and not any(right.strides[:-2]):
        flat = [view.view((prod(out.shape[:-1]), view.shape[-1])) for view in row_views]
        if all(flat):
            left, out, *rest = filter(None, flat)
            right = Tensor(right.storage, right.shape[-2:], right.strides[-2:], right.offset)
            extras = dict(zip(extras, rest, strict=True))
    if len(coalesce(out.shape[:-2], [v.strides for v in (left, right, *extras.values())])[0]) > _BATCH_RANK:
        left, right = b.contiguous(left), b.contiguous(right)
        extras = {name: b.contiguous(view) for name, view in extras.items()}
    b.emit(IntegerMatmul(left=left, right=right, out=out, extras=extras))
    return result


def integer_convolve(
    b: Builder,
    x: Tensor,
    x_zero: Tensor | None,
    w: Tensor,
    w_zero: Tensor | None,
    rescaling: Rescaling,
    window: Window,
    groups: int,
) -> Tensor:
    """`x_zero` is one value. `w_zero` and the parts of `rescaling` are one value, or one for each filter."""
    check_geometry(x, w, window, groups, channels=w.shape[1] * groups, max_rank=_SPATIAL_RANK)
    images, filters, depth = x.shape[0], w.shape[0] // groups, prod(w.shape[1:])

    def by_filter(values: Tensor | None) -> Tensor | None:
        return values and b.reshape(values, (groups, filters, 1) if values.size != 1 else ())

    result = b.empty((images, w.shape[0], *window.outputs), rescaling.dtype)
    out = b.reshape(result, (images, groups, filters, prod(window.outputs)))
    rescaling = Rescaling(rescaling.dtype, *map(by_filter, (rescaling.scale, rescaling.bias, rescaling.zero)))
    b.emit(
        IntegerConvolution(
            left=b.reshape(w, (groups, filters, depth)).expand((images, groups, filters, depth)),
            right=b.reshape(x, (images, groups, w.shape[1], *window.inputs)),
            out=out,
            extras=_extras(out, w, by_filter(w_zero), x, x_zero and b.reshape(x_zero, ()), rescaling),
            window=window,
        )
    )
    return result


def _extras(
    out: Tensor,
    left: Tensor,
    left_zero: Tensor | None,
    right: Tensor,
    right_zero: Tensor | None,
    rescaling: Rescaling,
) -> dict[str, Tensor]:
    for operand in (left, right, *([out] if rescaling.scale and out.dtype is not DType.float32 else [])):
        if operand.dtype not in (DType.int8, DType.uint8):
            raise ModelError(f"only int8 and uint8 tensors are supported, not {operand.dtype}")
    typed = {
        "left_zero": (left_zero, left.dtype),
        "right_zero": (right_zero, right.dtype),
        "sum_bias": (rescaling.bias, DType.int32),
        "scale": (rescaling.scale, DType.float32),
        "result_zero": (rescaling.zero, out.dtype),
    }
    extras = {}
    for name, (view, dtype) in typed.items():
        if view is not None:
            require_type(dtype, view)
            extras[name] = view.expand(out.shape)
    for name, axis in (("left_zero", -1), ("right_zero", -2)):
        if name in extras and extras[name].unbroadcast().shape[axis] > 1 and out.size:
            raise ModelError("a zero point may differ only between the rows or the columns of the result")
    return extras
