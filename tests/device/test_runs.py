"""Cached plans, recordings, transfers and timing."""

import re
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import arenascope_shaders
from arenascope import CancelledError, InputError, Session
from arenascope.execution import batches, engine, recording, transfers
from arenascope.execution.transfers import SLOT_BYTES
from arenascope.planning import cache
from arenascope.units import MIB
from support.oracle import check
from support.session_models import affine, affine_bytes, fan, filled, layers, noise, parsed, run_affine
from support.sketch import Sketch


def test_growth_makes_every_recording_stale():
    with Session(affine()) as session:
        for seed, batch in enumerate((3, 100_000, 3, 200_000, 100_000, 3)):
            run_affine(session, batch, seed)
        assert session.info().arena_allocations == 3


def test_a_repeated_shape_costs_one_submit_and_no_recording(spy):
    with Session(affine()) as session:
        run_affine(session, 5)
        assert session.info().plan_ms > 0
        run_affine(session, 6)
        spy.calls.clear()
        run_affine(session, 5, seed=1)
        assert session.info().plan_ms == 0
        assert spy.calls["vkQueueSubmit"] == 1
        assert not [name for name in spy.calls if re.match("vk(Cmd|Create|Allocate|Begin)", name)]


@pytest.mark.parametrize(("module", "bound"), [(cache, "_MAX_SCHEDULES"), (engine, "_MAX_RECORDINGS")])
def test_plans_and_recordings_are_bounded(spy, monkeypatch, module, bound):
    monkeypatch.setattr(module, bound, 3)
    with Session(affine()) as session:
        before = spy.objects()["CommandBuffer"]
        for batch in range(1, 12):
            run_affine(session, batch)
            run_affine(session, 1)
            assert session.info().plan_ms == 0  # the one in use stays
        assert spy.objects()["CommandBuffer"] - before == 3
        run_affine(session, 2)
        assert session.info().plan_ms > 0


def test_outputs_belong_to_the_caller():
    text = """g (float[n] x) => (float[n] y, float[n] same, int64[1] size) {
        y = Neg(x)
        same = Identity(y)
        size = Shape(x)
    }"""
    with Session(parsed(text)) as session:
        first = session.run({"x": np.ones(3, np.float32)})
        first["y"][:] = first["size"][:] = 7
        second = session.run({"x": np.full(3, 2, np.float32)})
    assert {name: array.tolist() for name, array in first.items()} == {
        "y": [7] * 3,
        "same": [-1] * 3,
        "size": [7],
    }
    assert {name: array.tolist() for name, array in second.items()} == {
        "y": [-2] * 3,
        "same": [-2] * 3,
        "size": [3],
    }


def test_feeds_may_have_any_layout():
    x = noise(6, 8)
    frozen = x[:, :4].copy()
    frozen.flags.writeable = False
    with Session(affine()) as session:
        for view in (x[:, :4], x[::-1, ::2], x[:4, :6].T, np.broadcast_to(x[0, :4], (6, 4)), frozen):
            assert np.array_equal(session.run({"x": view})["y"], view + np.arange(4, dtype=np.float32))


@pytest.mark.parametrize(
    ("outputs", "rows"), [(1, 511), (7, 150), (1, 8184), (1, 8185), (7, 1200), (2, 9000)]
)
def test_transfers_of_any_size_use_the_same_staging(outputs, rows):
    """One thread's share and several, just within and beyond the buffer, and arrays that share a slot."""
    with Session(fan(outputs)) as session:
        staging = session.info().staging_bytes
        for seed in range(2):
            x = noise(rows, 1025, seed=seed)
            results = session.run({"x": x})
            assert all(np.array_equal(results[f"y{index}"], x + index) for index in range(outputs))
        assert session.info().staging_bytes == staging < 40 * MIB


def test_a_result_comes_back_in_shares_that_leave_nothing_behind(spy, monkeypatch):
    monkeypatch.setattr(transfers, "_SMALLEST_SHARE", 4096)
    monkeypatch.setattr(transfers, "_THREADS", 5)
    with Session(fan(3)) as session:
        before = spy.objects()["CommandBuffer"]
        for seed in range(2):
            spy.calls["vkQueueSubmit"] = 0
            results = session.run({"x": (x := noise(7, 1025, seed=seed))})
            assert all(np.array_equal(results[f"y{index}"], x + index) for index in range(3))
        assert spy.calls["vkQueueSubmit"] == 5
        session.trim()
        assert spy.objects()["CommandBuffer"] == before


def test_tensors_above_128_mib_work():
    x = np.arange(130 * MIB // 4, dtype=np.int32)
    with Session(parsed("g (int32[n] x) => (int32[n] y) { y = Neg(x) }")) as session:
        y = session.run({"x": x})["y"]
    assert not np.add(x, y, out=y).any()


def test_weights_upload_with_progress_and_can_be_cancelled(spy):
    model, total = layers(3, 700_001)
    seen = []
    with Session(model, progress=lambda *pair: seen.append(pair)) as session:
        assert np.array_equal(session.run({"x0": np.zeros(700_001, np.float32)})["x3"], total)
    size = 3 * 4 * 700_001
    assert seen == sorted(set(seen))
    assert (seen[0], seen[-1], len(seen) > 3) == ((0, size), (size, size), True)

    cancel = threading.Event()
    with pytest.raises(CancelledError):
        Session(model, progress=lambda done, _: done and cancel.set(), cancel=cancel)
    assert not spy.memory


def test_more_steps_than_one_submit_takes(spy):
    count = batches.MAX_LAUNCHES + 20
    model, total = layers(count, 3)
    with Session(model, optimize=False) as session:
        for profile in (False, True):
            spy.calls.clear()
            outputs = session.run({"x0": np.zeros(3, np.float32)}, profile=profile)
            assert np.array_equal(outputs[f"x{count}"], total)
            assert spy.calls["vkQueueSubmit"] > 1


@pytest.fixture
def short_submits(monkeypatch):
    monkeypatch.setattr(recording, "pace_of", lambda _: batches.Pace(work=100_000, min_groups=1))


def test_a_long_dispatch_is_split_over_submits(short_submits, spy):
    with Session(affine()) as session:
        run_affine(session, 50_001)
    assert spy.calls["vkCmdDispatchBase"] > 5


def test_no_shader_depends_on_the_size_of_its_dispatch():
    """In a part of a dispatch, `gl_NumWorkGroups` is that of the part."""
    sources = (Path(arenascope_shaders.__file__).parent / "glsl").rglob("*.*")
    assert [path.name for path in sources if "gl_NumWorkGroups" in path.read_text()] == ["common.glsl"]


def test_a_cancel_stops_between_submits_and_the_next_run_works(short_submits, spy):
    cancel = threading.Event()
    with Session(affine()) as session:
        spy.calls.clear()
        spy.before["vkQueueSubmit"] = lambda: spy.calls["vkQueueSubmit"] == 3 and cancel.set()
        with pytest.raises(CancelledError):
            run_affine(session, 50_001, cancel=cancel)
        assert spy.calls["vkQueueSubmit"] == 3
        assert session.last_plan is None
        run_affine(session, 50_001, seed=1)


def test_a_profile_has_a_time_for_each_step():
    text = """g (float[n] large, float[1] small) => (float[1] a, float[n] b, float[1] c) {
        [quick] a = Neg(small)
        [slow] b = Neg(large)
        [brief] c = Abs(small)
    }"""
    feeds = {"large": noise(1000), "small": noise(1)}
    with Session(parsed(text), optimize=False) as session:
        assert session.info().gpu_ms is None
        session.run(feeds, profile=True)
        timed = {
            step.name for step, ms in zip(session.last_plan.steps, session.last_step_ms, strict=True) if ms
        }
        assert timed == {"quick", "slow", "brief"}
        assert session.info().gpu_ms == pytest.approx(sum(session.last_step_ms))
        session.run(feeds)
        assert session.last_step_ms is None
        assert session.info().gpu_ms > 0


def test_a_value_that_planning_reads_is_part_of_the_key():
    text = """g (float[1] x, int64[1] shape) => (float[?] y, int64[1] echo) {
        y = Expand(x, shape)
        echo = Identity(shape)
    }"""
    shape = np.array([0])
    with Session(parsed(text)) as session:
        for size, cached in ((2, False), (5, False), (2, True), (5, True)):
            shape[0] = size  # the very array that an earlier plan read
            outputs = session.run({"x": np.ones(1, np.float32), "shape": shape})
            assert (outputs["y"].tolist(), outputs["echo"].tolist()) == ([1] * size, [size])
            assert (session.info().plan_ms == 0) == cached


def run_filled(session, count, length=1000, seed=0):
    x = noise(length, seed=seed)
    outputs = session.run({"x": x, "half": np.array([count / 2], np.float32)})
    assert np.array_equal(outputs["kept"], x + x)
    assert np.array_equal(outputs["y"], np.tile(-x, (count, 1)))


def test_growth_in_mid_run_keeps_what_was_computed():
    with Session(filled(), optimize=False) as session:
        run_filled(session, 600)
        info = session.info()
        assert (info.arena_allocations, info.data_dependent) == (2, True)
        assert info.required_bytes == session.last_plan.required_bytes > 600 * 4000
        assert not session.last_plan.partial
        session.trim()
        run_filled(session, 600, seed=1)  # the same, replayed


def test_a_schedule_is_replayed_while_its_read_backs_match(spy):
    with Session(filled()) as session:
        for seed, (count, cached) in enumerate([(2, False), (2, True), (3, False), (2, True), (3, True)]):
            spy.calls.clear()
            run_filled(session, count, seed=seed)
            assert (session.info().plan_ms == 0) == cached
            assert spy.calls["vkQueueSubmit"] == 2  # no segment runs twice


def test_a_bad_index_names_its_node_and_the_next_run_works():
    text = "g (int64[n] ids) => (float[n, 2] y) { [lookup] y = Gather(table, ids) }"
    table = noise(3, 2)
    with Session(parsed(text, table=table)) as session:
        for bad in (101, -4, 2**40):
            with pytest.raises(InputError, match=f"lookup.*{bad}"):
                session.run({"ids": np.array([0, bad])})
            assert np.array_equal(session.run({"ids": np.array([2, -3])})["y"], table[[2, 0]])


def test_a_size_that_a_kernel_cannot_hold_is_a_typed_error(monkeypatch):
    def overflow(*_):
        raise OverflowError("count = 4294967296 does not fit 32 bits")

    with Session(parsed("g (float[n] x) => (float[n] y) { [flip] y = Neg(x) }")) as session:
        monkeypatch.setattr(arenascope_shaders.Shader, "pack", overflow)
        with pytest.raises(InputError, match=r"flip.*does not fit 32 bits"):
            session.run({"x": noise(2)})


def test_values_that_follow_from_shapes_are_copied_in_by_each_run():
    text = """g (float[n] x) => (float[n] y) {
        negated = Neg(x)
        size = Shape(x)
        length = Squeeze(size)
        steps = Range(zero, length, one)
        ramp = Cast<to = 1>(steps)
        y = Mul(negated, ramp)
    }"""
    with Session(parsed(text, zero=np.array(0), one=np.array(1)), optimize=False) as session:
        for length in (7, 30, 7):
            x = noise(length)
            assert np.array_equal(session.run({"x": x})["y"], -x * np.arange(length, dtype=np.float32))
            assert "literal" in [step.primitive for step in session.last_plan.steps]


def test_four_bit_inputs_and_outputs_take_a_byte_each_on_the_host():
    text = "g (int4[n] x) => (int4[n] same, int32[n] wide) { same = Identity(x) wide = Cast<to = 6>(x) }"
    x = np.array([-8, 7, -1, 0, 3], np.int8)
    with Session(parsed(text)) as session:
        assert [array.tolist() for array in session.run({"x": x}).values()] == [x.tolist()] * 2
        with pytest.raises(InputError, match="-8 to 7"):
            session.run({"x": x * 2})


def test_weights_are_streamed_and_never_held_whole(tmp_path):
    path = tmp_path / "large.onnx"
    path.write_bytes(affine_bytes(64 * MIB // 4))
    tracemalloc.start()
    try:
        with Session(path) as session:
            assert session.info().constant_bytes == 64 * MIB
        assert tracemalloc.get_traced_memory()[1] < 24 * MIB
    finally:
        tracemalloc.stop()


def test_an_output_known_from_shapes_survives_beside_a_large_one():
    g, feeds = Sketch(), {"x": np.ones((3, SLOT_BYTES // 8), np.float32)}
    check(g.model(feeds, g.Shape("x"), g.Neg("x")), feeds)
