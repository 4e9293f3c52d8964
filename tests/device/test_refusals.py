"""Runs that cannot fit are refused before anything is allocated, and the shortages are told apart."""

import tracemalloc

import numpy as np
import pytest

from arenascope import InputError, OutOfMemoryError, Session
from arenascope.execution import admission, engine
from arenascope.units import GIB, MIB
from support.session_models import affine, fan, filled, layers, noise, run_affine


def refusal(action, shortage):
    with pytest.raises(OutOfMemoryError) as caught:
        action()
    assert caught.value.shortage == shortage
    return caught.value


def test_a_run_over_the_limit_names_the_figures_and_a_shape_that_fits(spy):
    with Session(fan(2), memory_limit=4 * MIB) as session:
        spy.calls.clear()
        error = refusal(lambda: session.run({"x": noise(1024, 1024)}), "arena")
        assert not spy.calls["vkAllocateMemory"]
        plan = session.model.plan({"rows": 1024, "columns": 1024})
        assert (error.needed_bytes, error.limit_bytes) == (plan.total_bytes, 4 * MIB)
        rows = error.fitting["rows"]
        assert str(error).startswith("Out of memory: rows=1024, columns=1024 needs ")
        assert "and the limit is 4 MiB. The largest tensor is " in str(error)
        assert "[1024, 1024], 4 MiB" in str(error)
        assert str(error).endswith(f" rows={rows} fits.")

        assert str(refusal(lambda: session.check({"x": (1024, 1024)}), "arena")) == str(error)
        refusal(lambda: session.run({"x": noise(rows + 1, 1024)}), "arena")
        assert session.run({"x": noise(rows, 1024)})["y1"].shape == (rows, 1024)


def test_a_second_dimension_is_lowered_where_the_first_is_not_enough():
    with Session(fan(2), memory_limit=4 * MIB) as session:
        fitting = refusal(lambda: session.check({"rows": 8, "columns": 2**24}), "arena").fitting
        assert fitting["rows"] == 1
        assert session.check(fitting).total_bytes <= 4 * MIB


@pytest.mark.parametrize("batch", [2**31, 2**32 + 1, 2**40, 2**61])
def test_a_huge_batch_is_refused_with_nothing_allocated(batch):
    with Session(affine()) as session:
        tracemalloc.start()
        try:
            with pytest.raises(OutOfMemoryError, match=rf"batch={batch} needs .* batch=\d+ fits"):
                session.check({"batch": batch})
            if batch <= 2**40:
                with pytest.raises(OutOfMemoryError):
                    session.run({"x": np.broadcast_to(np.float32(0), (batch, 4))})
            assert tracemalloc.get_traced_memory()[1] < 10 * MIB
        finally:
            tracemalloc.stop()
        assert session.info().arena_allocations == 0


def test_weights_that_do_not_fit(spy):
    model, _ = layers(3, 100_000)
    error = refusal(lambda: Session(model, memory_limit=MIB), "weights")
    assert (error.needed_bytes, error.limit_bytes) == (1_200_000, MIB)
    assert "w0 [100000]" in str(error)
    assert not spy.calls["vkAllocateMemory"]
    with Session(model) as session:
        session.memory_limit = MIB
        refusal(session.check, "weights")


def test_one_tensor_or_weight_above_the_allocation_limit(pretend):
    pretend(max_allocation_bytes=MIB)
    with Session(affine()) as session:
        error = refusal(lambda: run_affine(session, 65_537), "tensor")
        assert (error.needed_bytes, error.limit_bytes, error.fitting) == (MIB + 16, MIB, {"batch": 65_536})
        run_affine(session, 65_536)
    assert "w [300000]" in str(refusal(lambda: Session(affine(300_000)), "tensor"))


def test_the_drivers_budget_binds_and_the_old_arena_counts_as_room(pretend):
    held = []
    others = 3 * MIB
    pretend(software=False, budget=lambda: (others + sum(s._ledger.device_bytes for s in held), 8 * MIB))
    with Session(affine()) as session:
        held.append(session)
        error = refusal(lambda: session.check({"batch": 10**6}), "arena")
        assert error.limit_bytes == 5 * MIB
        assert "driver's budget" in str(error)
        largest = error.fitting["batch"]
        run_affine(session, largest * 3 // 4)
        run_affine(session, largest)
        others = 8 * MIB  # what the session holds stays its own
        run_affine(session, largest)


def test_without_a_budget_the_heap_binds(pretend):
    pretend(software=False, memory_bytes=64 * MIB, name="Small card")
    with Session(affine()) as session:
        assert "Small card has 64 MiB" in str(refusal(lambda: session.check({"batch": 10**7}), "arena"))


def test_the_driver_refuses_although_the_budget_has_room(pretend, spy):
    pretend(software=False, budget=lambda: (GIB, 3 * GIB))
    with Session(affine()) as session:
        run_affine(session, 1)
        spy.fail("VK_ERROR_OUT_OF_DEVICE_MEMORY", "vkAllocateMemory")
        error = refusal(lambda: run_affine(session, 100_000), "driver")
        assert "budget has 2 GiB left" in str(error)
        assert "fragmented, or held by another process" in str(error)
        assert (session.info().arena_bytes, session.info().arena_allocations) == (0, 1)
        run_affine(session, 1)


def test_the_host_is_out_of_memory(pretend, spy, monkeypatch):
    def no_memory(_):
        raise MemoryError("Unable to allocate 1 GiB for an array.")

    pretend(software=False, budget=lambda: (0, 80 * GIB))
    with Session(affine()) as session:
        with monkeypatch.context() as patch:
            patch.setattr(admission, "available_host_bytes", lambda: 100 * MIB)
            error = refusal(lambda: session.check({"batch": 4 * MIB}), "host")
            assert (error.needed_bytes, error.limit_bytes) == (128 * MIB, 100 * MIB)
            refusal(lambda: session.run({"x": np.broadcast_to(np.float32(0), (8 * MIB, 4))}), "host")
            assert session.info().arena_allocations == 0
        spy.fail("VK_ERROR_OUT_OF_HOST_MEMORY", "vkAllocateMemory")
        refusal(lambda: run_affine(session, 1), "host")
        with monkeypatch.context() as patch:
            patch.setattr(engine, "_new_result", no_memory)
            refusal(lambda: run_affine(session, 1), "host")
        run_affine(session, 1)


def test_a_need_that_depends_on_data_is_refused_when_it_is_known():
    with Session(filled(), memory_limit=2 * MIB) as session:
        feeds = {"x": noise(1000), "half": np.array([2.0**39], np.float32)}
        error = refusal(lambda: session.run(feeds), "arena")
        assert f"[{2**40}, 1000]" in str(error)
        assert error.fitting is None
        assert session.run({**feeds, "half": np.ones(1, np.float32)})["y"].shape == (2, 1000)


def test_a_lowered_limit_holds_for_cached_plans_and_for_the_arena():
    with Session(affine()) as session:
        run_affine(session, 200_000)
        session.memory_limit = 2 * MIB
        refusal(lambda: run_affine(session, 200_000), "arena")
        run_affine(session, 3)
        assert session.info().arena_bytes == MIB


@pytest.mark.parametrize("limit", [-1, "2GiB", 1.5, True])
def test_a_limit_must_be_a_byte_count(limit):
    with pytest.raises(InputError, match="memory_limit"):
        Session(affine(), memory_limit=limit)
