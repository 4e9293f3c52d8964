from random import Random

import pytest

import arenascope
from arenascope_app.analysis.laws import MIN_CHECKS, growth_laws, peak_laws
from arenascope_app.analysis.space import ShapeSpace
from arenascope_app.monitor.target import Target
from support import growing_models
from support.text_models import SAMPLES, build


def laws(model_bytes, shapes):
    space = ShapeSpace(arenascope.load(model_bytes), shapes, Target(optimize=False))
    return {growth.tensor.name: growth for growth in growth_laws(space)}


@pytest.mark.parametrize("shapes", [{"batch": 1, "length": 5}, {"batch": 9, "length": 300}])
def test_products_and_squares(shapes):
    found = laws(growing_models.encoder(), shapes)
    assert found["scores"].text() == "4 x batch x length^2 B"
    assert found["wide"].text() == "384 x batch x length B"
    assert found["scores"].checks >= MIN_CHECKS
    assert found["scores"].condition == ""


@pytest.mark.parametrize("past", [1, 100])
def test_a_sum_of_dimensions(past):
    found = laws(growing_models.cache(), {"batch": 2, "past": past, "length": 3})
    assert found["present"].text() == "32 x batch x (past + length) B"


def test_a_fraction_holds_in_the_dimensions_steps():
    growth = laws(growing_models.patches(), {"height": 64})["y"]
    assert (growth.text(), growth.condition) == ("3/8 x height B", "height in steps of 32")


@pytest.mark.parametrize("step", [2, 3, 32, 500])
def test_a_rounded_size_has_no_law(step):
    found = laws(growing_models.sliced(step=step), {"length": 20})
    assert (found["y"].law, found["y"].text()) == (None, "no law")
    assert found["x"].text() == "16 x length B"


@pytest.mark.parametrize(("length", "end"), [(20, 1024), (5000, 1024), (20, 32768)])
def test_a_capped_size_has_no_law_although_it_has_one_nearby(length, end):
    found = laws(growing_models.sliced(end=end), {"length": length})
    assert found["y"].law is None


def test_a_model_with_no_free_dimension_has_constant_laws():
    assert laws(growing_models.fixed(), {})["y"].text() == "24 B"


def test_peak_laws_are_those_of_the_tensors_alive_at_the_peak():
    space = ShapeSpace(arenascope.load(growing_models.encoder()), {"batch": 2, "length": 200})
    found = peak_laws(space)
    assert found[0].text() == "4 x batch x length^2 B"
    assert "wide" not in {growth.tensor.name for growth in found}


def test_scratch_that_appears_only_at_large_shapes_does_not_hide_a_law():
    text = """g (float[rows, 64] x) => (uint8[rows, 64] y, float scale, uint8 zero) {
        y, scale, zero = DynamicQuantizeLinear(x) }"""
    space = ShapeSpace(arenascope.load(build(text)), {"rows": 8})
    assert [growth.text() for growth in growth_laws(space, count=2)] == ["256 x rows B", "64 x rows B"]


def test_a_decoders_laws_hold_at_random_shapes():
    model = arenascope.load(SAMPLES / "tiny-llama.onnx")
    found = [growth for growth in growth_laws(ShapeSpace(model), count=20) if growth.law]
    assert any("+" in growth.text() for growth in found)
    random = Random(0)
    for _ in range(5):
        shape = {dimension.name: random.randrange(2, 700) for dimension in model.dimensions}
        sizes = {(tensor.name, tensor.nbytes) for tensor in model.plan(shape).tensors}
        assert {(growth.tensor.name, growth.law(shape)) for growth in found} <= sizes
