"""The attention and rotary operators of ONNX and ONNX Runtime, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, load_model_from_string

import arenascope
from support.heads import (
    BATCH,
    COS,
    HEADS,
    HIDDEN,
    LENGTH,
    MICROSOFT,
    PAST,
    SIN,
    SIZE,
    cache,
    group_query,
    ints,
    padding,
)
from support.oracle import assert_same, check, expected, normal, primitives, run, single_node


@pytest.mark.parametrize("outputs", [1, 3])
def test_scores_are_not_stored_unless_asked_for(outputs):
    length = 4096
    inputs = [np.zeros((1, heads, length, SIZE), np.float32) for heads in (4, 2, 2)]
    model, _ = single_node("Attention", inputs, opset=23, is_causal=1, outputs=outputs)
    plan = arenascope.load(model).plan(optimize=False)
    assert primitives(plan) == ["attention"]
    assert plan.required_bytes < length * length


BIAS = normal(BATCH, HEADS, LENGTH, LENGTH)

PACKED = {
    "plain": ([], {}),
    "lengths": ([ints([5, 2])], {}),
    "ends and starts": ([ints([5, 4, 1, 2])], {}),
    "key mask": ([padding(LENGTH)], {"scale": 0.1}),
    "mild filter": ([padding(LENGTH)], {"mask_filter_value": -2.0}),
    "query mask": ([ints(normal(BATCH, LENGTH, LENGTH) > -0.7)], {}),
    "bias": ([padding(LENGTH), None, BIAS[:1]], {}),
    "causal": ([], {"unidirectional": 1}),
    "narrow values": ([], {"qkv_hidden_sizes": [80, 80, 32]}),
    "past": ([padding(PAST + LENGTH), np.stack(cache())], {"unidirectional": 1, "outputs": 2}),
    "empty past": ([None, np.stack(cache(length=0))], {"unidirectional": 1, "outputs": 2}),
}


@pytest.mark.parametrize("name", PACKED)
def test_attention_with_its_projection(name):
    rest, attributes = PACKED[name]
    inputs = [normal(BATCH, LENGTH, 12), normal(12, 3 * HIDDEN) / 3, normal(3 * HIDDEN), *rest]
    check(*single_node("Attention", inputs, constant=(1, 2), domain=MICROSOFT, num_heads=HEADS, **attributes))


@pytest.mark.parametrize("past", [False, True])
def test_quantized_attention(past):
    x = (normal(BATCH, LENGTH, 12) * 30 + 128).clip(0, 255).astype(np.uint8)
    weights = (normal(12, 3 * HIDDEN) * 15).astype(np.int8)
    inputs = [x, weights, normal(3 * HIDDEN), np.float32(0.03), abs(normal(3 * HIDDEN)) / 50]
    inputs += [None if past else ints([5, 3]), np.uint8(128), None, np.stack(cache()) if past else None]
    attributes = {"num_heads": HEADS, "unidirectional": int(past), "outputs": 1 + past}
    check(*single_node("QAttention", inputs, constant=range(1, 5), domain=MICROSOFT, **attributes))


Q, K, V = (normal(BATCH, LENGTH, HIDDEN, seed=seed) for seed in range(3))

MULTI_HEAD = {
    "bias": ([Q, K, V, normal(3 * HIDDEN)], {"outputs": 3}),
    "cross": ([Q, normal(BATCH, 7, HIDDEN), normal(BATCH, 7, 32), None, ints([7, 3])], {}),
    "cached cross": ([Q, *cache(), normal(3 * HIDDEN)], {}),
    "masks": ([Q, K, V, None, padding(LENGTH), BIAS[:, :1]], {"scale": 0.3}),
    "past": ([Q, K, V, None, padding(PAST + LENGTH), None, *cache()], {"unidirectional": 1, "outputs": 3}),
}


def multi_head(inputs, **attributes):
    return single_node("MultiHeadAttention", inputs, domain=MICROSOFT, num_heads=HEADS, **attributes)


@pytest.mark.parametrize("name", MULTI_HEAD)
def test_multi_head_attention(name):
    inputs, attributes = MULTI_HEAD[name]
    check(*multi_head(inputs, **attributes))


def test_multi_head_attention_gives_its_scores():
    source, feeds = multi_head([Q, K, V, None, padding(PAST + LENGTH), None, *cache()], outputs=4)
    model = load_model_from_string(source)
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # onnxruntime cannot infer it
    check(model.SerializeToString(), feeds)


@pytest.mark.parametrize("separate", [0, 1])
def test_multi_head_attention_with_packed_inputs(separate):
    """onnxruntime takes these only on a GPU, so it is given them apart."""
    packed = np.stack([x.reshape(BATCH, LENGTH, HEADS, SIZE) for x in (Q, K, V)[separate:]], axis=3)
    assert_same(run(*multi_head([Q, packed] if separate else [packed])), expected(*multi_head([Q, K, V])))


POSITIONS = np.array([[3, 1, 4, 1, 5], [9, 2, 6, 5, 11]])


@pytest.mark.parametrize(
    ("x", "positions", "pairs", "attributes"),
    [
        (Q, POSITIONS, 8, {}),
        (Q, np.array([4]), 8, {"interleaved": 1}),
        (Q, POSITIONS, 3, {"rotary_embedding_dim": 6, "num_heads": HEADS}),
        (normal(BATCH, 3, LENGTH, SIZE), POSITIONS, 8, {"interleaved": 1}),
        (normal(BATCH, 3, LENGTH, SIZE), np.array([0]), 8, {}),
    ],
)
def test_rotary_embedding(x, positions, pairs, attributes):
    inputs = [x, positions, COS[:, :pairs].copy(), SIN[:, :pairs].copy()]
    check(*single_node("RotaryEmbedding", inputs, constant=(2, 3), domain=MICROSOFT, **attributes))


@pytest.mark.parametrize(
    ("built", "message"),
    [
        (group_query(1, 6, [7], k_quant_type="PER_TENSOR"), "k_quant_type"),
        (group_query(1, 6, [7], sliding_window_cache=1), "sliding_window_cache"),
        (group_query(1, 6, [7], extra=[None] * 7 + [ints([1])]), "query_seqlens"),
        (multi_head([Q, K, V, None, ints([1] * (3 * BATCH + 2))]), "mask of shape"),
        (multi_head([Q, K, V, None, None, None, *cache(), ints(1)]), "first 8 inputs"),
    ],
)
def test_unsupported_options_are_refused(built, message):
    with pytest.raises(arenascope.ModelError, match=message):
        run(*built)


@pytest.mark.parametrize("shape", [(BATCH, LENGTH, HIDDEN), (BATCH, HEADS, LENGTH, SIZE)])
@pytest.mark.parametrize(
    "attributes",
    [
        {"mrope_section": [4, 3, 1]},
        {"mrope_section": [5, 1, 2], "mrope_layout": 1},
        {"mrope_section": [1, 0, 3], "rotary_embedding_dim": 8, "interleaved": 1},
    ],
)
def test_rotary_embedding_by_time_height_and_width(shape, attributes):
    positions = np.random.default_rng(0).integers(0, len(COS), (3, BATCH, LENGTH))
    tables = [table[:, : sum(attributes["mrope_section"])] for table in (COS, SIN)]
    inputs = [normal(*shape), positions, *tables]
    check(*single_node("MRotaryEmbedding", inputs, domain=MICROSOFT, num_heads=HEADS, **attributes))
