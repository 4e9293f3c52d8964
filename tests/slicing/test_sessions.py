import threading

import numpy as np
import pytest

import arenascope
from arenascope.execution.residence import PATIENCE
from support import roomy_models
from support.oracle import assert_same, expected, normal
from support.roomy_models import MIB, WIDE
from support.text_models import build


def figures(source):
    return source.constant_bytes, source.arena_bytes, source.streamed_bytes, source.waiting_bytes


def run_within(data, feeds, limit):
    with arenascope.Session(data, memory_limit=limit, make_fit=True) as session:
        assert_same(session.run(feeds), expected(data, feeds), rtol=1e-3, atol=1e-4)
        info = session.info()
        assert info.constant_bytes + info.arena_bytes <= limit
        assert figures(info) == figures(session.last_plan)
        return session.last_plan


def test_what_fits_is_left_as_it_is():
    model = arenascope.load(roomy_models.widening())
    whole = model.plan({"rows": 2048})
    plan = model.plan({"rows": 2048}, make_fit=True, budget_bytes=whole.total_bytes)
    assert (plan.steps, plan.tensors, plan.slices) == (whole.steps, whole.tensors, ())
    assert plan.time_against(whole) == 1


def test_less_room_takes_more_slices_and_time():
    model = arenascope.load(roomy_models.widening())
    plans = [model.plan({"rows": 4096}, make_fit=True, budget_bytes=mib * MIB) for mib in (20, 10, 4)]
    counts = [plan.slices[0].count for plan in plans]
    assert counts == sorted(set(counts)) and counts[0] <= 3
    assert plans[2].time_against(plans[1]) > 1 and plans[1].time_against(plans[0]) > 1


def test_without_the_option_the_run_is_refused_with_the_offer():
    data, feeds = roomy_models.widening(), {"x": normal(2001, 8)}
    refused = pytest.raises(arenascope.OutOfMemoryError, match="--make-fit")
    with arenascope.Session(data, memory_limit=4 * MIB) as session, refused as refusal:
        session.run(feeds)
    assert refusal.value.make_fit_helps
    assert run_within(data, feeds, 4 * MIB).slices


def test_inputs_and_outputs_larger_than_the_limit_pass_in_slices():
    data = build("g (float[rows, 64] x) => (float[rows, 64] y) { y = Softmax(x) }")
    plan = run_within(data, {"x": normal(30_001, 64)}, 2 * MIB)
    assert plan.waiting_bytes >= 2 * 30_001 * 64 * 4


def test_weights_above_the_limit_are_streamed_and_a_table_is_read_by_rows():
    plan = run_within(roomy_models.heavy(), {"ids": np.arange(0, 4096, 300)}, 3 * MIB)
    assert plan.constant_bytes + plan.streamed_bytes == 12 * MIB
    assert [weight.streamed for weight in plan.weights if weight.name == "table"] == [True]


def test_the_table_goes_first_since_it_costs_least():
    plan = arenascope.load(roomy_models.heavy()).plan({"tokens": 8}, make_fit=True, budget_bytes=6 * MIB)
    assert [weight.name for weight in plan.weights if weight.streamed] == ["table"]


def test_weights_stay_on_the_host_through_mixed_traffic_and_return_later():
    data, small, large = roomy_models.heavy(), {"ids": np.arange(4)}, {"ids": np.arange(1500)}
    with arenascope.Session(data, memory_limit=13 * MIB, make_fit=True) as session:
        session.run(small)
        assert session.info().streamed_bytes == 0
        session.memory_limit = 9 * MIB
        session.run(large)
        allocations = session.info().device_allocations
        for feeds in (small, large, small):
            assert_same(session.run(feeds), expected(data, feeds), rtol=1e-3, atol=1e-4)
        assert session.info().device_allocations == allocations
        session.memory_limit = 13 * MIB
        for _ in range(PATIENCE + 1):
            session.run(small)
        assert figures(session.info())[::2] == (12 * MIB, 0)


def test_the_floor_is_named_with_its_node_and_can_be_met():
    data, feeds = roomy_models.entangled(), {"x": normal(1024, 8)}
    floor = arenascope.load(data).plan({"rows": 1024}, make_fit=True, budget_bytes=MIB)
    assert 1024 * WIDE * 4 <= floor.total_bytes <= 1024 * WIDE * 4 + MIB
    refused = pytest.raises(arenascope.OutOfMemoryError, match="floor is set by node")
    with arenascope.Session(data, memory_limit=2 * MIB, make_fit=True) as session, refused as refusal:
        session.run(feeds)
    assert refusal.value.needed_bytes == floor.total_bytes and not refusal.value.make_fit_helps
    run_within(data, feeds, floor.total_bytes)


def test_what_comes_before_sizes_that_depend_on_the_data_is_sliced():
    text = """g (float[rows, 8] x) => (int64[2, ?] y) {
        wide = MatMul(x, up)  bent = Tanh(wide)  score = MatMul(bent, down)
        high = Greater(score, bar)  y = NonZero(high) }"""
    data = build(text, up=normal(8, WIDE), down=normal(WIDE, 1), bar=np.float32(20))
    assert run_within(data, {"x": normal(2000, 8)}, 4 * MIB).slices


def test_a_fit_agrees_with_the_plans_on_both_sides_of_it():
    model = arenascope.load(roomy_models.entangled())
    fit = model.fit(8 * MIB, "rows", make_fit=True)
    assert fit.largest > model.fit(8 * MIB, "rows").largest and fit.next_value == fit.largest + 1
    fitting, over = (
        model.plan({"rows": rows}, make_fit=True, budget_bytes=8 * MIB)
        for rows in (fit.largest, fit.next_value)
    )
    assert fitting.total_bytes <= 8 * MIB < over.total_bytes


def test_a_plan_needs_a_budget_and_can_be_cancelled():
    model, cancel = arenascope.load(roomy_models.widening()), threading.Event()
    with pytest.raises(arenascope.InputError, match="budget_bytes"):
        model.plan(make_fit=True)
    cancel.set()
    with pytest.raises(arenascope.CancelledError):
        model.plan({"rows": 4096}, make_fit=True, budget_bytes=2 * MIB, cancel=cancel)
