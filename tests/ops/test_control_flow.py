import threading

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import arenascope
from arenascope.planning import placement
from support.oracle import assert_same, check, expected, normal
from support.sketch import Sketch
from support.text_models import build

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def subgraph(g, inputs, outputs):
    def declared(types):
        return [
            helper.make_tensor_value_info(name, kind, None if kind == FLOAT else [])
            for name, kind in types.items()
        ]

    constants = [numpy_helper.from_array(value, name) for name, value in g.constants.items()]
    return helper.make_graph(g.nodes, "body", declared(inputs), declared(outputs), constants)


def growing_loop(*, until=None):
    """Each trip doubles the state's length, and reads a value and a weight from outside."""
    g, body = Sketch(), Sketch("body/")
    weights, outside = g.constant(normal(4, 4) / 3), g.Tanh("x")
    mixed = body.Add(body.MatMul("state", weights), body.ReduceMean(outside, axes=[0]))
    state = body.Concat("state", mixed, axis=0)
    going = (
        body.Identity("going")
        if until is None
        else body.Less(body.ReduceSum(body.Abs(state), keepdims=0), until)
    )
    graph = subgraph(
        body,
        {"trip": INT64, "going": BOOL, "state": FLOAT},
        {going: BOOL, state: FLOAT, body.ReduceMax(mixed, axes=[0]): FLOAT},
    )
    final, rows = g.Loop(np.array(5 if until is None else 2**62), np.array(True), "x", body=graph, outputs=2)
    feeds = {"x": normal(3, 4)}
    return g.model(feeds, final, rows, g.Neg(outside)), feeds


@pytest.mark.parametrize("optimize", [True, False])
def test_a_counted_loop_is_planned_in_full(optimize):
    model, feeds = growing_loop()
    plan = arenascope.load(model).plan(optimize=optimize)
    assert not plan.data_dependent
    assert plan.required_bytes == check(model, feeds, optimize=optimize).required_bytes
    assert plan.constant_bytes == 64


@pytest.mark.parametrize("optimize", [True, False])
def test_a_loop_that_stops_on_data_is_partial_until_it_has_run(optimize):
    model, feeds = growing_loop(until=300.0)
    partial = arenascope.load(model).plan(optimize=optimize)
    assert partial.partial_from == "Loop1"
    ran = check(model, feeds, optimize=optimize)
    assert ran.data_dependent and not ran.partial
    assert ran.required_bytes > partial.required_bytes
    assert all(ran.breakdown(step)["gaps"] >= 0 for step in range(len(ran.steps)))


def test_the_arena_grows_in_the_middle_of_a_loop_and_keeps_its_contents():
    model, feeds = growing_loop(until=3e5)
    with arenascope.Session(arenascope.load(model)) as session:
        assert_same(session.run(feeds), expected(model, feeds), atol=1e-4)
        assert session.info().arena_allocations > 1


def test_one_session_follows_each_branch_in_turn():
    g, then, otherwise = Sketch(), Sketch("then/"), Sketch("else/")
    before = g.Exp("x")
    chosen = g.If(
        g.Greater(g.ReduceSum("x", keepdims=0), 0.0),
        then_branch=subgraph(then, {}, {then.Concat(before, "x", axis=0): FLOAT}),
        else_branch=subgraph(otherwise, {}, {otherwise.Mul("x", normal(4)): FLOAT}),
    )
    x = abs(normal(4))
    model = g.model({"x": x}, g.Sin(chosen))
    with arenascope.Session(arenascope.load(model)) as session:
        for feeds in ({"x": x}, {"x": -x}, {"x": 2 * x}, {"x": -2 * x}):
            assert_same(session.run(feeds), expected(model, feeds))


def test_scan_along_other_axes_and_backwards():
    g, body = Sketch(), Sketch("body/")
    total = body.Add("total", "row")
    graph = subgraph(body, {"total": FLOAT, "row": FLOAT}, {total: FLOAT, body.Tanh(total): FLOAT})
    directions = {"scan_input_axes": [1], "scan_input_directions": [1], "scan_output_axes": [-1]}
    outputs = g.Scan("start", "x", body=graph, num_scan_inputs=1, outputs=2, **directions)
    feeds = {"start": normal(3), "x": normal(3, 5)}
    check(g.model(feeds, *outputs), feeds)


def endless_loop(condition):
    g, body = Sketch(), Sketch("body/")
    outputs = {condition(body): BOOL, body.Neg("state"): FLOAT}
    graph = subgraph(body, {"trip": INT64, "going": BOOL, "state": FLOAT}, outputs)
    return arenascope.load(g.model({"x": normal(2)}, g.Loop("", np.array(True), "x", body=graph)))


def test_a_loop_whose_condition_never_changes_is_refused():
    with pytest.raises(arenascope.InputError, match="more than 100,000 trips"):
        endless_loop(lambda body: body.Identity("going")).plan()


def test_any_other_endless_loop_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr("arenascope.ops.control.MAX_LOOP_TRIPS", 50)
    with pytest.raises(arenascope.InputError, match="more than 50 trips"):
        endless_loop(lambda body: body.Greater(body.Abs("trip"), -1)).plan()


def test_a_run_is_cancelled_while_its_loop_is_unrolled():
    class SetOnTenthLook(threading.Event):
        looks = 0

        def is_set(self):
            self.looks += 1
            return self.looks >= 10

    session = arenascope.Session(endless_loop(lambda body: body.Greater(body.Abs("trip"), -1)))
    with session, pytest.raises(arenascope.CancelledError):
        session.run({"x": normal(2)}, cancel=SetOnTenthLook())


def test_sequences_are_split_edited_and_joined():
    g = Sketch()
    rows = g.SplitToSequence(g.Tanh("x"), axis=1, keepdims=0)
    edited = g.SequenceInsert(
        g.SequenceErase(rows, np.array(1)), g.SequenceAt(rows, np.array(-1)), np.array(0)
    )
    joined = g.ConcatFromSequence(edited, axis=-1, new_axis=1)
    feeds = {"x": normal(3, 4, 2)}
    last_part = g.SequenceAt(g.SplitToSequence("x", np.array(3), axis=1), np.array(1))
    check(g.model(feeds, joined, g.SequenceLength(rows), last_part), feeds)


def test_a_sequence_that_a_loop_fills_survives_read_backs():
    g, body = Sketch(), Sketch("body/")
    state = body.Mul("state", 2.0)
    going = body.Less(body.ReduceSum(body.Abs(state), keepdims=0), 100.0)
    graph = subgraph(body, {"trip": INT64, "going": BOOL, "state": FLOAT}, {going: BOOL, state: FLOAT})
    graph.node.append(helper.make_node("SequenceInsert", ["before", "state"], ["after"]))
    graph.input.append(helper.make_tensor_sequence_value_info("before", FLOAT, None))
    graph.output.append(helper.make_tensor_sequence_value_info("after", FLOAT, None))
    _, states = g.Loop(np.array(50), np.array(True), "x", g.SequenceEmpty(), body=graph, outputs=2)
    feeds = {"x": normal(4)}
    check(g.model(feeds, g.ConcatFromSequence(states, axis=0)), feeds)


def test_a_sequence_is_not_taken_for_a_tensor():
    g = Sketch()
    with pytest.raises(arenascope.ModelError, match="sequence"):
        arenascope.load(g.model({"x": normal(2)}, g.Neg(g.SequenceConstruct("x")))).plan()


@pytest.mark.parametrize("condition", [True, False])
def test_branches_fold_a_shared_bias_each_in_their_own_way(condition):
    g = Sketch()
    bias = g.constant(normal(4))

    def branch(seed):
        body = Sketch(f"branch{seed}/")
        y = body.Add(body.Conv("x", normal(4, 4, 1), bias), normal(4, 1, seed=seed))
        return subgraph(body, {}, {y: FLOAT})

    feeds = {"x": normal(1, 4, 5), "condition": np.array(condition)}
    check(g.model(feeds, g.If("condition", then_branch=branch(1), else_branch=branch(2))), feeds)


def test_what_a_read_back_left_in_the_way_is_moved(monkeypatch):
    monkeypatch.setattr(placement, "_MAX_RETRIES", 0)  # they find room in a graph as small as this
    model, feeds = growing_loop(until=1e4)
    plan = check(model, feeds, atol=1e-4)
    assert "move" in [step.primitive for step in plan.steps]
    assert plan.required_bytes <= 1.1 * max(plan.live_bytes)
    assert all(plan.breakdown(step)["gaps"] >= 0 for step in range(len(plan.steps)))


def test_a_loop_with_lists_for_scalars_and_no_first_condition():
    text = """g (float[3] x) => (y, trips) {
        y, trips = Loop(limit, "", x) <body = b (int64[1] trip, bool[1] going, float[3] state) => (
            bool[1] again, float[3] doubled, int64[1] seen
        ) {
            again = Less(trip, last)
            doubled = Add(state, state)
            seen = Identity(trip)
        }>
    }"""
    check(build(text, limit=np.array(9), last=np.array(2)), {"x": normal(3)})


def test_a_check_can_be_cancelled():
    cancel = threading.Event()
    cancel.set()
    session = arenascope.Session(endless_loop(lambda body: body.Greater(body.Abs("trip"), -1)))
    with session, pytest.raises(arenascope.CancelledError):
        session.check(cancel=cancel)


def test_a_loop_of_no_trips_has_the_type_that_its_body_would_give():
    text = """g (int64 trips, int32 x) => (y) {
        y = Loop(trips, "") <body = b (int64 trip, bool on) => (again, row) {
            again = Identity(on) row = Neg(x)
        }>
    }"""
    with arenascope.Session(arenascope.load(build(text))) as session:
        rows = session.run({"trips": np.array(0), "x": np.array(3, np.int32)})["y"]
    assert (rows.dtype, rows.shape) == (np.int32, (0,))
