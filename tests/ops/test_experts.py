"""Mixtures of experts, against onnxruntime, and against numpy where only its GPU providers have a form."""

import numpy as np
import pytest

import arenascope
from arenascope.kernels.expert_matmul import ExpertMatmul
from support.dispatching import dispatching_for
from support.oracle import check, normal, run, single_node

EXPERTS, HIDDEN, INNER = 5, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}


def model_of(name, inputs, **attributes):
    weights = range(2, min(len(inputs), 14))
    return single_node(name, inputs, constant=weights, domain="com.microsoft", **{"k": 2} | attributes)


def floats(tokens, *, gated=False, hidden=HIDDEN, inner=INNER, dtype=np.float32):
    raised = inner * (1 + gated)
    up, down = normal(EXPERTS, raised, hidden) / 8, normal(EXPERTS, hidden, inner, seed=1) / 8
    inputs = [normal(tokens, hidden), normal(tokens, EXPERTS), up, normal(EXPERTS, raised), down]
    return [array.astype(dtype) for array in (*inputs, normal(EXPERTS, hidden, seed=2))]


def quantized(tokens, bits, block_size, *, zero_points=False):
    x, scores, _, up_bias, _, down_bias = floats(tokens, gated=True)
    random = np.random.default_rng(bits)
    inputs, zeros = [x, scores], []
    for columns, depth, bias in ((2 * INNER, HIDDEN, up_bias), (HIDDEN, INNER, down_bias)):
        blocks = (depth // block_size,) if block_size else ()
        codes = random.integers(0, 256, (EXPERTS, columns, depth * bits // 8), np.uint8)
        inputs += [codes, random.uniform(0.1, 0.3, (EXPERTS, columns, *blocks)).astype("f") / 2**bits, bias]
        if zero_points:
            zeros.append(random.integers(0, 256, (EXPERTS, columns, -(-blocks[0] * bits // 8)), np.uint8))
    return [*inputs, None, None, None, *(zeros or [None, None]), None]


@pytest.mark.parametrize("software", [True, False], ids=["CPU tiles", "GPU tiles"])
@pytest.mark.parametrize("tokens", [1, 7, 150])
def test_few_and_many_tokens(tokens, software):
    with dispatching_for(ExpertMatmul, software=software):
        check(*model_of("MoE", floats(tokens, gated=True, hidden=136), **SWIGLU), atol=1e-4)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity"])
def test_activations_and_shares(activation, normalize):
    attributes = {"activation_type": activation, "normalize_routing_weights": normalize}
    check(*model_of("MoE", floats(3), **attributes), atol=1e-4)


def test_swiglu_is_clamped_and_shifted():
    attributes = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}
    check(*model_of("MoE", floats(3, gated=True), **SWIGLU, **attributes), atol=1e-4)


@pytest.mark.parametrize("k", [1, EXPERTS])
def test_sizes_that_are_no_multiples(k):
    inputs = floats(30, hidden=13, inner=7)
    inputs[0] = inputs[0].reshape(2, 15, 13)
    check(*model_of("MoE", inputs, k=k), atol=1e-4)


def test_experts_that_get_every_token_or_none():
    inputs = floats(100)
    inputs[1] += np.float32([0, 9, -9, 0, -9])
    check(*model_of("MoE", inputs), atol=1e-4)


@pytest.mark.parametrize("tokens", [2, 40])
def test_float16(tokens):
    check(*model_of("MoE", floats(tokens, gated=True, dtype=np.float16), **SWIGLU), atol=8e-3)


@pytest.mark.parametrize("tokens", [2, 40])
@pytest.mark.parametrize(
    ("bits", "block_size", "zero_points"),
    [(4, 16, False), (4, 16, True), (4, 0, False), (8, 0, False), (2, 16, False)],
)
def test_quantized_experts(tokens, bits, block_size, zero_points):
    blocks = {"block_size": block_size} if block_size else {}
    inputs = quantized(tokens, bits, block_size, zero_points=zero_points)
    plan = check(*model_of("QMoE", inputs, expert_weight_bits=bits, **SWIGLU, **blocks), atol=1e-4)
    assert plan.constant_bytes == sum(array.nbytes for array in inputs[2:] if array is not None)


@pytest.mark.parametrize("normalize", [0, 1])
@pytest.mark.parametrize("own_weights", [False, True])
def test_quantized_shares(own_weights, normalize):
    inputs = [*quantized(3, 4, 16), abs(normal(3, EXPERTS, seed=5)) if own_weights else None]
    check(
        *model_of("QMoE", inputs, block_size=16, **SWIGLU | {"normalize_routing_weights": normalize}),
        atol=1e-4,
    )


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("activation", "fusion", "opened"),
    [
        ("silu", 0, lambda x: x / (1 + np.exp(-x))),
        ("swiglu", 0, lambda x: x / (1 + np.exp(-x))),
        ("swiglu", 2, lambda x: x / (1 + np.exp(-x))),
        ("geglu", 2, gelu),
        ("relu2", 0, lambda x: np.maximum(x, 0) ** 2),
    ],
)
def test_gates_that_are_apart_or_side_by_side(activation, fusion, opened):
    x, scores, up, up_bias, down, down_bias = inputs = floats(4, gated=True)
    gate, linear = np.split(np.einsum("th,eih->tei", x, up) + up_bias, 2, axis=2)
    answers = np.einsum("tei,ehi->teh", opened(gate) * linear, down) + down_bias
    shares = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    shares[shares < np.sort(shares)[:, -2:-1]] = 0
    if not fusion:
        inputs = [
            x,
            scores,
            up[:, :INNER],
            up_bias[:, :INNER],
            down,
            down_bias,
            up[:, INNER:],
            up_bias[:, INNER:],
        ]
    got = run(*model_of("MoE", inputs, activation_type=activation, swiglu_fusion=fusion))["out0"]
    np.testing.assert_allclose(got, np.einsum("te,teh->th", shares, answers), atol=1e-4)


def test_the_plan_is_whole_and_holds_no_copy_of_an_expert():
    inputs = floats(1, hidden=512, inner=512)
    plan = arenascope.load(model_of("MoE", inputs)[0]).plan()
    assert not plan.data_dependent
    assert plan.required_bytes < inputs[2][0].nbytes / 10


def test_scores_that_are_not_numbers_stay_among_the_experts():
    inputs = floats(40)
    inputs[1][::2] = np.nan
    got = run(*model_of("MoE", inputs))["out0"]
    assert np.isnan(got[::2]).all()
    np.testing.assert_allclose(got[1::2], run(*model_of("MoE", floats(40)))["out0"][1::2], atol=1e-5)


def test_weights_that_are_prepacked_for_cuda_are_refused_at_load():
    inputs = quantized(1, 4, 16)
    inputs[5] = inputs[5].reshape(EXPERTS, INNER, HIDDEN // 2)
    with pytest.raises(arenascope.ModelError, match="qmoe_weights_prepacked=0"):
        arenascope.load(model_of("QMoE", inputs, block_size=16, **SWIGLU)[0])
