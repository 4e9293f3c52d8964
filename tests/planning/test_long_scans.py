"""A long Scan is planned for one trip. It must compute as its unrolled form does, in about as much memory."""

import numpy as np
import pytest

import arenascope
from arenascope.planning import rolling
from support.large_graphs import INT64, body_of, scan_frames
from support.oracle import check, normal, primitives
from support.sketch import Sketch

TRIPS, WIDTH = 9, 6
W = normal(WIDTH, WIDTH) / 3


def lstm(g, h, c, row):
    gates = g.Add(g.MatMul(h, normal(WIDTH, 4 * WIDTH)), g.MatMul(row, normal(WIDTH, 4 * WIDTH, seed=1)))
    keep, write, new, show = g.Split(gates, axis=1, outputs=4)
    c = g.Add(g.Mul(g.Sigmoid(keep), c), g.Mul(g.Sigmoid(write), g.Tanh(new)))
    h = g.Mul(g.Sigmoid(show), g.Tanh(c))
    return h, c, g.Identity(h)


def shifted(g, a, b, row):
    joined = g.Concat(a, row, axis=1)
    return g.Slice(joined, [1], [WIDTH + 1], [1]), g.Neg(b), joined


# Two states and a row give two states and a row to stack.
BODIES = {
    "running sum": lambda g, a, b, row: (total := g.Add(a, row), g.Identity(b), g.Tanh(total)),
    "recurrence": lambda g, a, b, row: (h := g.Tanh(g.Add(g.MatMul(a, W), row)), g.Neg(b), g.Identity(h)),
    "product of the row": lambda g, a, b, row: (g.Neg(a), g.Neg(b), g.MatMul(row, W)),
    "swapped states": lambda g, a, b, row: (g.Identity(b), g.Identity(a), g.Mul(a, row)),
    "crossed states": lambda g, a, b, row: (g.Add(b, row), g.Tanh(a), g.Neg(row)),
    "one result for both": lambda g, a, b, row: (s := g.Add(a, row), g.Identity(s), g.Neg(b)),
    "mirrored state": lambda g, a, b, row: (
        g.Slice(g.Add(a, row), [-1], [-99], [1], [-1]),
        g.Abs(b),
        g.Neg(row),
    ),
    "state read late": lambda g, a, b, row: (s := g.Softmax(g.Add(a, row)), g.Abs(b), g.Sub(g.Softmax(s), a)),
    "delayed row": lambda g, a, b, row: (g.Identity(row), g.Identity(a), g.Identity(b)),
    "outer values": lambda g, a, b, row: (
        g.Add(a, "outer"),
        g.Identity("outer"),
        g.Sub(g.Mul(row, b), "outer"),
    ),
    "all rows at once": lambda g, a, b, row: (
        g.Neg(a),
        g.Neg(b),
        g.Mul(row, g.ReduceMax("x", axes=[0], keepdims=0)),
    ),
    "norm of the row": lambda g, a, b, row: (g.Neg(a), g.Neg(b), g.LayerNormalization(row, normal(WIDTH))),
    "convolved row": lambda g, a, b, row: (
        g.Neg(a),
        g.Neg(b),
        g.Conv(g.Unsqueeze(row, [0]), normal(4, 3, 2)),
    ),
    "shifted window": shifted,
    "lstm": lstm,
}


@pytest.fixture(autouse=True)
def short_scans_are_rolled(monkeypatch):
    monkeypatch.setattr(rolling, "MOST_UNROLLED_TRIPS", 2)


def scanning(make, used=(0, 1, 2), rows=3, trips=TRIPS, **attributes):
    g, body = Sketch(), Sketch("body/")
    graph = body_of(body, ["a", "b", "row"], make(body, "a", "b", "row"))
    outputs = g.Scan("first", "second", "x", body=graph, num_scan_inputs=1, outputs=3, **attributes)
    feeds = {name: normal(rows, WIDTH, seed=seed) for seed, name in enumerate(("first", "second", "outer"))}
    feeds["x"] = np.moveaxis(normal(trips, rows, WIDTH), 0, attributes.get("scan_input_axes", [0])[0]).copy()
    return g.model(feeds, *[outputs[at] for at in used]), feeds


@pytest.mark.parametrize(
    ("name", "optimize"), [*[(name, True) for name in BODIES], ("swapped states", False), ("lstm", False)]
)
def test_a_repeated_trip_agrees_with_onnxruntime_and_with_its_plan(name, optimize):
    model, feeds = scanning(BODIES[name])
    plan = check(model, feeds, optimize=optimize, atol=1e-4)
    assert primitives(plan).count("scan") == 1
    assert plan.required_bytes == arenascope.load(model).plan(optimize=optimize).required_bytes
    assert all(plan.breakdown(step)["gaps"] >= 0 for step in range(len(plan.steps)))


@pytest.mark.parametrize("name", ["recurrence", "product of the row"])
def test_other_axes_and_directions(name):
    axes = {"scan_input_axes": [2], "scan_output_axes": [1]}
    check(*scanning(BODIES[name], scan_input_directions=[1], **axes), atol=1e-4)
    check(*scanning(BODIES[name], scan_output_directions=[1]), atol=1e-4)


@pytest.mark.parametrize("used", [(0,), (1,), (2,)])
@pytest.mark.parametrize("name", ["crossed states", "delayed row"])
def test_what_no_result_needs_is_left_out(name, used):
    plan = check(*scanning(BODIES[name], used), atol=1e-4)
    assert sum(tensor.shape[0] == TRIPS for tensor in plan.tensors) == 1 + (used == (2,))


@pytest.mark.parametrize("name", BODIES)
def test_it_needs_at_most_two_rows_more_than_unrolled(name, monkeypatch):
    model, feeds = scanning(BODIES[name], rows=3 if "conv" in name else 64, trips=12)
    rolled = arenascope.load(model).plan()
    monkeypatch.setattr(rolling, "MOST_UNROLLED_TRIPS", 12)
    assert rolled.required_bytes <= arenascope.load(model).plan().required_bytes + 2 * feeds["first"].nbytes


def test_trips_that_differ_are_unrolled():
    def growing(g, a, b, row):
        return g.Concat(a, row, axis=0), g.Neg(b), g.Neg(row)

    def drawing(g, a, b, row):
        return g.Neg(a), g.Neg(b), g.RandomNormalLike(row)

    def reading(g, a, b, row):
        return g.Neg(a), g.Neg(b), g.Add(row, g.Cast(g.Size(g.NonZero(g.Abs(row))), to=1))

    for make in (growing, drawing, reading):
        model, feeds = scanning(make)
        with arenascope.Session(arenascope.load(model)) as session:
            *_, rows = session.run(feeds).values()
            assert "scan" not in primitives(session.last_plan)
        assert len(np.unique(rows, axis=0)) == TRIPS


def test_a_count_of_trips_still_serves_as_a_shape():
    g, body = Sketch(), Sketch("body/")
    graph = body_of(body, [("count", INT64), "row"], [(body.Add("count", 1), INT64), body.Neg("row")])
    count, rows = g.Scan(np.array(0), "x", body=graph, num_scan_inputs=1, outputs=2)
    y = g.Reshape(rows, g.Concat([-1], g.Unsqueeze(count, [0]), axis=0))
    plan = arenascope.load(g.model({"x": normal(TRIPS, 2)}, y)).plan()
    assert plan.output_shapes == {y: (2, TRIPS)}


def test_a_scan_up_to_the_limit_on_trips_has_the_steps_of_a_short_one():
    model = arenascope.load(scan_frames())
    long = model.plan({"hops": 100_000})
    assert primitives(long) == primitives(model.plan({"hops": 10}))
    assert long.required_bytes == 100_000 * (400 + 1024) * 4
