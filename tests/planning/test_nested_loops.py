"""Loops that are certain to pass the limit on steps are refused before they are unrolled, and no others."""

import numpy as np
import pytest

import arenascope
from arenascope.planning import unrolling
from support.large_graphs import BOOL, INT64, body_of, model_of
from support.sketch import Sketch
from support.work import work_of


def loop(g, trips, x, inside, name):
    """`inside(body, trip, state)` gives the next state."""
    body = Sketch(f"{name}/")
    trip, going, state = (f"{name}.{part}" for part in ("trip", "going", "state"))
    results = [(body.Identity(going), BOOL), inside(body, trip, state)]
    graph = body_of(body, [(trip, INT64), (going, BOOL), state], results)
    return g.Loop(trips if isinstance(trips, str) else np.array(trips), "", x, body=graph)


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
