"""Strided views against numpy's."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from arenascope.fusion.views import as_read, as_written
from arenascope.ir.dtype import DType, device_bytes, host_array
from arenascope.ir.tensor import Storage, Tensor

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def numbered(shape):
    storage = Storage("numbers", DType.int64, shape)
    storage.data = np.arange(math.prod(shape))
    return Tensor(storage, shape)


@st.composite
def factorings(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return (*shape, size)


@st.composite
def views_of(draw, tensor):
    """A view, and the array that numpy makes by the same moves."""
    array = tensor.numpy()
    for move in draw(st.lists(st.sampled_from(["permute", "slice", "broadcast", "reshape"]), max_size=4)):
        axis = draw(st.integers(0, tensor.rank - 1))
        if move == "permute":
            order = draw(st.permutations(range(tensor.rank)))
            tensor, array = tensor.permute(order), array.transpose(order)
        elif move == "slice":
            start, step = draw(st.integers(0, tensor.shape[axis] - 1)), draw(st.sampled_from([1, 2, -1]))
            array = array[(slice(None),) * axis + (slice(start, None, step),)]
            tensor = tensor.narrow(axis, start, array.shape[axis], step)
        elif move == "broadcast":
            shape = (*tensor.shape[:axis], 2, *tensor.shape[axis:])
            tensor, array = (
                tensor.unsqueeze(axis).expand(shape),
                np.broadcast_to(np.expand_dims(array, axis), shape),
            )
        elif reshaped := tensor.view(draw(factorings(tensor.size))):
            tensor, array = reshaped, array.reshape(reshaped.shape)
    return tensor, array


@seeded
@given(views_of(numbered((4, 6, 2))))
def test_views_agree_with_numpy(pair):
    np.testing.assert_array_equal(pair[0].numpy(), pair[1], strict=True)


@seeded
@given(st.data())
def test_an_operand_seen_through_the_readers_view_has_the_same_elements(data):
    operand, elements = data.draw(views_of(numbered((4, 6, 2))))
    view, positions = data.draw(views_of(numbered(operand.shape)))
    if (composed := as_read(operand, view)) is not None:
        np.testing.assert_array_equal(composed.numpy(), elements.reshape(-1)[positions])


@seeded
@given(st.data())
def test_an_operand_moved_to_the_writers_shape_meets_the_same_elements(data):
    view, positions = data.draw(views_of(numbered((4, 6, 2))))
    operand = numbered(view.shape)
    if (moved := as_written(operand, view, (4, 6, 2))) is not None:
        np.testing.assert_array_equal(moved.numpy().reshape(-1)[positions], operand.numpy())


def test_heads_split_off_a_biased_result_need_no_copy():
    bias = numbered((6,)).expand((4, 6))
    heads = numbered((4, 6)).view((4, 2, 3)).permute((1, 0, 2))
    assert as_read(bias, heads).strides == (3, 0, 1)
    assert as_written(numbered((2, 4, 3)), heads, (4, 2, 3)).strides == (3, 12, 1)


def test_four_bit_elements_pack_low_half_first():
    values = np.array([-8, 7, -1], np.int8)
    raw = device_bytes(values, DType.int4)
    assert raw.tolist() == [0x78, 0x0F]
    np.testing.assert_array_equal(host_array(raw, DType.int4, (3,)), values)
