"""Whatever is sliced, the outputs are onnxruntime's and the bytes are those that were planned."""

import pytest

import arenascope
from support.oracle import assert_same, expected, normal
from support.sliceable import random_model

SEEDS = range(36)


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """Arenas grow by MiB, which would take large and slow graphs to slice."""
    for module in ("plan", "planning.fitting"):
        monkeypatch.setattr(f"arenascope.{module}.MIB", 1024)
    monkeypatch.setattr("arenascope.planning.fitting.MOST_LAUNCHES", 3000)


def within(model, feeds, share, optimize):
    shapes = {"x": feeds["x"].shape}
    budget = int(model.plan(shapes, optimize=optimize).total_bytes * share)
    plan = model.plan(shapes, optimize=optimize, make_fit=True, budget_bytes=budget)
    if plan.total_bytes > budget:  # the floor, which must itself be a budget that can be met
        budget = plan.total_bytes
        plan = model.plan(shapes, optimize=optimize, make_fit=True, budget_bytes=budget)
    assert plan.total_bytes <= budget
    return plan, budget


@pytest.mark.parametrize("seed", SEEDS)
def test_a_run_that_is_made_to_fit_gives_the_same_outputs(seed):
    data, shape = random_model(seed)
    model, feeds, optimize = arenascope.load(data), {"x": normal(*shape)}, seed % 4 > 0
    wanted = expected(data, feeds)
    for share in (0.6, 0.12):
        plan, budget = within(model, feeds, share, optimize)
        with arenascope.Session(model, memory_limit=budget, optimize=optimize, make_fit=True) as session:
            assert_same(session.run(feeds), wanted, rtol=1e-3, atol=1e-4)
            info = session.info()
        for figure in ("constant_bytes", "arena_bytes", "required_bytes", "streamed_bytes", "waiting_bytes"):
            assert getattr(info, figure) == getattr(plan, figure), figure


def test_the_graphs_try_each_remedy():
    plans = []
    for seed in SEEDS[:18]:
        data, shape = random_model(seed)
        plans.append(within(arenascope.load(data), {"x": normal(*shape)}, 0.12, True)[0])
    slices = [each for plan in plans for each in plan.slices]
    assert {each.axis for each in slices} == {0, 1, 2, 3}
    assert any(each.count * each.size > each.extent + each.count for each in slices), "no halo"
    assert any(a.last_step > b.last_step for p in plans for a, b in zip(p.slices, p.slices[1:], strict=False))
    assert any(plan.streamed_bytes for plan in plans)
    assert any(plan.waiting_bytes for plan in plans)
