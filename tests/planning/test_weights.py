"""Which constants the device holds, and at what size."""

import numpy as np
import pytest
from onnx import numpy_helper

import arenascope
from support.oracle import check, normal, primitives
from support.sketch import Sketch


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("rows", [10, 1000], ids=["small", "large"])
def test_a_tied_table_is_held_once(rows, optimize):
    g = Sketch()
    table = g.constant(normal(rows, 8))
    feeds = {"ids": np.array([1, 7, 3])}
    logits = g.MatMul(g.Gather(table, "ids"), g.Transpose(table))
    assert check(g.model(feeds, logits), feeds, optimize=optimize).constant_bytes == rows * 8 * 4


@pytest.mark.parametrize("columns", [4, 1000], ids=["small", "large"])
def test_narrow_weights_keep_their_size(columns):
    g = Sketch()
    half = g.Cast(normal(8, columns, dtype=np.float16), to=1)
    whole = g.DequantizeLinear((normal(8, columns) * 20).astype(np.int8), 0.1)
    feeds = {"x": normal(2, 8)}
    model = g.model(feeds, g.MatMul("x", half), g.MatMul("x", whole))
    assert check(model, feeds, rtol=2e-3, atol=1e-3).constant_bytes == 8 * columns * 3


def test_arithmetic_on_weights_is_done_once_for_the_model():
    g = Sketch()
    joined = g.Concat(g.Mul(normal(8, 600), 0.5), g.Tanh(normal(8, 700)), axis=1)
    feeds = {"x": normal(2, 8)}
    plan = check(g.model(feeds, g.MatMul("x", joined)), feeds)
    assert primitives(plan) == ["matmul"]
    assert plan.constant_bytes == 8 * 1300 * 4


def test_shapes_axes_and_single_numbers_are_no_weights():
    g = Sketch()
    leading = g.Slice(g.Shape("x"), [0], [1])
    y = g.Mul(g.Reshape("x", g.Concat(leading, [2, 4], axis=0)), 3.0)
    feeds = {"x": normal(2, 8)}
    assert check(g.model(feeds, g.ReduceSum(y, [1, 2])), feeds).constant_bytes == 0


def test_a_constant_made_from_a_shape_is_counted_without_being_made():
    g = Sketch()
    ones = g.ConstantOfShape([20_000, 20_000], value=numpy_helper.from_array(np.ones(1, np.float32)))
    plan = arenascope.load(g.model({"x": normal(1, 20_000)}, g.MatMul("x", ones))).plan()
    assert plan.constant_bytes == 1_600_000_000


def test_a_constant_past_the_limit_is_refused():
    g = Sketch()
    model = g.model({"x": normal(1)}, g.Add("x", g.ConstantOfShape([2**20, 2**20])))
    with pytest.raises(arenascope.ModelError, match="4 TiB"):
        arenascope.load(model).plan()


def test_a_weight_can_be_an_output():
    g = Sketch()
    feeds = {"x": normal(2)}
    check(g.model(feeds, g.Transpose(normal(100, 50)), g.Identity(normal(3)), g.Identity("x")), feeds)
