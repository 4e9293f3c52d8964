"""Attention as exporters spell it: the scores are never stored, and the result is onnxruntime's."""

import numpy as np
import pytest

from support.oracle import check, normal, primitives
from support.sketch import Sketch

BATCH, HEADS, LENGTH, SIZE = 2, 4, 40, 8
LOWEST = float(np.finfo(np.float32).min)
CAUSAL = np.tril(np.ones((LENGTH, LENGTH), bool))


def heads(g, name, perm=(0, 2, 1, 3), count=HEADS):
    return g.Transpose(g.Reshape(name, [0, 0, count, SIZE]), perm=perm)


def scores(g):
    return g.MatMul(heads(g, "q"), heads(g, "k", (0, 2, 3, 1)))


def mix(g, weights, values=None):
    mixed = g.MatMul(weights, values or heads(g, "v"))
    return g.Reshape(g.Transpose(mixed, perm=(0, 2, 1, 3)), [0, 0, -1])


def bert(g):
    return mix(g, g.Softmax(g.Add(g.Div(scores(g), 2.83), "bias"), axis=-1))


def torch_sdpa(g):
    product = g.MatMul(g.Mul(heads(g, "q"), 0.59), g.Mul(heads(g, "k", (0, 2, 3, 1)), 0.59))
    weights = g.Softmax(g.Add(product, "hiding"), axis=-1)
    return mix(g, g.Where(g.IsNaN(weights), 0.0, weights))


def gpt2(g):
    return mix(g, g.Softmax(g.Add(g.Where(CAUSAL, g.Div(scores(g), 2.83), LOWEST), "bias"), axis=-1))


def distilbert(g):
    return mix(g, g.Softmax(g.Where(~CAUSAL, LOWEST, scores(g)), axis=-1))


def gemma(g):
    return mix(g, g.Softmax(g.Add(g.Mul(g.Tanh(g.Div(scores(g), 3.0)), 3.0), "bias"), axis=-1))


def opt(g):
    """Heads are merged into the batch for the products, and apart again for the mask."""
    q, k, v = (g.Reshape(heads(g, name), [-1, LENGTH, SIZE]) for name in "qkv")
    product = g.Reshape(g.MatMul(q, g.Transpose(k, perm=(0, 2, 1))), [BATCH, HEADS, LENGTH, LENGTH])
    masked = g.Reshape(g.Max(g.Add(product, "bias"), LOWEST), [-1, LENGTH, LENGTH])
    return g.MatMul(g.Softmax(masked, axis=-1), v)


def grouped_heads(g):
    def repeated(name):
        shared = g.Unsqueeze(heads(g, name, count=2), [2])
        return g.Reshape(g.Expand(shared, [BATCH, 2, 2, LENGTH, SIZE]), [BATCH, HEADS, LENGTH, SIZE])

    product = g.MatMul(heads(g, "q"), g.Transpose(repeated("few_k"), perm=(0, 1, 3, 2)))
    return mix(g, g.Softmax(g.Add(g.Mul(product, 0.35), "bias"), axis=-1), repeated("few_v"))


def keras(g):
    q, k, v = (g.Reshape(name, [0, 0, HEADS, SIZE]) for name in "qkv")
    product = g.Einsum(k, g.Mul(q, 0.35), equation="aecd,abcd->acbe")
    weights = g.Softmax(g.Add(g.Add(product, "bias"), 1e-9), axis=-1)
    return g.Einsum(weights, v, equation="acbe,aecd->abcd")


def channels_first(g):
    weights = g.Softmax(scores(g), axis=-1)
    return g.MatMul(heads(g, "v", (0, 2, 3, 1)), g.Transpose(weights, perm=(0, 1, 3, 2)))


def keys_first(g):
    product = g.Transpose(g.MatMul(heads(g, "k"), heads(g, "q", (0, 2, 3, 1))), perm=(0, 1, 3, 2))
    return mix(g, g.Softmax(g.Add(product, "bias"), axis=-1))


def maximum_subtracted(g):
    product = scores(g)
    return mix(g, g.Softmax(g.Sub(product, g.ReduceMax(product, axes=[-1])), axis=-1))


def mask_subtracted(g):
    return mix(g, g.Softmax(g.Sub(scores(g), "bias"), axis=-1))


def scaled_after_the_masks(g):
    return mix(g, g.Softmax(g.Mul(g.Add(g.Where(CAUSAL, scores(g), -2.0), "bias"), 0.3), axis=-1))


def temperature_for_each_head(g):
    return mix(g, g.Softmax(g.Mul(scores(g), normal(HEADS, 1, 1)), axis=-1))


def scaled_for_each_key(g):
    return mix(g, g.Softmax(g.Mul(scores(g), "bias"), axis=-1))


def three_biases(g):
    return mix(g, g.Softmax(g.Sum(scores(g), normal(LENGTH), "bias", normal(LENGTH, LENGTH)), axis=-1))


def two_masks(g):
    return mix(g, g.Softmax(g.Where(g.Less("bias", 0.0), -9.0, g.Where(CAUSAL, scores(g), -9.0)), axis=-1))


def filled_after_the_bias(g):
    return mix(g, g.Softmax(g.Where(CAUSAL, g.Add(scores(g), "bias"), -1.0), axis=-1))


def run(build):
    feeds = {name: normal(BATCH, LENGTH, HEADS * SIZE, seed=seed) for seed, name in enumerate("qkv")}
    feeds |= {f"few_{name}": feeds[name][..., : 2 * SIZE].copy() for name in "kv"}
    feeds["bias"] = normal(BATCH, 1, 1, LENGTH)
    feeds["hiding"] = np.where(np.tril(CAUSAL, -1), 0, -np.inf).astype(np.float32)  # its first row hides all
    g = Sketch()
    outputs = build(g)
    return check(g.model(feeds, *([outputs] if isinstance(outputs, str) else outputs)), feeds, atol=2e-5)


@pytest.mark.parametrize(
    "build",
    [
        *(bert, torch_sdpa, gpt2, distilbert, gemma, opt, grouped_heads, keras, channels_first, keys_first),
        *(maximum_subtracted, mask_subtracted, scaled_after_the_masks, temperature_for_each_head),
        *(three_biases, two_masks, filled_after_the_bias, scaled_for_each_key),
    ],
)
def test_scores_are_never_stored(build):
    plan = run(build)
    assert [name for name in primitives(plan) if name != "elementwise"] == ["attention"]
    assert max(tensor.nbytes for tensor in plan.tensors) < BATCH * HEADS * LENGTH * LENGTH * 4


@pytest.mark.parametrize("build", [bert, torch_sdpa, grouped_heads])
def test_heads_are_split_repeated_and_merged_without_copies(build):
    assert primitives(run(build)) == ["attention"]


def weights_are_an_output(g):
    weights = g.Softmax(scores(g), axis=-1)
    return mix(g, weights), weights


def softmax_over_queries(g):
    return mix(g, g.Softmax(scores(g), axis=2))


def scaled_for_each_key_after_a_bias(g):
    return mix(g, g.Softmax(g.Mul(g.Add(scores(g), "bias"), "bias"), axis=-1))


def transposed_weights(g):
    return mix(g, g.Transpose(g.Softmax(scores(g), axis=-1), perm=(0, 1, 3, 2)))


@pytest.mark.parametrize(
    "build",
    [weights_are_an_output, softmax_over_queries, scaled_for_each_key_after_a_bias, transposed_weights],
)
def test_what_only_resembles_attention_is_left_alone(build):
    assert "attention" not in primitives(run(build))
