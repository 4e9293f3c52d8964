"""Generated inputs are ones that the model can take: onnxruntime is the judge."""

import numpy as np
import pytest

import arenascope
from arenascope import InputError, OutOfMemoryError
from support import oracle
from support.oracle import normal
from support.text_models import SAMPLES, build


def generated(text, shapes=None, opset=17, **weights):
    """The inputs, after onnxruntime has run them to finite outputs."""
    model = build(text, opset, **weights)
    feeds = arenascope.load(model).make_inputs(shapes)
    assert all(np.isfinite(output).all() for output in oracle.expected(model, feeds).values())
    return feeds


def idle(inputs):
    return arenascope.load(build(f"g ({inputs}) => (y) {{ y = Constant <value_int = 0> () }}"))


@pytest.mark.parametrize(
    ("nodes", "values"),
    [
        ("y = Gather(big, ids)", range(9)),
        ("y = Gather <axis = -1> (big, ids)", range(3)),
        ("a = Gather(big, ids) y = Gather(small, ids)", range(5)),
        ("a = Cast <to = 6> (ids) b = Unsqueeze(a, zero) y = Gather(small, b)", range(5)),
        ("a = Add(ids, two) y = Gather(small, a)", range(3)),
        ("a = Sub(ids, two) y = Gather(small, a)", range(2, 7)),
        ("a = Mul(ids, two) y = Gather(big, a)", range(5)),
        ("t = Transpose(big) y = Gather(t, ids)", range(3)),
        ("n = Less(ids, zero) w = Add(ids, five) a = Where(n, w, ids) y = Gather(small, a)", range(5)),
        ("t = Reshape(big, last) y = Gather(t, ids)", range(27)),
        ("t = Exp(small) y = Gather(t, ids)", range(1)),
        ("y = OneHot(ids, five, pair)", range(5)),
        ("a = Unsqueeze(ids, last) y = GatherND(small, a)", range(3)),
        (
            """y = If (yes) <then_branch = t () => (float[] p) { p = Gather(small, ids) },
                             else_branch = e () => (float[] q) { q = Gather(big, ids) }>""",
            range(5),
        ),
        (
            "y = Scan <num_scan_inputs = 1, body = b (int64 i) => (r) { r = Gather(small, i) }> (ids)",
            range(5),
        ),
    ],
)
def test_ids_cover_the_tables_that_they_index_and_no_more(nodes, values):
    weights = {"big": normal(9, 3), "small": normal(5, 3), "pair": np.float32([0, 1]), "yes": True}
    numbers = {"zero": [0], "two": [2], "five": [5], "last": [-1]}
    feeds = generated(f"g (int64[200] ids) => (y) {{ {nodes} }}", **weights, **numbers)
    assert set(feeds["ids"]) == set(values)


def test_fused_embeddings():
    feeds = generated(
        """g (int32[2, 40] a, int32[2, 40] b, int32[2, 40] c) => (y) {
            y, lengths = com.microsoft.EmbedLayerNormalization(a, b, words, places, types, gain, gain, c)
        }""",
        words=normal(7, 4),
        places=normal(40, 4),
        types=normal(2, 4),
        gain=normal(4),
    )
    assert [set(feeds[name].flat) for name in "abc"] == [set(range(7)), {0, 1}, {1}]


def test_a_decoder_continues_from_its_past():
    model = arenascope.load(SAMPLES / "tiny-llama.onnx")
    feeds = model.make_inputs({"batch_size": 2, "sequence_length": 3, "past_sequence_length": 5})
    assert feeds["position_ids"].tolist() == [[5, 6, 7]] * 2
    assert feeds["attention_mask"].tolist() == [[1] * 8] * 2
    assert 2 < feeds["input_ids"].max() < 512


@pytest.mark.parametrize(
    ("capacity", "table"),
    [("16", "Gather(rows, position_ids)"), ("max_cache_len", "Gather <axis = 2> (cache, position_ids)")],
)
def test_a_cache_of_fixed_capacity_is_no_past(capacity, table):
    text = f"g (int64[3] position_ids, float[1, 2, {capacity}, 4] cache) => (y) {{ y = {table} }}"
    assert generated(text, rows=normal(16, 4))["position_ids"].tolist() == [0, 1, 2]
    assert not arenascope.load(build(text, rows=normal(16, 4))).plan().partial


def test_grouped_query_attention_gets_its_lengths():
    feeds = generated(
        """g (float[1, length, 16] q, float[1, 1, past, 8] past_k, int32[1] last, int32 total) => (y) {
            k = MatMul(q, w)
            y, a, b = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
                (q, k, k, past_k, past_k, last, total)
        }""",
        {"length": 1, "past": 6},
        w=normal(16, 8),
    )
    assert (feeds["last"].tolist(), feeds["total"].tolist()) == ([6], 7)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[time, n, 2] x, int32[n] k) => (y) { y = RNN <hidden_size = 2> (x, w, w, , k) }",
        """g (float[n, time] x, int64[n] k) => (y) {
            s = Shape <start = 1> (x) e = Squeeze(s) r = Range(zero, e, one)
            c = Unsqueeze(k, last) y = Less(r, c)
        }""",
    ],
)
def test_lengths_match_their_sequence(text):
    feeds = generated(text, {"time": 9, "n": 2}, w=normal(1, 2, 2), zero=0, one=1, last=[-1])
    assert feeds["k"].tolist() == [9, 9]


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[40] a", "Log(a)"),
        ("float[40] a", "Acos(a)"),
        ("int32[40] a, int32[40] b", "Div(a, b)"),
        ("float[40] a, float[40] b", "Pow(a, b)"),
        ("float[2, 3, 4] a, int64[2] b", "Reshape(a, b)"),
        ("float[2, 3] a, int64[4] b", "Reshape(a, b)"),
        ("float[3, 1] a, int64[3] b", "Expand(a, b)"),
        ("int64[2] a", "ConstantOfShape(a)"),
        ("float[3, 1, 2] a, int64[1] b", "Squeeze(a, b)"),
        ("float[3, 2] a, int64[2] b", "Unsqueeze(a, b)"),
        ("float[3, 2] a, int64[2] b", "ReduceSum(a, b)"),
        ("float[5, 6] a, int64[2] b, int64[2] c, int64[2] d, int64[2] e", "Slice(a, b, c, d, e)"),
        ("float[1, 1, 2, 2] a, float[4] b", "Resize(a, , b)"),
        ("float[1, 1, 2, 2] a, int64[4] b", "Resize(a, , , b)"),
        ("float a, float b, float c", "Range(a, b, c)"),
        ("float[4] a, float b, uint8 c", "QuantizeLinear(a, b, c)"),
        ("float[7] a, int64[2] b", "Split(a, b)"),
        ("float[2, 3] a, int64[1] b", "TopK(a, b)"),
    ],
)
def test_operands_with_a_meaning_plan_as_they_run(inputs, node):
    outputs = "y, z" if node.startswith(("Split", "TopK")) else "y"
    model = build(f"g ({inputs}) => ({outputs}) {{ {outputs} = {node} }}")
    loaded = arenascope.load(model)
    results = oracle.expected(model, loaded.make_inputs()).values()
    assert all(result.size and np.isfinite(result).all() for result in results)
    assert list(loaded.plan().output_shapes.values()) == [result.shape for result in results]


def test_scattered_indices_are_distinct():
    text = "g (float[5, 5] a, int64[7, 2] at, float[7] b) => (y) { y = ScatterND(a, at, b) }"
    assert len({tuple(index) for index in generated(text)["at"]}) == 7


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("int64[n] input_lengths", [9, 9]),
        ("int32[n] xLens", [9, 9]),
        ("int64 sr", 16_000),
        ("float[3] scales", [1, 1, 1]),
        ("float[n, 2] pixel_mask", [[1, 1], [1, 1]]),
        ("bool[n, 1] src_key_padding_mask", [[False], [False]]),
        ("int64[2] cache_position", [0, 1]),
    ],
)
def test_names_decide_where_the_graph_does_not(declared, expected):
    feeds = idle(f"float[n, time, 80] input, {declared}").make_inputs({"n": 2, "time": 9})
    assert feeds[declared.split()[-1]].tolist() == expected


@pytest.mark.parametrize(("past", "branch"), [(0, False), (3, True)])
def test_a_merged_decoder_uses_its_cache_when_there_is_one(past, branch):
    text = """g (float[1, 2, past, 4] past_key, bool[1] use_cache_branch) => (y) {
        y = If (use_cache_branch) <then_branch = t () => (float[] p) { p = Neg(past_key) },
                                   else_branch = e () => (float[] q) { q = Abs(past_key) }>
    }"""
    assert generated(text, {"past": past})["use_cache_branch"].tolist() == [branch]


def test_the_seed_alone_decides():
    model = idle("float[9] a, float16[9] b, uint8[9] c")
    first, again, other = (model.make_inputs(seed=seed) for seed in (1, 1, 2))
    for name in "abc":
        np.testing.assert_array_equal(first[name], again[name])
        assert (first[name] != other[name]).any()
    np.testing.assert_array_equal(model.make_inputs(seed=1, values={"a": 0})["b"], first["b"])


def test_values_fill_become_or_are_the_input():
    model, array = idle("int32[n] a, float16[n, m] b, bool[m] c"), np.array([True, False, True])
    feeds = model.make_inputs(values={"a": [4, 5], "b": 0.5, "c": array})
    np.testing.assert_array_equal(feeds["a"], np.int32([4, 5]), strict=True)
    np.testing.assert_array_equal(feeds["b"], np.full((2, 3), 0.5, np.float16), strict=True)
    assert feeds["c"] is array


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"a": 1.5}, "uint8, which cannot hold 1.5"),
        ({"a": [1, 256]}, "cannot hold 256"),
        ({"a": -1}, "cannot hold -1"),
        ({"a": float("nan")}, "cannot hold nan"),
        ({"a": 10**30}, "that uint8 can hold"),
        ({"b": 1e6}, "float16, which cannot hold"),
        ({"a": [[1], [1, 2]]}, "equal length"),
        ({"a": np.zeros(2)}, "must be uint8, but is float64"),
        ({"a": [1, 2], "b": [1]}, "n is 1 here and 2 in input a"),
        ({"c": 1}, "no input 'c'"),
    ],
)
def test_values_are_never_changed_to_fit(values, message):
    with pytest.raises(InputError, match=message):
        idle("uint8[n] a, float16[n] b").make_inputs(values=values)


def test_a_plan_follows_given_values_but_never_random_ones():
    model = arenascope.load(build("g (int64[2] s) => (y) { y = ConstantOfShape(s) }"))
    plan = model.plan(values={"s": [300, 7]})
    assert (plan.output_shapes, plan.data_dependent) == ({"y": (300, 7)}, True)
    assert arenascope.load(build("g (float[4] x) => (y) { y = NonZero(x) }")).plan().upper_bound


def test_inputs_beyond_the_hosts_memory_are_refused_unmade():
    with pytest.raises(OutOfMemoryError, match="n=1125899906842624") as refusal:
        idle("float[n] x").make_inputs({"n": 2**50})
    assert (refusal.value.shortage, refusal.value.needed_bytes) == ("host", 2**52)
