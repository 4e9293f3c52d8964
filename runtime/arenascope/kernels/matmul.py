"""The matmul primitive."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from arenascope.errors import ModelError, ShapeError
from arenascope.ir.dtype import DType
from arenascope.ir.step import Capabilities, Dispatch, HostView
from arenascope.ir.tensor import Shape, Tensor, broadcast_shapes
from arenascope.kernels.builder import Builder
from arenascope.kernels.checks import require_type
from arenascope.kernels.epilogue import Contraction, Epilogue
from arenascope.kernels.product import Product, product_dispatches
from arenascope.kernels.walk import MAX_AXES

_FEW_COLUMNS = 4


@dataclass(eq=False, kw_only=True)
class Matmul(Contraction):
    """`x` [*batch, M, K] by `y` [*batch, K, N] into `out` [*batch, M, N]. All three take any strides."""

    primitive = "matmul"
    evaluable = True

    x: Tensor
    y: Tensor

    @property
    def reads(self) -> tuple[Tensor, ...]:
        return (self.x, self.y, *self.epilogue.reads)

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    def evaluate(self, view: HostView) -> None:
        """For the step as `matmul` makes it, before fusion adds to its epilogue."""
        dtype = np.float32 if self.in_float32 else self.out.dtype.numpy
        sums = np.matmul(view(self.x), view(self.y), dtype=dtype)
        if self.in_float32:
            sums *= self.epilogue.scale
        view(self.out)[...] = sums if self.epilogue.bias is None else sums + view(self.epilogue.bias)

    def dispatches(self, device: Capabilities) -> Iterator[Dispatch]:
        for product in self._products():
            yield from product_dispatches(self, product, device)

    def _products(self) -> Iterator[Product]:
        shape, depth_axis = self.out.shape, self.out.rank
        # Both factors as [*out.shape, K], so that one list of axes picks from them and from the result.
        left = self.x.unsqueeze(-2).expand((*shape, self.depth))
        right = self.y.move_axis(-1, -2).unsqueeze(-3).expand((*shape, self.depth))
        batch: list[int] = []
        rows: list[int] = []
        columns: list[int] = []
        # A batch axis along which one factor repeats only lengthens the other.
        for axis in reversed([axis for axis, size in enumerate(shape) if size != 1]):
            if axis != depth_axis - 1 and not right.strides[axis] and len(rows) < MAX_AXES:
                rows.insert(0, axis)
            elif not left.strides[axis] and len(columns) < MAX_AXES:
                columns.insert(0, axis)
            else:
                batch.insert(0, axis)
        if self._better_transposed(rows, columns):
            left, right, rows, columns = right, left, columns, rows
        outer, batch = batch[:-MAX_AXES], batch[-MAX_AXES:]
        for position in np.ndindex(*[shape[axis] for axis in outer]):
            pick = partial(_pick, fixed=dict(zip(outer, position, strict=True)))
            yield Product(
                left=pick(left, axes=[*batch, *rows, depth_axis]),
                right=pick(right, axes=[*batch, *columns, depth_axis]),
                arrange=partial(pick, axes=batch + rows + columns),
                batch_rank=len(batch),
                depth_rank=1,
            )

    def _better_transposed(self, rows: list[int], columns: list[int]) -> bool:
        """The kernels want many columns, and store along them."""
        row_count, column_count = (prod([self.out.shape[axis] for axis in axes]) for axes in (rows, columns))
        if row_count <= _FEW_COLUMNS or column_count <= _FEW_COLUMNS:
            return column_count < row_count
        return self.out.strides[rows[-1]] == 1


def _pick(view: Tensor, *, axes: list[int], fixed: dict[int, int]) -> Tensor:
    """The view along `axes` alone, at the `fixed` positions of others."""
    offset = view.offset + sum(view.strides[axis] * index for axis, index in fixed.items())
    shape, strides = (tuple([field[axis] for axis in axes]) for field in (view.shape, view.strides))
    return Tensor(view.storage, shape, strides, offset)


def as_matrices(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Shape]:
    """The factors as matrices with one batch shape, and the shape of their product, by numpy's rules."""
    if not x.rank or not y.rank:
        raise ShapeError(f"{list(x.shape)} and {list(y.shape)} cannot be multiplied: one is a scalar")
    left = x.unsqueeze(0) if x.rank == 1 else x
    right = y.unsqueeze(1) if y.rank == 1 else y
    (rows, depth), (right_depth, columns) = left.shape[-2:], right.shape[-2:]
    if depth != right_depth:
        message = f"{list(x.shape)} and {list(y.shape)} cannot be multiplied"
        raise ShapeError(message, found=depth, expected=right_depth)
    batch = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*batch, *[rows][: x.rank - 1], *[columns][: y.rank - 1])
    return left.expand((*batch, rows, depth)), right.expand((*batch, depth, columns)), shape


def matmul(b: Builder, x: Tensor, y: Tensor, *, scale: float = 1.0, bias: Tensor | None = None) -> Tensor:
    """`scale * (x @ y) + bias`, by numpy's rules for ranks and broadcasting."""
    require_type(x.dtype, y, bias)
    if x.dtype is DType.bool or x.dtype.bits < 8:
        raise ModelError(f"{x.dtype} matrices cannot be multiplied")
    left, right, result_shape = as_matrices(x, y)
    out = b.empty(result_shape, x.dtype)
    if bias is not None:
        bias = bias.expand(out.shape)
    shape = (*left.shape[:-1], right.shape[-1])
    step = Matmul(x=left, y=right, out=b.reshape(out, shape))
    if step.in_float32:
        step.epilogue = Epilogue(scale, bias and b.reshape(bias, shape))
    b.emit(step)
    if step.in_float32:
        return out
    if scale != 1:
        if x.dtype.is_integer and scale != int(scale):
            raise ModelError(f"integer matrices cannot be scaled by {scale}")
        out = b.map("mul", out, scale)
    return out if bias is None else b.map("add", out, bias)
