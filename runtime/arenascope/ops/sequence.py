"""Sequences of tensors inside a graph. They are lists that exist only while planning."""

from arenascope.cancellation import checked
from arenascope.errors import InputError, ModelError
from arenascope.ir.tensor import Tensor, TensorList
from arenascope.kernels.builder import Builder
from arenascope.limits import MAX_LOOP_TRIPS
from arenascope.ops.arguments import axis_index
from arenascope.ops.operands import Outline, Setting
from arenascope.ops.registry import op
from arenascope.ops.shape import split_by_attribute
from arenascope.units import ceil_div


def _list(sequence: Tensor) -> TensorList:
    if not isinstance(sequence, TensorList):
        raise ModelError("its first input is a tensor, not a sequence")
    return sequence


def _place(b: Builder, position: Tensor, length: int, last: int) -> int:
    index: int = b.item(position)
    if not -length <= index <= last:
        raise InputError(f"position {index} is outside its sequence of {length}")
    return index + length if index < 0 else index


@op("SequenceEmpty")
def sequence_empty(b: Builder, *, dtype: int = 1) -> Tensor:
    return TensorList(())


@op("SequenceConstruct")
def sequence_construct(b: Builder, *items: Tensor) -> Tensor:
    return TensorList(items)


@op("SequenceLength", lists=True)
def sequence_length(b: Builder, sequence: Outline) -> Tensor:
    return b.constant(_list(sequence).count)


@op("SequenceAt", lists=True)
def sequence_at(b: Builder, sequence: Tensor, position: Setting) -> Tensor:
    tensors = _list(sequence)
    return tensors.item(_place(b, position, tensors.count, tensors.count - 1))


@op("SequenceInsert", lists=True)
def sequence_insert(b: Builder, sequence: Tensor, item: Tensor, position: Setting | None = None) -> Tensor:
    tensors = _list(sequence)
    index = _place(b, position, tensors.count, tensors.count) if position else tensors.count
    if index == tensors.count:
        return tensors.appended(item)
    items = tensors.items
    return TensorList((*items[:index], item, *items[index:]))


@op("SequenceErase", lists=True)
def sequence_erase(b: Builder, sequence: Tensor, position: Setting | None = None) -> Tensor:
    items = _list(sequence).items
    index = _place(b, position or b.constant(-1), len(items), len(items) - 1)
    return TensorList(items[:index] + items[index + 1 :])


@op("SplitToSequence")
def split_to_sequence(
    b: Builder, x: Tensor, split: Setting | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensor:
    axis = axis_index(axis, x.rank)
    size = x.shape[axis]
    if split is not None and split.rank:
        sizes = b.ints(split)
    else:
        each = b.item(split) if split else 1
        if each < 1 or ceil_div(size, each) > MAX_LOOP_TRIPS:
            raise InputError(f"{size} cannot be split in {each}s: a sequence holds up to {MAX_LOOP_TRIPS:,}")
        sizes = [min(each, size - start) for start in range(0, size, each)]
    parts = split_by_attribute(b, x, output_count=len(sizes), axis=axis, split=sizes) if sizes else []
    return TensorList(tuple(parts if split or keepdims else [part.select(axis, 0) for part in parts]))


@op("ConcatFromSequence", lists=True)
def concat_from_sequence(b: Builder, sequence: Tensor, *, axis: int, new_axis: int = 0) -> Tensor:
    items = _list(sequence).items
    if not items:
        raise InputError("its sequence is empty")
    axis = axis_index(axis, items[0].rank + bool(new_axis))
    return b.concat([item.unsqueeze(axis) for item in checked(items)] if new_axis else items, axis)
