"""Every question goes through one cache, and every one can be cancelled."""

import threading

import numpy as np
import pytest

import arenascope
from arenascope import CancelledError, Session
from arenascope.cancellation import cancellable, check_cancelled, holding, time_limit
from arenascope.planning import cache, planner
from support import growing_models
from support.session_models import affine, run_affine
from support.text_models import build


@pytest.fixture
def planned(monkeypatch):
    """The input shapes of each run that was really planned."""
    shapes, schedule = [], planner.schedule

    def counting(prepared, run, *arguments):
        shapes.append(dict(run.shapes))
        return schedule(prepared, run, *arguments)

    monkeypatch.setattr(planner, "schedule", counting)
    return shapes


def test_plan_check_and_run_share_one_schedule(planned):
    model = arenascope.load(growing_models.encoder())
    shapes = {"batch": 2, "length": 7}
    with Session(model) as session:
        plan = model.plan(shapes, adapter=session.adapter)
        session.check(shapes)
        session.run(model.make_inputs(shapes))
        assert session.last_plan.tensors == plan.tensors
    assert planned.count({"x": (2, 7, 4)}) == 1


def test_a_search_does_not_push_out_what_a_session_runs(planned, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_SCHEDULES", 2)
    with Session(affine()) as session:
        run_affine(session, 777)
        session.model.fit(1 << 30, "batch", adapter=session.adapter)
        run_affine(session, 777)
        assert session.info().plan_ms == 0
    assert planned.count({"x": (777, 4)}) == 1


def test_plans_for_other_values_and_targets_are_kept_apart():
    text = "g (float[4] x, int64[1] times) => (y) { t = Tile(x, times)  u = Neg(t)  y = Abs(u) }"
    model = arenascope.load(build(text))
    for _ in range(2):
        for times in (2, 500):
            plans = [model.plan(values={"times": [times]}, optimize=each) for each in (True, False)]
            assert [plan.output_shapes["y"] for plan in plans] == [(4 * times,)] * 2
            assert [plan.optimized for plan in plans] == [True, False]


def test_a_plan_that_a_run_passed_does_not_excuse_generated_inputs():
    """Positions counted from a mask of zeros stay in their table, and those from a generated mask do not."""
    text = """g (int64[length] attention_mask) => (y) {
        places = CumSum(attention_mask, axis)  y = Gather(table, places) }"""
    model = arenascope.load(build(text, axis=0, table=np.ones((40, 2), np.float32)))
    with Session(model) as session:
        session.run({"attention_mask": np.zeros(50, np.int64)})
        with pytest.raises(arenascope.InputError, match="at most 39"):
            session.check({"length": 50})


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, cancel: model.weights(cancel=cancel),
        lambda model, cancel: model.resolve(cancel=cancel),
        lambda model, cancel: model.plan(cancel=cancel),
        lambda model, cancel: model.stride("length", cancel=cancel),
        lambda model, cancel: model.fit(1 << 30, "batch", cancel=cancel),
        lambda model, cancel: Session(model, cancel=cancel),
    ],
)
def test_a_cancelled_question_leaves_no_trace(ask):
    model, fresh = (arenascope.load(growing_models.encoder()) for _ in range(2))
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(CancelledError):
        ask(model, cancel)
    assert model.plan().tensors == fresh.plan().tensors


def test_a_cancel_in_the_search_for_defaults_is_not_taken_for_a_refusal(monkeypatch):
    model, cancel, schedule = arenascope.load(growing_models.pyramid()), threading.Event(), planner.schedule
    with monkeypatch.context() as patch:
        patch.setattr(planner, "schedule", lambda *arguments: cancel.set() or schedule(*arguments))
        with pytest.raises(CancelledError):
            model.resolve(cancel=cancel)
    assert model.resolve() == arenascope.load(growing_models.pyramid()).resolve()


def test_a_time_limit_ends_its_own_block_and_no_other():
    reached = []
    with time_limit(-1):
        with time_limit(1000):
            check_cancelled()
        reached.append("after the inner block")
    assert not reached
    check_cancelled()


def test_the_wait_for_another_threads_work_can_be_cancelled():
    lock, cancel = threading.Lock(), threading.Event()
    with lock, pytest.raises(CancelledError), cancellable(cancel):
        cancel.set()
        with holding(lock):
            pytest.fail("the lock is taken")
