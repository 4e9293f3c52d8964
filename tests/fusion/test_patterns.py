"""Each spelling of a pattern fuses, and gives what onnxruntime gives for the graph as written."""

import math

import numpy as np
import pytest

import arenascope
from support.oracle import check, normal, primitives
from support.sketch import Sketch


def fused(build, **feeds):
    g = Sketch()
    outputs = build(g)
    return check(g.model(feeds, *([outputs] if isinstance(outputs, str) else outputs)), feeds, atol=2e-5)


def erf_gate(g, x):
    return g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)


def tanh_gate(g, inner):
    return g.Add(1.0, g.Tanh(inner))


ROOT = math.sqrt(2 / math.pi)
ACTIVATIONS = {
    "torchscript gelu": lambda g, x: g.Mul(g.Mul(x, erf_gate(g, x)), 0.5),
    "dynamo gelu": lambda g, x: g.Mul(x, g.Mul(0.5, erf_gate(g, x))),
    "keras gelu": lambda g, x: g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Erf(g.Mul(x, math.sqrt(0.5))))),
    "gpt2 gelu": lambda g, x: g.Mul(
        g.Mul(x, 0.5), tanh_gate(g, g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), ROOT))
    ),
    "factored gelu": lambda g, x: g.Mul(
        g.Mul(x, 0.5), tanh_gate(g, g.Mul(g.Mul(x, ROOT), g.Add(g.Mul(g.Mul(x, 0.044715), x), 1.0)))
    ),
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "quick gelu": lambda g, x: g.Mul(g.Sigmoid(g.Mul(x, 1.702)), x),
    "torch hard swish": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    "paddle hard swish": lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0),
    "relu6": lambda g, x: g.Clip(x, 0.0, 6.0),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_bias_activation_and_residual_go_into_the_matmul(name):
    def build(g):
        return g.Add(ACTIVATIONS[name](g, g.Add(g.MatMul("x", normal(8, 12)), normal(12))), "skip")

    plan = fused(build, x=normal(2, 5, 8), skip=normal(2, 5, 12))
    assert primitives(plan) == ["matmul"]


def test_a_near_miss_keeps_its_own_meaning():
    plan = fused(lambda g: g.Mul(g.Mul("x", g.Add(g.Erf(g.Div("x", 1.5)), 1.0)), 0.5), x=normal(4, 8))
    assert primitives(plan) == ["elementwise"]


def test_a_fused_step_keeps_the_names_of_its_nodes():
    g = Sketch()
    y = ACTIVATIONS["torchscript gelu"](g, g.Add(g.MatMul("x", normal(8, 12)), normal(12)))
    plan = arenascope.load(g.model({"x": normal(5, 8)}, y)).plan()
    assert plan.steps[1].nodes == tuple(node.name for node in g.nodes)


def test_a_constant_of_higher_rank_still_adds_its_axes():
    one = np.ones((1, 1, 1), np.float32)
    plan = fused(lambda g: g.Mul("x", g.Sigmoid(g.Mul("x", one))), x=normal(6))
    assert list(plan.output_shapes.values()) == [(1, 1, 6)]


def mean(g, x, axis=-1):
    return g.ReduceMean(x, axes=[axis])


def torch_norm(g, axis=-1):
    deviation = g.Sub("x", mean(g, "x", axis))
    unit = g.Div(deviation, g.Sqrt(g.Add(mean(g, g.Pow(deviation, 2.0), axis), 1e-5)))
    return g.Add(g.Mul(unit, normal(16)), normal(16, seed=1))


def tensorflow_norm(g):
    centre = mean(g, "x")
    deviation = g.Sub("x", centre)
    gain = g.Mul(g.Reciprocal(g.Sqrt(g.Add(mean(g, g.Mul(deviation, deviation)), 1e-3))), normal(16))
    return g.Add(g.Mul("x", gain), g.Sub(normal(16, seed=1), g.Mul(centre, gain)))


def llama_norm(g):
    inverse = g.Div(1.0, g.Sqrt(g.Add(mean(g, g.Pow("x", 2.0)), 1e-6)))
    return g.Mul(normal(16), g.Cast(g.Mul("x", inverse), to=1))


def power_norm(g):
    return g.Mul("x", g.Pow(g.Add(mean(g, g.Mul("x", "x")), 1e-6), -0.5))


def pooled_norm(g):
    deviation = g.Sub("x", g.GlobalAveragePool("x"))
    return g.Div(deviation, g.Sqrt(g.Add(g.GlobalAveragePool(g.Mul(deviation, deviation)), 1e-3)))


def widened_norm(g):
    return g.Div("x", g.Sqrt(g.Add(mean(g, g.Pow(g.Cast("x", to=1), 2.0)), 1e-6)))


@pytest.mark.parametrize(
    "build", [torch_norm, tensorflow_norm, llama_norm, power_norm, pooled_norm, widened_norm]
)
def test_a_spelled_out_norm_is_one_step_in_place(build):
    x = normal(2, 5, 16) + 3
    plan = fused(build, x=x)
    assert primitives(plan) == ["norm"]
    assert plan.required_bytes == x.nbytes


def narrowed_norm(g, wide):
    return g.Cast(g.Div(wide, g.Sqrt(g.Add(mean(g, g.Pow(wide, 2.0)), 1e-6))), to=10)


def test_a_norm_takes_in_the_casts_around_it_and_still_sums_in_float32():
    g, feeds = Sketch(), {"x": normal(2, 5, 16, dtype=np.float16) * 1000}  # their squares are beyond float16
    y = g.Mul(normal(16, dtype=np.float16), narrowed_norm(g, g.Cast("x", to=1)))
    assert primitives(check(g.model(feeds, y), feeds)) == ["norm"]


@pytest.mark.parametrize(
    "build",
    [
        lambda g, wide: [narrowed_norm(g, wide), wide],
        lambda g, wide: [g.Cast(narrowed_norm(g, wide), to=1)],
    ],
    ids=["the wide input is an output", "the result is widened again"],
)
def test_a_cast_that_is_needed_stays_beside_its_norm(build):
    g, feeds = Sketch(), {"x": normal(2, 5, 16, dtype=np.float16)}
    plan = check(g.model(feeds, *build(g, g.Cast("x", to=1))), feeds, atol=2e-3)
    assert sorted(primitives(plan)) == ["elementwise", "norm"]


def test_a_norm_over_channels_fuses_too():
    assert primitives(fused(lambda g: torch_norm(g, axis=1), x=normal(2, 5, 16))) == ["norm", "elementwise"]


def test_a_spelled_out_softmax_is_one_step():
    def build(g):
        grown = g.Exp(g.Sub("x", g.ReduceMax("x", axes=[-1])))
        return g.Div(grown, g.ReduceSum(grown, [-1]))

    assert primitives(fused(build, x=normal(3, 9))) == ["softmax"]


def test_float64_is_not_given_to_kernels_that_lack_it():
    def build(g):
        unit = g.Div("x", g.Sqrt(g.Add(mean(g, g.Mul("x", "x")), np.float64(1e-6))))
        grown = g.Exp(g.Sub(unit, g.ReduceMax(unit, axes=[-1])))
        return g.LogSoftmax(g.Div(grown, g.ReduceSum(grown, [-1])), axis=0)

    assert "norm" not in primitives(fused(build, x=normal(3, 9, dtype=np.float64)))


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_batch_norm_and_scaling_go_into_the_weights(operator):
    def build(g):
        y = getattr(g, operator)("x", normal(4, 4, 3, 3))
        y = g.BatchNormalization(
            y, normal(4), normal(4, seed=1), normal(4, seed=2), abs(normal(4, seed=3)) + 0.5
        )
        return g.Relu(g.Add(g.Mul(y, normal(4, 1, 1)), normal(1, 4, 1, 1)))

    plan = fused(build, x=normal(2, 4, 6, 6))
    assert len(primitives(plan)) == 1
    assert plan.constant_bytes == (4 * 4 * 9 + 4) * 4


def test_a_kernel_that_two_convolutions_share_is_not_rescaled():
    def build(g):
        kernel = g.constant(normal(4, 4, 3, 3))
        return g.Mul(g.Conv("x", kernel), normal(4, 1, 1)), g.Conv("x", kernel)

    assert fused(build, x=normal(1, 4, 5, 5)).constant_bytes == (4 * 4 * 9 + 4) * 4


def test_zero_padding_goes_into_the_convolution():
    def build(g):
        return g.Conv(g.Pad("x", [0, 0, 1, 0, 0, 0, 2, 1]), normal(4, 4, 3, 3), pads=[0, 1, 0, 0])

    assert primitives(fused(build, x=normal(1, 4, 5, 5))) == ["convolution"]


def test_a_chain_across_views_is_one_step():
    def build(g):
        turned = g.Transpose(g.Tanh(g.Add("x", normal(6))), perm=[1, 0, 2])
        return g.Mul(g.Slice(turned, [1], [3], [0]), "y")

    assert primitives(fused(build, x=normal(2, 4, 6), y=normal(2, 1, 6))) == ["elementwise"]


def test_a_cast_inside_a_chain_keeps_its_rounding():
    def build(g):
        whole = g.Cast(g.Cast(g.Mul("x", 100.0), to=6), to=1)
        half = g.Cast(g.Cast(g.Add("x", 1000.0), to=10), to=1)
        return g.Add(whole, 0.5), g.Sub(half, 1000.0)

    g = Sketch()
    feeds = {"x": normal(32)}
    with arenascope.Session(arenascope.load(g.model(feeds, *build(g)))) as session:
        whole, half = session.run(feeds).values()
    np.testing.assert_array_equal(whole, np.trunc(feeds["x"] * 100) + 0.5)
    np.testing.assert_array_equal(half, (feeds["x"] + 1000).astype(np.float16).astype(np.float32) - 1000)


def test_a_cast_there_and_back_rounds():
    def build(g):
        return [
            g.Sub(name, g.Cast(g.Cast(name, to=1), to=code)) for name, code in (("whole", 7), ("fine", 11))
        ]

    fused(build, whole=np.arange(4) + 2**24, fine=np.arange(4.0) + 2**24)


def test_a_long_chain_is_split_where_the_shader_ends():
    def build(g):
        y = "x"
        for index in range(20):
            y = g.Sin(g.Add(y, float(index)))
        return y

    plan = fused(build, x=normal(64))
    assert len(primitives(plan)) == 3
    assert plan.required_bytes == 256


def test_convolutions_write_straight_into_their_concatenation():
    def build(g):
        branches = [g.Relu(g.Conv("x", normal(8, 2, size, size), pads=[size // 2] * 4)) for size in (1, 3)]
        return g.Concat(*branches, axis=1)

    plan = fused(build, x=normal(2, 2, 6, 6))
    assert primitives(plan) == ["convolution", "convolution"]
    assert [tensor.kind for tensor in plan.tensors] == ["input", "output"]


def test_a_small_part_of_a_split_does_not_keep_the_rest_alive():
    g, feeds = Sketch(), {"x": normal(64, 16)}
    large, small = g.Split(g.MatMul("x", normal(16, 272) / 4), [256, 16], axis=1, outputs=2)
    wide = g.MatMul(g.MatMul(large, normal(256, 16) / 16), normal(16, 512) / 4)
    model = g.model(feeds, g.MatMul(g.MatMul(wide, normal(512, 64) / 16), small))
    as_written = arenascope.load(model).plan(optimize=False)
    assert check(model, feeds, atol=1e-4).required_bytes <= max(as_written.live_bytes) < 4 * 64 * (512 + 272)
