"""The counters, against the stated reference case and against the calls that reach the driver."""

import numpy as np
import pytest

from arenascope import Session, load
from arenascope.units import MIB
from arenascope_resources import LINEAR
from support.session_models import affine, fan, layers, noise, parsed, run_affine


def test_the_reference_case():
    def counters():
        info = session.info()
        return info.constant_bytes, info.arena_bytes, info.arena_allocations, info.device_allocations

    with Session(LINEAR) as session:
        seen = [counters()]
        for batch in (4, 4, 2, 262144, 262144, 2):
            x = noise(batch, 2)
            assert np.array_equal(session.run({"x": x})["y"], np.maximum(x * [1, 2], 0))
            seen.append(counters())
    assert seen == [(16, 0, 0, 1), *[(16, MIB, 1, 2)] * 3, *[(16, 4 * MIB, 2, 3)] * 3]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("rows", [0, 1, 700])
def test_a_plan_has_the_figures_of_a_fresh_session(optimize, rows):
    model = fan(3)
    shapes = {"rows": rows, "columns": 300}
    plan = model.plan(shapes, optimize=optimize)
    with Session(model, optimize=optimize) as session:
        assert session.check(shapes).required_bytes == plan.required_bytes
        outputs = session.run(model.make_inputs(shapes))
        info = session.info()
        assert session.last_plan.tensors == plan.tensors
    assert [(name, array.shape) for name, array in outputs.items()] == [
        (f"y{i}", (rows, 300)) for i in range(3)
    ]
    assert (info.constant_bytes, info.required_bytes, info.arena_bytes) == (
        plan.constant_bytes,
        plan.required_bytes,
        plan.arena_bytes,
    )


def test_the_ledger_agrees_with_the_driver_calls(spy):
    with Session(affine(1024)) as session:
        for batch in (1, 600, 2, 900):
            run_affine(session, batch)
            info = session.info()
            assert info.live_allocations == len(spy.memory)
            padding = sum(spy.memory.values()) - info.constant_bytes - info.arena_bytes - info.staging_bytes
            assert 0 <= padding < 4096
        assert info.device_allocations == spy.calls["vkAllocateMemory"] - 2  # less staging and bookkeeping
    assert session.info().live_allocations == len(spy.memory) == 0
    assert set(spy.objects()) <= {"Pipeline"}


def test_growth_frees_the_old_arena_first(spy):
    with Session(affine(1024)) as session:
        run_affine(session, 600)
        run_affine(session, 900)
        assert spy.peak_bytes == sum(spy.memory.values())


def test_trim_gives_the_arena_back_and_the_next_run_takes_what_it_needs():
    with Session(affine(1024)) as session:
        run_affine(session, 900)
        run_affine(session, 1)
        session.trim()
        assert (session.info().arena_bytes, session.info().constant_bytes) == (0, 4096)
        run_affine(session, 1)
        assert (session.info().arena_bytes, session.info().arena_allocations) == (MIB, 2)


def test_a_model_without_weights_has_no_weight_buffer():
    with Session(parsed("g (float[n] x) => (float[n] y) { y = Neg(x) }")) as session:
        assert session.run({"x": np.ones(2, np.float32)})["y"].tolist() == [-1, -1]
        info = session.info()
    assert (info.constant_bytes, info.constant_buffers, info.device_allocations) == (0, 0, 1)


def test_weights_above_the_allocation_limit_are_split(pretend, spy):
    pretend(max_allocation_bytes=MIB)
    model, total = layers(5, 100_001)
    with Session(model) as session:
        assert np.array_equal(session.run({"x0": np.ones(100_001, np.float32)})["x5"], total + 1)
        assert (session.info().constant_bytes, session.info().constant_buffers) == (5 * 400_004, 3)
        assert sum(size > MIB for size in spy.memory.values()) == 1  # staging


def test_an_arena_above_the_allocation_limit_is_split(pretend, spy):
    pretend(max_allocation_bytes=MIB)
    x = noise(150, 1000)  # only one such tensor fits a block
    with Session(fan(5)) as session:
        foreseen = session.check({"x": x.shape})
        outputs = session.run({"x": x})
        info = session.info()
        assert sum(size > MIB for size in spy.memory.values()) == 1  # staging
    assert all(np.array_equal(outputs[f"y{index}"], x + index) for index in range(5))
    assert info.arena_allocations == info.arena_bytes // MIB >= 5
    assert info.arena_bytes == foreseen.arena_bytes


def test_sessions_on_one_adapter_keep_their_own_memory():
    with Session(affine()) as one, Session(load(LINEAR)) as other:
        run_affine(one, 200_000)
        assert (other.info().arena_bytes, other.info().device_allocations) == (0, 1)
        other.close()
        run_affine(one, 3)
