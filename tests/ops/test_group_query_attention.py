"""ONNX Runtime's GroupQueryAttention, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, load_model_from_string

import arenascope
from support.heads import COS, HEADS, MICROSOFT, SIN, SIZE, group_query
from support.oracle import assert_same, check, expected, make_model, node, normal, run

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
    "sinks in a prompt": (5, 0, [5, 5], {"extra": [None, None, np.float32([-1, 0, 3, 200])]}),
    "sinks after a past": (1, 6, [7, 3], {"extra": [None, None, normal(HEADS)], "local_window_size": 4}),
    "smooth softmax": (3, 4, [7], {"smooth_softmax": 1}),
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


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(
    ("count", "lengths"),
    [(2, [2, 2]), (9, [9, 9]), (1, [2, 5, 6, 7, 8, 9, 12]), (4, [7]), (7, [12])],
)
def test_a_cache_that_slides(count, lengths, capacity):
    window = 3
    options = {"sliding_window_cache": 1, "local_window_size": window, "do_rotary": 1}
    model, feeds = group_query(count, capacity, lengths, **options)
    actual, wanted = run(model, feeds), expected(model, feeds)
    for outputs in (actual, wanted):  # unused rows are not specified
        for row, length in enumerate(lengths):
            while length > capacity:
                length -= capacity - window + 1
            outputs["out1"][row, :, length:] = outputs["out2"][row, :, length:] = 0
    assert_same(actual, wanted)


def test_queries_and_keys_are_normalized_before_they_turn():
    """onnxruntime does this only on a GPU, so it is given them normalized."""
    weights = [normal(SIZE, seed=seed) for seed in (7, 8)]
    extra = [None] * 5 + weights
    fused = group_query(3, 4, [7], extra=extra, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.1)
    model, feeds = group_query(3, 4, [7], do_rotary=1)
    for name, weight, epsilon in zip(("in0", "in1"), weights, (0.5, 0.1), strict=True):
        heads = feeds[name].reshape(1, 3, -1, SIZE)
        feeds[name] = (heads / np.sqrt((heads**2).mean(3, keepdims=True) + epsilon) * weight).reshape(
            1, 3, -1
        )
    assert_same(run(*fused), expected(model, feeds))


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


def decoder_with_a_sliding_layer(window):
    model = load_model_from_string(generated_decoder())
    full = model.graph.node[-1]
    sliding = model.graph.node.add()
    sliding.CopyFrom(full)
    sliding.input[3:5] = ["past.1.key", "past.1.value"]
    sliding.output[:] = ["y.1", "present.1.key", "present.1.value"]
    settings = {"sliding_window_cache": 1, "local_window_size": window}
    sliding.attribute.extend(helper.make_attribute(*setting) for setting in settings.items())
    shape = ["batch_size", 2, "past_sliding_length", "kv_cache_dim"]
    model.graph.input.extend(helper.make_tensor_value_info(name, 1, shape) for name in sliding.input[3:5])
    model.graph.output.add(name="y.1")
    return model.SerializeToString()


def test_a_sliding_cache_defaults_to_its_window_and_is_no_past():
    source = decoder_with_a_sliding_layer(5)
    model = arenascope.load(source)
    feeds = model.make_inputs({"sequence_length": 1, "past_sequence_length": 9})
    assert feeds["attention_mask"].shape == (1, 10)
    assert feeds["past.1.key"].shape == (1, 2, 5, SIZE)
    check(source, feeds)
    with pytest.raises(arenascope.InputError, match="past_sliding_length must be at least 5"):
        model.plan({"sequence_length": 1, "past_sliding_length": 4})
