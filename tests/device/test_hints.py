"""What a refusal says would fit does fit, and a fit holds in a session."""

import numpy as np
import pytest

import arenascope
from arenascope import OutOfMemoryError, Session
from arenascope.units import MIB
from support import growing_models
from support.session_models import affine, fan, filled, noise, run_affine
from support.text_models import build


def refusal(session, shapes):
    with pytest.raises(OutOfMemoryError) as caught:
        session.check(shapes)
    return caught.value


def test_a_session_with_small_blocks_runs_the_fit_and_refuses_the_next(pretend):
    pretend(max_allocation_bytes=2 * MIB)
    with Session(fan(6), memory_limit=7 * MIB) as session:
        fit = session.model.fit(7 * MIB, "rows", {"columns": 256}, adapter=session.adapter)
        session.run({"x": noise(fit.largest, 256)})
        assert session.info().arena_bytes == fit.plan.arena_bytes
        assert refusal(session, fit.next_dimensions).fitting == fit.plan.dimensions


@pytest.mark.parametrize("length", [513, 1025])
def test_the_hint_leads_with_the_size_that_is_safe(length):
    with Session(growing_models.padded(), memory_limit=MIB) as session:
        error = refusal(session, {"batch": 1, "length": length})
        assert str(error).endswith("length=512 fits, as does every smaller size and some up to 1024.")
        assert session.check(error.fitting).total_bytes <= MIB


def test_the_hint_keeps_to_sizes_that_the_model_takes():
    with Session(growing_models.pyramid(), memory_limit=9 * MIB) as session:
        fitting = refusal(session, {"height": 3200, "width": 640}).fitting
        assert fitting["height"] % 32 == 6
        refusal(session, {**fitting, "height": fitting["height"] + 25})


def test_the_hint_lowers_batch_axes_together():
    model = build("g (float[?, 256] a, float[?, 256] b) => (y) { y = Concat <axis = 1> (a, b) }")
    with Session(model, memory_limit=4 * MIB) as session:
        assert refusal(session, {"a_dim0": 9999, "b_dim0": 9999}).fitting == {"a_dim0": 1024, "b_dim0": 1024}


def test_where_the_data_decides_the_hint_is_what_ran_last():
    with Session(filled(), memory_limit=2 * MIB) as session:
        half = np.array([8], np.float32)
        session.run({"x": noise(1000), "half": half})
        ran = session.last_plan.dimensions
        with pytest.raises(OutOfMemoryError, match="=1000 has run within this") as caught:
            session.run({"x": noise(100_000), "half": half})
        assert caught.value.fitting == ran


def test_what_a_session_holds_counts_as_room_when_others_have_taken_the_rest(pretend):
    usage = 0
    pretend(software=False, budget=lambda: (usage, 8 * MIB))
    with arenascope.Session(affine()) as session:
        run_affine(session, 100_000)
        usage = 64 * MIB
        assert refusal(session, {"batch": 10**6}).fitting["batch"] >= 100_000
