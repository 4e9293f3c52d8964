"""Carrying views across an intermediate result that fusion removes.

The writer lays the result out densely in its own shape; the reader sees it through some other view.
"""

from arenascope.ir.tensor import Shape, Tensor, coalesce, dense_strides


def as_read(operand: Tensor, view: Tensor) -> Tensor | None:
    """An operand of the writer, arranged as `view` arranges the result. None if no strides do that."""
    if view.is_whole and view.shape == operand.shape:
        return operand
    sizes, (steps,) = coalesce(operand.shape, [operand.strides])
    if len(sizes) <= 1:
        step = steps[0] if steps else 0
        strides = tuple([stride * step for stride in view.strides])
        return Tensor(operand.storage, view.shape, strides, operand.offset + view.offset * step)
    dense = dense_strides(tuple(sizes))
    start = [view.offset // stride % size for size, stride in zip(sizes, dense, strict=True)]
    reach = start.copy()
    mapped = []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if size == 1 or stride == 0:
            mapped.append(0)
            continue
        # Each axis of the view must stay within one axis of the operand.
        axis = next((axis for axis, unit in enumerate(dense) if stride >= unit), None)
        if axis is None or stride % dense[axis]:
            return None
        reach[axis] += stride // dense[axis] * (size - 1)
        if reach[axis] >= sizes[axis]:
            return None
        mapped.append(stride // dense[axis] * steps[axis])
    offset = operand.offset + sum(position * step for position, step in zip(start, steps, strict=True))
    return Tensor(operand.storage, view.shape, tuple(mapped), offset)


def as_written(operand: Tensor, view: Tensor, shape: Shape) -> Tensor | None:
    """One of the reader's tensors in the writer's `shape`. None unless `view` visits each element once."""
    if not view.is_whole:
        order = sorted(range(view.rank), key=lambda axis: -view.strides[axis])
        if not view.permute(order).is_whole:
            return None
        operand = operand.permute(order)
    return operand.view(shape)
