"""What the ONNX node cases leave out: special values, wide ranges, odd strides and the host's evaluation."""

import numpy as np
import pytest

import arenascope
from arenascope.kernels.elementwise import Elementwise
from support.dispatching import dispatching_for
from support.oracle import assert_same, check, expected, normal, run, single_node
from support.sketch import Sketch

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-6, -1e-4, 30.0, -30.0, 200.0, -200.0, np.inf, -np.inf, np.nan]
WIDE = np.concatenate([SPECIAL, np.linspace(-6, 6, 97)]).astype(np.float32)


@pytest.mark.parametrize("constant", [(), (0,)], ids=["device", "host"])
@pytest.mark.parametrize(
    ("operator", "reference"),
    [
        ("Exp", np.exp),
        ("Log", np.log),
        ("Sqrt", np.sqrt),
        ("Tanh", np.tanh),
        ("Atan", np.arctan),
        ("Asin", np.arcsin),
        ("Acos", np.arccos),
        ("Sinh", np.sinh),
        ("Asinh", np.arcsinh),
        ("Atanh", np.arctanh),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Round", np.rint),
        ("Sign", np.sign),
    ],
)
def test_functions_are_accurate_and_keep_special_values(operator, reference, constant):
    with np.errstate(all="ignore"):
        wanted = reference(WIDE.astype(np.float64)).astype(np.float32)
    assert_same(
        run(*single_node(operator, [WIDE], constant=constant)), {"out0": wanted}, rtol=2e-5, atol=1e-6
    )


@pytest.mark.parametrize("operator", ["Sin", "Cos"])
def test_angles_of_any_size_stay_accurate(operator):
    rotary = np.linspace(-200_000, 200_000, 40_001)
    every_exponent = np.random.default_rng(0).integers(0, 0x7F800000, 20_000, np.uint32).view(np.float32)
    quarter_turns = np.arange(1, 5000) * np.pi / 4
    angles = np.concatenate([rotary, every_exponent, quarter_turns, SPECIAL, [3.4e38]]).astype(np.float32)
    with np.errstate(invalid="ignore"):
        wanted = getattr(np, operator.lower())(angles.astype(np.float64)).astype(np.float32)
    assert_same(run(*single_node(operator, [angles])), {"out0": wanted}, rtol=1e-6, atol=1e-11)


def test_powers_of_negative_and_zero_bases():
    base = np.array([-2, -2, -2, 0, 0, -1, 3, -3, 2], np.float32)
    check(*single_node("Pow", [base, np.array([2, 3, 0.5, 0, -1, 41, -2, 35, 0.3], np.float32)]))


def test_whole_quotients_are_exact():
    divisor = np.arange(1, 1025, dtype=np.float32)
    assert (run(*single_node("Div", [divisor * 7, divisor]))["out0"] == 7).all()


def test_a_gpu_divides_as_ieee_does_whether_or_not_its_fma_rounds_once():
    sizes = np.float32([1e-30, 1e-15, 1, 1e15])[:, None]
    a, b = normal(4, 5000) * sizes, normal(4, 5000, seed=1)
    with dispatching_for(Elementwise, software=False, fma_rounds_once=False):
        got = run(*single_node("Div", [a, b]))["out0"]
    np.testing.assert_array_equal(got[1:], (a / b)[1:])
    np.testing.assert_allclose(got[0], (a / b)[0], rtol=4e-7)


@pytest.mark.parametrize("constant", [(), (0, 1)], ids=["device", "host"])
@pytest.mark.parametrize(("operator", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})])
def test_integer_division_of_every_sign(operator, attributes, constant):
    operands = [np.array([7, -7, 7, -7, 2**45 + 1, 0]), np.array([2, 2, -2, -2, 3, 5])]
    check(*single_node(operator, operands, constant=constant, **attributes))


def test_integer_division_by_zero_does_not_stop_the_process():
    lowest = np.iinfo(np.int64).min
    result = run(*single_node("Div", [np.array([5, lowest]), np.array([0, -1])]))["out0"]
    assert result.tolist() == [0, lowest]


def test_float16_is_rounded_to_nearest_even():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    values = np.concatenate([(halves[1:] + halves[:-1]) / 2, -halves * 1.0003, [65519.9, 65520, 1e9]]).astype(
        "f"
    )
    with np.errstate(over="ignore"):
        wanted = values.astype(np.float16)
    np.testing.assert_array_equal(run(*single_node("Cast", [values], to=10))["out0"], wanted)


def test_large_integers_are_not_computed_in_float():
    g = Sketch()
    feeds = {"x": np.array([2**53 + 1, -(2**40) - 1, 3])}
    y = g.Cast(g.Add(g.Cast(g.Mul("x", 3), to=6), np.int32(1)), to=7)
    check(g.model(feeds, y, g.Where(g.Greater("x", 2**53), "x", 0)), feeds)


def test_float64_arithmetic_keeps_its_precision():
    check(*single_node("Sub", [1 + normal(8, dtype=np.float64) * 1e-12, np.ones(8)]), atol=0)


def test_a_function_that_float64_lacks_is_refused():
    with pytest.raises(arenascope.ModelError, match="float64"):
        run(*single_node("Erf", [np.ones(3)]))


def test_mixed_types_are_refused_by_node_name():
    with pytest.raises(arenascope.ModelError, match=r"subject.*float32 and int64"):
        run(*single_node("Add", [normal(3), np.arange(3)]))


def test_more_axes_than_the_shader_walks():
    check(*single_node("Transpose", [normal(*[2] * 10)]))


@pytest.mark.parametrize("shape", [(0, 3), (), (1,), (300, 257)])
def test_empty_scalar_and_large_operands(shape):
    check(*single_node("Mul", [normal(*shape), normal(*shape[-1:], seed=1)]))


@pytest.mark.parametrize("bounds", [(0, 5000, 1), (9000, -3, -2), (0.5, 2000.0, 0.25), (3, 3, 1)])
def test_ranges_too_long_for_the_host(bounds):
    dtype = np.float32 if isinstance(bounds[0], float) else np.int64
    model, feeds = single_node("Range", [np.array(bound, dtype) for bound in bounds])
    assert check(model, feeds).data_dependent


@pytest.mark.parametrize(
    ("start", "end", "step"), [(-100, 100, 2), (5, -100, -1), (100, 0, -3), (3, 2, 1), (-1, -(2**63), -1)]
)
def test_slices_clamp_their_bounds(start, end, step):
    settings = [np.array([value]) for value in (start, end, 1, step)]
    check(*single_node("Slice", [normal(3, 8), *settings], constant=(1, 2, 3, 4)))


@pytest.mark.parametrize(
    ("operator", "mean", "deviation"), [("RandomNormalLike", 0, 1), ("RandomUniformLike", 0.5, 12**-0.5)]
)
def test_random_numbers_have_their_distribution(operator, mean, deviation):
    g = Sketch()
    feeds = {"x": np.zeros(20_000, np.float32)}
    model = g.model(feeds, getattr(g, operator)("x"), getattr(g, operator)("x"))
    first, second = run(model, feeds).values()
    theirs = next(iter(expected(model, feeds).values()))
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.03)
    np.testing.assert_allclose(*[np.quantile(x, [0.05, 0.3, 0.7, 0.95]) for x in (first, theirs)], atol=0.1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03


def test_an_integer_to_a_whole_float_power_is_exact():
    check(*single_node("Pow", [np.arange(11, 15), np.float32(7)], constant=[1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
@pytest.mark.parametrize("shape", [(2, 12, 3, 16), (3, 11, 1, 24), (1, 20, 3, 7), (2, 2, 4, 8)])
def test_transposed_operands_in_the_blocks_that_a_gpu_takes(shape, dtype):
    batch, channels, height, width = shape
    feeds = {"x": normal(*shape) * 20, "skip": normal(batch, height, width, channels) * 20}
    feeds = {name: array.astype(dtype) for name, array in feeds.items()}
    g = Sketch()
    model = g.model(feeds, g.Sub(g.Transpose("x", perm=[0, 2, 3, 1]), "skip"))
    with dispatching_for(Elementwise, software=False):
        (result,) = run(model, feeds).values()
    np.testing.assert_array_equal(result, feeds["x"].transpose(0, 2, 3, 1) - feeds["skip"])
