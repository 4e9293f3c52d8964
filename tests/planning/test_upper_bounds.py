"""Where the data decides sizes, a plan is a bound that no run exceeds, or it stays partial."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper

import arenascope
from arenascope.kernels.reduce import Reduce
from arenascope.model import sizer_of
from arenascope.planning import Run, Target
from support.counting_models import WIDTH, counting_model, feeds_keeping
from support.oracle import assert_same, expected, node, normal
from support.sketch import Sketch

ROWS = 24


@pytest.mark.parametrize("seed", range(8))
def test_no_run_needs_more(seed):
    source, optimize = counting_model(seed, ROWS), seed % 4 > 0
    model = arenascope.load(source)
    bound = model.plan(optimize=optimize)
    assert bound.upper_bound and not bound.partial
    with arenascope.Session(model, optimize=optimize) as session:
        for kept in (0, 1, ROWS // 2, ROWS):
            outputs = session.run(feeds_keeping(ROWS, kept))
            assert not session.last_plan.upper_bound
            assert session.last_plan.required_bytes <= bound.required_bytes
            for name, output in outputs.items():
                assert all(np.less_equal(output.shape, bound.output_shapes[name]))


def any_answer(rng):
    """Stands in for a device, with counts that real data would seldom give together."""

    def execute(segment):
        (result,) = segment.results
        if result.dtype.is_float:
            return normal(*result.shape, seed=rng.randrange(99)) + rng.choice([-9, 0, 9])
        sums = [s for s in segment.steps if isinstance(s, Reduce) and s.out.storage is result.storage]
        most, least = (sums[0].x.size, int("Unique" in sums[0].nodes[0])) if sums else (1, 1)
        return np.clip(rng.choice([0, 1, 2, most - 1, most, most, rng.randint(0, most)]), least, most)

    return execute


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 500), marks=pytest.mark.slow)])
def test_no_counts_are_placed_higher(seeds):
    """The session's own planning, also with sizes that the host no longer computes and with small blocks."""
    for seed in seeds:
        rng = random.Random(seed)
        rows = rng.choice([2, 24, 300, 1500, 6000])
        target = Target(rng.random() < 0.7, rng.choice([None, None, 64 * rows * WIDTH]))
        planner = sizer_of(arenascope.load(counting_model(seed, rows)), target).planner
        shapes = {"x": (rows, WIDTH)}
        bound = planner.plan(Run(shapes), target)
        assert bound.bound, seed
        for _ in range(6):
            run = planner.plan(
                Run(shapes, feeds_keeping(rows, rng.randint(0, rows))), target, any_answer(rng)
            )
            assert run.required_bytes <= bound.required_bytes, seed
            assert run.largest_bytes <= bound.largest_bytes, seed


def count_of(g, x):
    return g.Slice(g.Shape(x), [0], [1])


def branching(g, kept):
    def branch(name, rows):
        fill = node("Expand", ["x", g.constant([rows, 1, 1])], [name])
        return helper.make_graph(
            [fill], name, [], [helper.make_tensor_value_info(name, TensorProto.FLOAT, None)]
        )

    return g.If(
        g.Greater(count_of(g, kept), [2]), then_branch=branch("few", 1), else_branch=branch("many", 99)
    )


def looping(g, kept):
    declared = [("trip", TensorProto.INT64), ("going", TensorProto.BOOL), ("row", TensorProto.FLOAT)]
    trip, going, row = (helper.make_tensor_value_info(name, code, None) for name, code in declared)
    body = helper.make_graph([node("Neg", ["x"], ["row"])], "body", [trip, going], [going, row])
    return g.Loop(g.Sub([30], count_of(g, kept)), "", body=body)


UNBOUNDED = {
    "a branch on the count": branching,
    "trips that fall": looping,
    "the rest of a fixed size": lambda g, kept: g.ConstantOfShape(g.Sub([1000], count_of(g, kept))),
    "a negated count": lambda g, kept: g.ConstantOfShape(g.Add(g.Mul(count_of(g, kept), [-1]), [1000])),
    "a count as divisor": lambda g, kept: g.ConstantOfShape(g.Div([1000], g.Add(count_of(g, kept), [1]))),
    "a count that wraps": lambda g, kept: g.ConstantOfShape(
        g.Cast(g.Cast(g.Mul(count_of(g, kept), [11]), to=TensorProto.UINT8), to=TensorProto.INT64)
    ),
    "a slice from the count on": lambda g, kept: g.Slice("x", count_of(g, kept), [ROWS]),
    "a slice that a longer axis empties": lambda g, kept: g.Slice(kept, [-5], [5]),
    "a reshape by the count": lambda g, kept: g.Reshape("x", g.Concat(count_of(g, kept), [-1], axis=0)),
    "a rank by the count": lambda g, kept: g.Squeeze(kept),
    "a range down to the count": lambda g, kept: g.Range(99, g.Squeeze(count_of(g, kept)), -1),
    "a size from elements": lambda g, kept: g.ConstantOfShape(
        g.Cast(g.ReduceSum(kept, [0], keepdims=0), to=7)
    ),
    "a size from chosen boxes": lambda g, kept: g.ConstantOfShape(
        g.ReduceMax(g.NonMaxSuppression(g.Unsqueeze("x", [0]), normal(1, 1, ROWS), [5]), axes=[0], keepdims=0)
    ),
    "what only lower counts allow": lambda g, kept: g.Add(kept, normal(3, WIDTH)),
}


def after_compress(build):
    g = Sketch()
    kept = g.Compress("x", g.Greater(g.Gather("x", 0, axis=1), 0.0), axis=0)
    return arenascope.load(g.model(feeds_keeping(ROWS, 0), build(g, kept), kept))


@pytest.mark.parametrize("name", UNBOUNDED)
def test_what_may_be_larger_at_a_lower_count_stays_partial(name):
    plan = after_compress(UNBOUNDED[name]).plan()
    assert (plan.partial_from, plan.upper_bound) == ("Compress2", False)


def torch_expand(g, kept):
    sizes = g.Concat(count_of(g, kept), [-1], axis=0)
    return g.Expand(normal(1, 9), g.Where(g.Equal(sizes, [-1, -1]), [1, 1], sizes))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda g, kept: g.Reshape(g.Tile(kept, [1, 2]), [0, 2, -1]), (ROWS, 2, WIDTH)),
        (lambda g, kept: g.Reshape(kept, g.Concat(count_of(g, kept), [-1], axis=0)), (ROWS, WIDTH)),
        (lambda g, kept: g.TopK(kept, g.Min(count_of(g, kept), [5]), axis=0, outputs=2)[0], (5, WIDTH)),
        (lambda g, kept: g.ConstantOfShape(g.Sub([9], g.Slice(g.Shape(kept), [1], [2]))), (9 - WIDTH,)),
        (torch_expand, (ROWS, 9)),
        (
            lambda g, kept: g.Conv(
                g.RoiAlign(normal(1, 2, 8, 8), kept, g.Cast(g.Mul(g.Gather(kept, 0, axis=1), 0.0), to=7)),
                normal(5, 2, 1, 1),
            ),
            (ROWS, 5, 1, 1),
        ),
    ],
)
def test_what_exporters_write_after_a_count_is_bounded(build, shape):
    plan = after_compress(build).plan()
    assert plan.upper_bound
    assert next(iter(plan.output_shapes.values())) == shape


def declared(g, inputs, output):
    """`inputs` has the type and the declared shape of each."""
    model = helper.ModelProto.FromString(g.model({}, output))
    model.graph.input.extend(helper.make_tensor_value_info(name, *rest) for name, rest in inputs.items())
    return model.SerializeToString()


def detector(limit=(100,), **inputs):
    g = Sketch()
    found = g.MatMul(g.Relu(g.MatMul("x", normal(8, 512))), normal(512, 5) / 20)
    boxes, scores = g.Split(found, [4, 1], axis=2, outputs=2)
    kept = g.NonMaxSuppression(boxes, g.Transpose(scores, perm=[0, 2, 1]), limit, [0.5])
    return declared(g, {"x": (TensorProto.FLOAT, ["batch", 200, 8]), **inputs}, kept)


def test_a_detector_has_a_fit_that_runs():
    model, budget = arenascope.load(detector()), 3 << 20
    fit = model.fit(budget, "batch")
    assert fit.plan.upper_bound
    assert list(fit.plan.output_shapes.values()) == [(100 * fit.largest, 3)]
    with arenascope.Session(model, memory_limit=budget) as session:
        session.run(model.make_inputs({"batch": fit.largest}))
        assert 0.99 < session.last_plan.required_bytes / fit.plan.required_bytes <= 1
        with pytest.raises(arenascope.OutOfMemoryError):
            session.run(model.make_inputs({"batch": fit.largest + 1}))


def test_a_generated_limit_does_not_lower_the_bound_but_a_given_one_does():
    model = arenascope.load(detector("most", most=(TensorProto.INT64, [1])))
    shapes = [
        list(model.plan({"batch": 2}, values=values).output_shapes.values()) for values in ({}, {"most": 4})
    ]
    assert shapes == [[(400, 3)], [(8, 3)]]


def test_a_generated_setting_leaves_no_bound_but_a_given_one_does():
    g = Sketch()
    inputs = {"x": (TensorProto.FLOAT, [8]), "times": (TensorProto.INT64, [1])}
    model = arenascope.load(declared(g, inputs, g.NonZero(g.Tile("x", "times"))))
    assert model.plan().partial
    assert model.plan(values={"times": 3}).upper_bound
    assert model.plan().partial


def test_a_session_runs_what_fits_although_the_bound_does_not():
    g, feeds = Sketch(), {"x": np.eye(1, 100_000, dtype=np.float32)[0]}
    source = g.model(feeds, g.Tile(g.NonZero("x"), [50, 1]))
    model, limit = arenascope.load(source), 2 << 20
    assert model.plan().total_bytes > 10 * limit
    with arenascope.Session(model, memory_limit=limit) as session:
        session.check()
        assert_same(session.run(feeds), expected(source, feeds))
