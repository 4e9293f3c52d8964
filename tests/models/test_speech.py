"""Piper, whose shapes depend on its data."""

import pytest

import arenascope
from support.agreement import check_model

pytestmark = pytest.mark.slow

WITHOUT_NOISE = {"scales": [0, 1, 0]}


def test_piper(find, optimize):
    runs = [{"batch_size": 1, "phonemes": 5}, {"batch_size": 2, "phonemes": 3}]
    check_model(find("piper"), runs, optimize=optimize, values=WITHOUT_NOISE)


def test_piper_plans_only_in_part_until_it_has_run(find):
    model = arenascope.load(find("piper"))
    shapes = {"batch_size": 1, "phonemes": 3}
    assert model.plan(shapes).partial
    with arenascope.Session(model) as session:
        (audio,) = session.run(model.make_inputs(shapes)).values()
        assert session.last_plan.data_dependent and not session.last_plan.partial
    assert 0 < abs(audio).max() <= 1
