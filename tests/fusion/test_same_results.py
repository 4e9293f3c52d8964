"""Where a rewrite could change a result: added axes, guards against NaN, and numbers at the end of a type."""

import numpy as np
import pytest

import arenascope
from arenascope.kernels import attention as attention_kernel
from support.kernel_paths import choosing_for
from support.oracle import assert_same, check, normal, primitives
from support.sketch import Sketch

SPECIAL = np.float32([np.inf, -np.inf, np.nan, 0, -0.5, 2, -3, 1e30])


def sketched(build, feeds, opset=17):
    g = Sketch()
    return g.model(feeds, build(g), opset=opset)


def checked(build, *, atol=2e-5, **feeds):
    return check(sketched(build, feeds), feeds, atol=atol)


def as_unoptimized(build, **feeds):
    """For 16-bit floats, which onnxruntime widens between nodes. Gives the result."""
    model, results = arenascope.load(sketched(build, feeds, opset=20)), []
    for optimize in (True, False):
        with arenascope.Session(model, optimize=optimize) as session:
            results.append(session.run(feeds))
    assert_same(*results, atol=0)
    return next(iter(results[0].values()))


def of_rank(rank, value):
    return np.full((1,) * rank, value, np.float32)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize(("exponent_rank", "epsilon_rank"), [(3, 0), (0, 3), (3, 4)])
def test_the_axes_of_a_norm_count_after_each_broadcast(exponent_rank, epsilon_rank, centered, axis):
    def build(g):
        x = g.Sub("x", g.ReduceMean("x", axes=[axis])) if centered else "x"
        variance = g.ReduceMean(g.Pow(x, of_rank(exponent_rank, 2)), axes=[axis])
        return g.Div(x, g.Sqrt(g.Add(variance, of_rank(epsilon_rank, 1e-5))))

    assert "norm" in primitives(checked(build, x=normal(3, 4), atol=1e-4))


def test_a_global_pool_in_a_norm_counts_its_axes_after_the_broadcast():
    def build(g):
        return g.Div("x", g.Sqrt(g.Add(g.GlobalAveragePool(g.Pow("x", of_rank(4, 2))), 1e-5)))

    checked(build, x=normal(2, 3, 4))


ARITHMETIC = {
    "x - x": lambda g: g.Sub("x", "x"),
    "x + -x": lambda g: g.Add("x", g.Neg("x")),
    "x / x": lambda g: g.Div("x", "x"),
    "x == x": lambda g: g.Equal("x", "x"),
    "x * x - x * x": lambda g: g.Sub(g.Mul("x", "x"), g.Mul("x", "x")),
    "(x + y) - x": lambda g: g.Sub(g.Add("x", "y"), "x"),
    "x * sigmoid(x)": lambda g: g.Mul("x", g.Sigmoid("x")),
    "x * x / x * gate": lambda g: g.Mul(g.Div(g.Mul("x", "x"), "x"), g.Sigmoid("x")),
    "sqrt(x) * sqrt(x) * gate": lambda g: g.Mul(g.Mul(g.Sqrt("x"), g.Sqrt("x")), g.Sigmoid("x")),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_algebra_that_fails_for_special_values_is_not_applied(name, dtype):
    checked(ARITHMETIC[name], x=SPECIAL.astype(dtype), y=np.ones(8, dtype))


@pytest.mark.parametrize("factors", [(1e25, 1e25), (1e-25, 1e-25), (1e25, 1e-25)])
def test_extreme_factors_are_not_multiplied_together(factors):
    x = np.float32([[0], [1e-30], [1], [1e30], [np.inf]])

    def scaled(g, value):
        return g.Mul(g.Mul(value, factors[0]), factors[1])

    checked(lambda g: scaled(g, g.MatMul("x", np.float32([[1]]))), x=x, atol=0)
    checked(lambda g: g.Mul("x", g.Sigmoid(scaled(g, "x"))), x=x, atol=0)


def batch_norm(g, dtype, weight, scale=1, mean=0, variance=0):
    parameters = [np.full(1, value, dtype) for value in (scale, 0, mean, variance)]
    return g.BatchNormalization(g.Conv("x", np.full((1, 1, 1, 1), weight, dtype)), *parameters)


@pytest.mark.parametrize(
    ("dtype", "x", "parameters", "wanted"),
    [
        (np.float16, 1e-4, {"weight": 300}, 9.48),
        (np.float16, 1000, {"weight": 1, "mean": 1000}, 0),
        (np.float16, 6e4, {"weight": 1e-4, "scale": 1e-4, "variance": 1}, 6e-4),
        (np.float32, 1e-30, {"weight": 1e30, "scale": 1e10, "variance": 1}, 1e10),
        (np.float32, 1e30, {"weight": 1e-30, "scale": 1e-20, "variance": 1}, 1e-20),
    ],
)
def test_weights_that_would_leave_their_type_are_not_folded(dtype, x, parameters, wanted):
    y = as_unoptimized(lambda g: batch_norm(g, dtype, **parameters), x=np.full((1, 1, 2, 2), x, dtype))
    np.testing.assert_allclose(y, wanted, rtol=2e-3)


def test_an_infinite_factor_is_not_folded():
    kernel = np.float32([1, -2]).reshape(1, 2, 1, 1)
    checked(lambda g: g.Mul(g.Conv("x", kernel), np.inf), x=abs(normal(1, 2, 3, 3)))


def test_a_large_weight_that_overflows_when_folded_is_refused():
    """Planning does not read it."""
    feeds = {"x": normal(1, 80, 1, 1)}
    model = sketched(lambda g: g.Mul(g.Conv("x", np.full((80, 80, 1, 1), 1e37, np.float32)), 100.0), feeds)
    with pytest.raises(arenascope.ModelError, match=r"overflows float32.*without optimizing"):
        check(model, feeds)


@pytest.mark.parametrize("widened", [False, True])
def test_a_guard_sees_a_float16_overflow(widened):
    def build(g):
        y = g.Mul("x", np.float16(1000))
        return g.Where(g.IsInf(g.Cast(y, to=1) if widened else y), np.float16(0), y)

    assert as_unoptimized(build, x=np.float16([1, 100])).tolist() == [1000, 0]


@pytest.fixture(params=[(2, True), (40, True), (40, False)], ids=["few queries", "CPU", "GPU"])
def heads(request):
    """Operands for each of the attention kernels."""
    queries, software = request.param
    with choosing_for(attention_kernel, software=software):
        yield {"q": normal(3, queries, 8), "k": normal(3, 8, 40), "v": normal(3, 40, 8)}


def test_a_nan_guard_zeroes_weights_but_hides_no_bad_value(heads):
    def build(g):
        weights = g.Softmax(g.Add(g.MatMul("q", "k"), "bias"), axis=-1)
        return g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights), "v")

    bias = np.zeros((3, heads["q"].shape[1], 40), np.float32)
    heads["q"][0, 0, 3], bias[0, 1, 37] = np.nan, np.inf
    bias[1, 0], bias[1, 1, 5] = -np.inf, np.finfo(np.float32).max
    heads["q"][2, 0, 0], bias[2, 1], heads["v"][2, 9, 2] = np.nan, -np.inf, np.nan
    assert primitives(checked(build, **heads, bias=bias)) == ["attention"]


@pytest.mark.parametrize("biases", [1, 2])
def test_a_mask_hides_a_bias_that_is_not_finite(heads, biases):
    keep = np.arange(40) < 30

    def build(g):
        scores = g.Sum(g.MatMul("q", "k"), *["bias", normal(40)][:biases])
        return g.MatMul(g.Softmax(g.Where(keep, scores, -np.inf), axis=-1), "v")

    bias = np.where(keep, normal(40), np.resize(SPECIAL, 40))
    assert primitives(checked(build, **heads, bias=bias)) == ["attention"]


@pytest.mark.parametrize("operator", ["Mul", "Div"])
def test_a_temperature_is_not_applied_to_the_queries(heads, operator):
    def build(g):
        temperature = np.float32([1e20, 1, 0.5] if operator == "Mul" else [1e-20, 1, 0]).reshape(3, 1, 1)
        return g.MatMul(g.Softmax(getattr(g, operator)(g.MatMul("q", "k"), temperature), axis=-1), "v")

    heads["q"][0] *= 1e20
    heads["k"][0] *= 1e-20
    assert primitives(checked(build, **heads)) == ["attention"]


def test_extreme_factors_stay_on_queries_and_keys():
    def build(g):
        return g.MatMul(g.Softmax(g.MatMul(g.Mul("q", 1e-25), g.Mul("k", 1e-25)), axis=-1), "v")

    plan = checked(build, q=normal(4, 8) * 1e25, k=normal(8, 6) * 1e25, v=normal(6, 8))
    assert "attention" in primitives(plan)


def test_a_scaled_float16_bias_does_not_overflow_alone():
    def build(g):
        scores = g.Mul(g.Add(g.MatMul("q", "k"), "bias"), np.float16(4))
        return g.MatMul(g.Softmax(scores, axis=-1), "v")

    q, k = np.full((4, 1), 128, np.float16), np.full((1, 2), 256, np.float16)
    y = as_unoptimized(build, q=q, k=k, v=np.float16([[1], [3]]), bias=np.float16([-32768, -32768]))
    assert (y == 2).all()
