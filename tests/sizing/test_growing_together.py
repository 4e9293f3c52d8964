"""Several dimensions that grow at once: because the caller says so, or because the model needs it."""

import numpy as np
import pytest

import arenascope
from arenascope import InputError
from arenascope.units import MIB
from support.text_models import build

IMAGE = build("g (float[1, 4, height, width] x) => (y) { y = Neg(x) }")  # 16 bytes a pixel, in place


@pytest.mark.parametrize(
    ("shapes", "size", "following"),
    [
        (None, (1024, 1024), (1025, 1025)),
        ({"width": 100}, (1024, 1024), (1025, 1025)),
        ({"width": 1920, "height": 1080}, (1360, 765), (1376, 774)),
        ({"x": (1, 4, 9, 16)}, (1360, 765), (1376, 774)),
        ({"width": 1000, "height": 563}, (1365, 768), (1366, 769)),
    ],
)
def test_the_largest_image_of_a_ratio(shapes, size, following):
    fit = arenascope.load(IMAGE).fit(16 * MIB, ["width", "height"], shapes)
    assert (fit.largest, fit.plan.dimensions["height"]) == size
    assert (fit.next_value, fit.next_dimensions["height"]) == following
    assert fit.varied == ("width", "height")


@pytest.mark.parametrize(
    ("vary", "shapes", "message"),
    [
        ([], None, "Name the dimension"),
        (["width", "width"], None, "different ones"),
        (["width", "depth"], None, "no dimension 'depth'"),
        (["width", "height"], {"width": 0, "height": 4}, "width=0 gives no ratio"),
    ],
)
def test_ratios_that_make_no_sense(vary, shapes, message):
    with pytest.raises(InputError, match=message):
        arenascope.load(IMAGE).fit(MIB, vary, shapes)


@pytest.mark.parametrize("shapes", [None, {"unk__1": 8}, {"unk__1": 3, "unk__2": 3}])
def test_batch_axes_that_must_agree(shapes):
    text = """g (float[unk__1, 32] a, float[unk__2, 32] b) => (y) {
        both = Concat <axis = 1> (a, b)  y = MatMul(both, w) }"""
    fit = arenascope.load(build(text, w=np.ones((64, 256), np.float32))).fit(64 * MIB, "unk__1", shapes)
    assert (fit.largest, fit.varied) == (51_609, ("unk__1", "unk__2"))
    assert fit.plan.dimensions == {"unk__1": 51_609, "unk__2": 51_609}
    assert "unk__2 grows with unk__1" in fit.notes[0]


@pytest.mark.parametrize(
    ("inputs", "body", "vary", "varied"),
    [
        ("float[?, 8] a, float[?, 8] b", "y = Add(a, b)", "a_dim0", ("a_dim0", "b_dim0")),
        (
            "float[?, 8] a, float[?, 8] b, float[?, 8] c",
            "y = Sum(a, b, c)",
            "b_dim0",
            ("b_dim0", "a_dim0", "c_dim0"),
        ),
        ("float[?, 8] a, float[?, 8] b", "y = Concat <axis = 0> (a, b)", "a_dim0", ("a_dim0",)),
        ("float[?, 3, ?, ?] a, float[?, 1, ?, ?] b", "y = Mul(a, b)", "a_dim2", ("a_dim2", "b_dim2")),
        ("float[?, 3, ?, ?] a, float[?, 1, ?, ?] b", "y = Mul(a, b)", "a_dim0", ("a_dim0", "b_dim0")),
        ("float[batch, 8] a, float[rows, 8] b", "y = Concat <axis = 1> (a, b)", "batch", ("batch", "rows")),
        ("float[batch, 8] a, float[batch_of_b, 8] b", "y = Add(a, b)", "batch", ("batch", "batch_of_b")),
        ("float[batch, 8] a, float[styles, 8] b", "y = Add(a, b)", "batch", ("batch",)),
    ],
)
def test_which_axes_are_taken_for_one(inputs, body, vary, varied):
    fit = arenascope.load(build(f"g ({inputs}) => (y) {{ {body} }}")).fit(8 * MIB, vary)
    assert (fit.varied, fit.limited_by) == (varied, "budget")
    assert {fit.plan.dimensions[name] for name in varied} == {fit.largest}
