"""Loops that are certain to pass the limit on steps are refused before they are unrolled, and no others."""

import numpy as np
import pytest

import arenascope
from arenascope.planning import unrolling
from support.large_graphs import BOOL, INT64, body_of, model_of
from support.oracle import expected
from support.sketch import Sketch
from support.work import work_of


def loop(g, trips, x, inside, name):
    """`inside(body, trip, state)` gives the next state."""
    body = Sketch(f"{name}/")
    trip, going, state = (f"{name}.{part}" for part in ("trip", "going", "state"))
    results = [(body.Identity(going), BOOL), inside(body, trip, state)]
    graph = body_of(body, [(trip, INT64), (going, BOOL), state], results)
    return g.Loop(trips if isinstance(trips, str) else np.array(trips), "", x, body=graph)


def counting(g, condition, x, inside, name, start=0, step=1):
    """A while loop. `condition(body, trip, count)` gets the count after the step."""
    body = Sketch(f"{name}/")
    trip, going, count, state = (f"{name}.{part}" for part in ("trip", "going", "count", "state"))
    counted = body.Add(count, step)
    results = [(condition(body, trip, counted), BOOL), (counted, INT64), inside(body, trip, state)]
    graph = body_of(body, [(trip, INT64), (going, BOOL), (count, INT64), state], results)
    return g.Loop("", np.array(True), np.array(start), x, body=graph, outputs=2)[1]


def up_to(end):
    return lambda g, _, count: g.Less(count, end)


def scan(g, x, inside, name):
    body = Sketch(f"{name}/")
    graph = body_of(body, [f"{name}.state", f"{name}.row"], [inside(body, f"{name}.row", f"{name}.state")])
    return g.Scan(x, "rows", body=graph, num_scan_inputs=1)


def branch(g, condition, x, inside):
    taken, other = Sketch("taken/"), Sketch("other/")
    arms = body_of(taken, [], [inside(taken)]), body_of(other, [], [other.Identity(x)])
    return g.If(condition, then_branch=arms[0], else_branch=arms[1])


def negate(g, _, x):
    return g.Neg(x)


def inner(trips):
    return lambda g, _, x: loop(g, trips, x, negate, "inner")


def plan(make, rows=2000):
    g = Sketch()
    return arenascope.load(model_of(g, {"x": ["batch"], "rows": [rows, 1]}, make(g))).plan()


TOO_MANY = {
    "two while loops": lambda g: counting(
        g, up_to(2000), "x", lambda h, _, x: counting(h, up_to(2000), x, negate, "inner"), "outer"
    ),
    "two loops": lambda g: loop(g, 100_000, "x", inner(100_000), "outer"),
    "three short loops": lambda g: loop(
        g, 150, "x", lambda h, _, x: loop(h, 150, x, inner(150), "mid"), "outer"
    ),
    "a scan in a loop": lambda g: loop(g, 2000, "x", lambda h, _, x: scan(h, x, negate, "inner"), "outer"),
    "a loop in a scan": lambda g: scan(g, "x", inner(2000), "outer"),
    "a scan in a scan": lambda g: scan(g, "x", lambda h, _, x: scan(h, x, negate, "inner"), "outer"),
    "trips from a shape": lambda g: loop(
        g, 2000, "x", lambda h, _, x: loop(h, h.Size("rows"), x, negate, "inner"), "outer"
    ),
    "behind a branch": lambda g: loop(
        g, 2000, "x", lambda h, _, x: branch(h, np.array(True), x, lambda i: inner(2000)(i, _, x)), "outer"
    ),
    "one long body": lambda g: loop(
        g, 100_000, "x", lambda h, _, x: [x := h.Neg(x) for _ in range(30)][-1], "only"
    ),
}


@pytest.mark.parametrize("name", TOO_MANY)
def test_too_many_steps_are_refused_at_once(name):
    def refuse():
        with pytest.raises(arenascope.InputError, match="more than 2,000,000 steps"):
            plan(TOO_MANY[name])

    assert work_of(refuse) < 1_000_000


WITHIN = {
    "while below a falling end": lambda h, trip, x: counting(
        h, up_to(h.Sub(40, h.Mul(trip, 20))), x, negate, "inner"
    ),
    "only on the first trip": lambda h, trip, x: branch(
        h, h.Equal(trip, 0), x, lambda i: inner(40)(i, trip, x)
    ),
    "fewer each trip": lambda h, trip, x: inner(h.Sub(40, h.Mul(trip, 20)))(h, trip, x),
    "as many as the state has left": lambda h, trip, x: h.Slice(
        inner(h.Size(x))(h, trip, x), [0], [999], [0], [9]
    ),
}


@pytest.mark.parametrize("name", WITHIN)
def test_an_inner_loop_that_changes_is_not_multiplied(name, monkeypatch):
    monkeypatch.setattr(unrolling, "MAX_STEPS", 600)
    assert not plan(lambda g: loop(g, 40, g.Expand("x", [40]), WITHIN[name], "outer")).partial


def test_the_count_is_exact_for_loops_that_never_change(monkeypatch):
    nodes = 1 + 10 * (2 + 10 * 2)
    monkeypatch.setattr(unrolling, "MAX_STEPS", nodes)
    assert not plan(lambda g: loop(g, 10, "x", inner(10), "outer")).partial


@pytest.mark.parametrize("step", [1, 3, -2])
@pytest.mark.parametrize("comparison", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
@pytest.mark.parametrize("end", [-6, 2, 11])
def test_the_trips_foreseen_are_those_that_onnxruntime_makes(comparison, end, step, monkeypatch):
    def condition(g, trip, count):
        return getattr(g, comparison)(g.Sub(count, trip) if step == 3 else count, end)

    g = Sketch()
    y = counting(g, condition, "x", lambda h, _, x: h.Add(x, 1.0), "only", start=2, step=step)
    g.nodes[-1].input[0] = g.constant(np.array(20))
    model = model_of(g, {"x": [1]}, y)
    trips = expected(model, {"x": np.zeros(1, np.float32)})[y].item()
    foreseen, expect = [], unrolling.Unrolling.expect
    monkeypatch.setattr(unrolling.Unrolling, "expect", lambda *a: foreseen.append(expect(*a)) or foreseen[-1])
    arenascope.load(model).plan()
    assert foreseen == [trips]
