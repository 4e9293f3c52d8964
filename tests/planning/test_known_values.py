"""A branch or size that follows from given input values is planned whole, and as a session will run it."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import arenascope
from support.oracle import assert_same, expected, node, normal
from support.sketch import Sketch

FEEDS = {"x": normal(6, 64), "rate": np.array(16000), "mask": np.arange(6) < 4}


def by_rate(g):
    def branch(name, width):
        product = node("MatMul", ["x", g.constant(normal(64, width))], [name])
        return helper.make_graph(
            [product], name, [], [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)]
        )

    return g.If(g.Equal("rate", 16000), then_branch=branch("wide", 256), else_branch=branch("narrow", 8))


def resampled(g):
    times = g.Cast(g.Ceil(g.Div(g.Cast("rate", to=1), 6000.0)), to=7)
    return g.Tile(g.Relu("x"), g.Concat(g.Unsqueeze(times, [0]), [1], axis=0))


def twice_by_mask(g):
    """The second size needs a value from before the first read-back."""
    length = g.ReduceSum(g.Cast("mask", to=7))
    return g.Tile(g.Slice(g.Relu("x"), [0], length), g.Concat(g.Sub([7], length), [1], axis=0))


def masked(g):
    return g.Compress(g.Relu("x"), "mask", axis=0)


def sketched(build):
    g = Sketch()
    return g.model(FEEDS, build(g))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("build", [by_rate, resampled, twice_by_mask, masked])
def test_the_plan_is_that_of_the_run(build, optimize):
    source = sketched(build)
    model = arenascope.load(source)
    for values in ({"rate": 16000, "mask": np.arange(6) < 4}, {"rate": 8000, "mask": np.arange(6) < 2}):
        plan, feeds = model.plan(values=values, optimize=optimize), model.make_inputs(values=values)
        assert plan.data_dependent and not (plan.partial or plan.upper_bound)
        with arenascope.Session(model, optimize=optimize) as session:
            assert_same(session.run(feeds), expected(source, feeds))
            ran = session.last_plan
        assert (plan.required_bytes, plan.steps, plan.tensors) == (ran.required_bytes, ran.steps, ran.tensors)


def test_a_value_that_nobody_chose_settles_nothing():
    model = arenascope.load(sketched(by_rate))
    assert not model.plan(values={"rate": 16000}).partial
    assert model.plan().partial
    assert model.plan(values={"mask": True}).partial
    assert arenascope.load(sketched(masked)).plan().upper_bound


def test_a_size_that_also_depends_on_other_data_stays_partial():
    def build(g):
        return g.ConstantOfShape(g.Add("rate", g.ArgMax(g.Flatten("x", axis=0), axis=1, keepdims=0)))

    assert arenascope.load(sketched(build)).plan(values={"rate": 3}).partial
