"""The attention and rotary operators of ONNX and ONNX Runtime, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, load_model_from_string

import arenascope
from support.oracle import assert_same, check, expected, make_model, node, normal, primitives, single_node

MICROSOFT = "com.microsoft"
BATCH, LENGTH, PAST, HEADS, SIZE = 2, 5, 3, 4, 16
HIDDEN = HEADS * SIZE
ANGLES = np.outer(np.arange(12), 0.7 ** np.arange(SIZE // 2)).astype(np.float32)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)


def ints(values):
    return np.array(values, np.int32)


def padding(keys):
    return ints(np.arange(keys) < [[keys], [2]])


def cache(heads=HEADS, length=PAST, batch=BATCH):
    return [normal(batch, heads, length, SIZE, seed=seed) for seed in (3, 4)]


def run(model, feeds):
    with arenascope.Session(arenascope.load(model)) as session:
        return session.run(feeds)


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


def group_query(count, held, lengths, *, packed=False, extra=(), dtype=np.float32, **attributes):
    batch = len(lengths)
    fresh = [normal(batch, count, heads * SIZE, seed=seed) for seed, heads in enumerate((HEADS, 2, 2))]
    if packed:
        fresh = [np.concatenate(fresh, axis=2), None, None]
    pasts = [None, None] if held is None else cache(2, held, batch)
    tables = [COS, SIN] if attributes.get("do_rotary") else [None, None]
    inputs = [*fresh, *pasts, ints(lengths) - 1, ints(max(lengths)), *tables, *extra]
    inputs = [x.astype(dtype) if x is not None and x.dtype.kind == "f" else x for x in inputs]
    attributes |= {"num_heads": HEADS, "kv_num_heads": 2, "domain": MICROSOFT}
    return single_node("GroupQueryAttention", inputs, outputs=3, **attributes)


GROUP_QUERY = {
    "prompt": (5, 0, [5, 5], {}),
    "prompt with no cache": (5, None, [5], {"do_rotary": 1}),
    "prompt into a buffer": (5, 9, [5, 5], {"do_rotary": 1, "packed": True}),
    "one token": (1, 6, [7, 7], {"do_rotary": 1}),
    "ragged batch": (1, 6, [7, 3], {"do_rotary": 1, "rotary_interleaved": 1}),
    "one token into a buffer": (1, 9, [4, 6], {"packed": True, "scale": 0.1}),
    "later prompt": (3, 4, [7], {"do_rotary": 1}),
    "window in a prompt": (5, 0, [5, 5], {"local_window_size": 2}),
    "window after a past": (1, 6, [7, 4], {"local_window_size": 3}),
    "softcap": (3, 4, [7], {"softcap": 0.8}),
    "both ways": (5, 0, [5, 5], {"causal": 0}),
    "positions": (1, 6, [7, 7], {"do_rotary": 1, "extra": [np.array([[9], [2]])]}),
    "positions in a prompt": (3, 0, [3], {"do_rotary": 1, "extra": [np.array([[4, 5, 6]])]}),
    "bias": (3, 4, [7], {"extra": [None, normal(1, HEADS, 3, 7)]}),
    "float16": (1, 6, [7, 7], {"do_rotary": 1, "dtype": np.float16}),
}


@pytest.mark.parametrize("name", GROUP_QUERY)
def test_group_query_attention(name):
    *sizes, options = GROUP_QUERY[name]
    model, feeds = group_query(*sizes, **options)
    actual, wanted = run(model, feeds), expected(model, feeds)
    for outputs in (actual, wanted):  # what a cache holds past a sequence's end is not specified
        for row, length in enumerate(sizes[2]):
            outputs["out1"][row, :, length:] = outputs["out2"][row, :, length:] = 0
    assert_same(actual, wanted)


def test_a_padded_prompt_is_right_where_it_is_specified():
    model, feeds = group_query(5, 0, [5, 3], do_rotary=1)
    tokens = np.arange(5) < [[5], [3]]
    actual, wanted = run(model, feeds)["out0"], expected(model, feeds)["out0"]
    np.testing.assert_allclose(actual[tokens], wanted[tokens], atol=1e-5)


@pytest.mark.parametrize("last_position", [-5, 7, 2**31 - 1])
def test_a_length_beyond_the_cache_is_refused(last_position):
    model, feeds = group_query(1, 6, [7, 7])
    feeds["in5"][1] = last_position
    with pytest.raises(arenascope.InputError, match="make 1 to 7"):
        run(model, feeds)


def generated_decoder():
    """One layer's attention with the lengths derived from the mask, as the GenAI builder writes it."""
    nodes = [
        node("ReduceSum", ["attention_mask", "one"], ["kept"]),
        node("Sub", ["kept", "one"], ["last"]),
        node("Cast", ["last"], ["last32"], to=TensorProto.INT32),
        node("Shape", ["attention_mask"], ["shape"]),
        node("Gather", ["shape", "second"], ["total"]),
        node("Cast", ["total"], ["total32"], to=TensorProto.INT32),
        node(
            "GroupQueryAttention",
            ["qkv", "", "", "past.key", "past.value", "last32", "total32", "cos", "sin"],
            ["y", "present.key", "present.value"],
            domain=MICROSOFT,
            num_heads=HEADS,
            kv_num_heads=2,
            do_rotary=1,
        ),
    ]
    constants = {"one": np.array([1]), "second": np.array(1), "cos": COS, "sin": SIN}
    model = load_model_from_string(make_model(nodes, {}, nodes[-1].output, constants))
    declare, past = helper.make_tensor_value_info, ["batch_size", 2, "past_sequence_length", "kv_cache_dim"]
    model.graph.input.extend(
        [
            declare("qkv", TensorProto.FLOAT, ["batch_size", "sequence_length", 8 * SIZE]),
            declare("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
            *[declare(name, TensorProto.FLOAT, past) for name in ("past.key", "past.value")],
        ]
    )
    return model.SerializeToString()


@pytest.mark.parametrize(("count", "past"), [(4, 0), (1, 6)])
def test_a_generated_decoder_plans_in_full_from_shapes(count, past):
    source = generated_decoder()
    model = arenascope.load(source)
    shapes = {"batch_size": 2, "sequence_length": count, "past_sequence_length": past}
    plan = model.plan(shapes)
    assert plan.partial_from is None
    assert [dimension.name for dimension in model.dimensions] == [*shapes, "kv_cache_dim"]
    assert check(source, model.make_inputs(shapes)).required_bytes == plan.required_bytes


def test_a_decoder_stops_at_its_rotary_table():
    model = arenascope.load(generated_decoder())
    with pytest.raises(arenascope.InputError):
        model.plan({"batch_size": 1, "sequence_length": 1, "past_sequence_length": len(COS)})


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
        (group_query(1, 6, [7], smooth_softmax=1), "smooth_softmax"),
        (group_query(1, 6, [7], sliding_window_cache=1), "sliding_window_cache"),
        (group_query(1, 6, [7], extra=[None, None, normal(HEADS)]), "first 11 inputs"),
        (multi_head([Q, K, V, None, ints([1] * (3 * BATCH + 2))]), "mask of shape"),
        (multi_head([Q, K, V, None, None, None, *cache(), ints(1)]), "first 8 inputs"),
    ],
)
def test_unsupported_options_are_refused(built, message):
    with pytest.raises(arenascope.ModelError, match=message):
        run(*built)
