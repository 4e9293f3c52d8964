from threading import Event

import pytest

import arenascope
from arenascope_app.analysis.scaling import axis, curve, grid
from arenascope_app.analysis.space import ShapeSpace
from support import growing_models


@pytest.fixture
def space():
    return ShapeSpace(arenascope.load(growing_models.encoder()), {"batch": 2, "length": 16})


def test_an_axis_stops_at_the_models_limit_and_says_why(space):
    along = axis(space, "length", 10_000)
    assert (along.values[0], along.values[-1]) == (1, 300)
    assert "length" in along.limit
    assert axis(space, "length", 300).limit == ""


def test_an_axis_may_end_below_the_given_shape(space):
    assert axis(space, "length", 4).values == (1, 2, 3, 4)


def test_doubling_values_keep_both_ends(space):
    assert axis(space, "batch", 100, count=8, doubling=True).values == (1, 2, 4, 8, 16, 32, 64, 100)
    assert axis(space, "batch", 100, count=6, doubling=True).values == (1, 4, 16, 32, 64, 100)
    assert axis(space, "batch", 16, doubling=True).values == (1, 2, 3, 4, 6, 8, 12, 16)


def test_only_valid_steps_are_planned():
    space = ShapeSpace(arenascope.load(growing_models.patches()), {"height": 96})
    along = axis(space, "height", 1000, count=10)
    assert (along.values[0], along.values[-1], len(along.values)) == (32, 992, 10)
    assert len(list(curve(space, along))[-1].points) == 10


def test_a_curve_fills_in_from_its_ends_and_agrees_with_plans(space):
    stages = list(curve(space, axis(space, "batch", 4000, count=9)))
    assert [point.dimensions["batch"] for point in stages[1].points] == [1, 4000]
    assert [stage.complete for stage in stages] == [False] * 9 + [True]
    for point in stages[-1].points:
        assert point.total_bytes == space.model.plan(point.dimensions).total_bytes
    assert stages[-1].changes == ()


def test_the_responsible_tensor_changes_where_the_square_overtakes(space):
    (change,) = list(curve(space, axis(space, "length", 300, count=5)))[-1].changes
    assert (change.before.name, change.after.name) == ("wide", "scores")
    for value, name in ((change.value - 1, "wide"), (change.value, "scores")):
        plan = space.plan({"length": value})
        assert plan.alive_at(plan.peak_step)[0].name == name
    assert 88 <= change.value <= 97  # length^2 meets 96 x length, give or take the small tensors beside them


def test_partial_plans_are_marked():
    space = ShapeSpace(arenascope.load(growing_models.needs_data()), {"length": 8})
    points = list(curve(space, axis(space, "length", 64, count=3)))[-1].points
    assert [point.partial for point in points] == [True] * 3


def test_a_grid_holds_every_pair(space):
    stages = list(grid(space, axis(space, "length", 300, count=3), axis(space, "batch", 64, count=2)))
    assert [stage.complete for stage in stages] == [False] * 5 + [True]
    expected = space.model.plan({"batch": 64, "length": 150}).required_bytes
    assert stages[-1].cells[150, 64].required_bytes == expected


def test_cancel_stops_between_plans(space):
    space.cancel = Event()
    stages = curve(space, axis(space, "batch", 100))
    next(stages)
    space.cancel.set()
    with pytest.raises(arenascope.CancelledError):
        next(stages)


def test_bad_requests_name_their_cause(space):
    with pytest.raises(arenascope.InputError, match="batch, length"):
        axis(space, "width", 10)
    along = axis(space, "batch", 4)
    with pytest.raises(arenascope.InputError, match="two different dimensions"):
        next(grid(space, along, along))
