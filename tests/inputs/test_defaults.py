"""The default run of a model is a valid one, and a refused size says what the model would take."""

import numpy as np
import pytest

import arenascope
from arenascope import InputError
from arenascope.inputs import resolver
from arenascope.sizing import sizer
from support import oracle
from support.oracle import normal
from support.text_models import SAMPLES, build


def ints(*values):
    return np.int64(values)


def pyramid():
    """Like a detector, it halves its input five times and adds the levels on the way back."""
    down = [f"d{n + 1} = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d{n})" for n in range(5)]
    up = [f"r{n} = Resize(u{n + 1}, , twice) u{n} = Add(r{n}, d{n})" for n in reversed(range(5))]
    text = f"g (float[batch, 3, height, width] d0) => (u0) {{ {' '.join(down)} u5 = Neg(d5) {' '.join(up)} }}"
    return build(text, twice=np.float32([1, 1, 2, 2]))


def encoder(rows):
    text = """g (float[batch, length, 4] x) => (y) {
        n = Shape <start = 1, end = 2> (x)
        positions = Slice(table, zero, n)
        [place] y = Add(x, positions)
    }"""
    return build(text, table=normal(rows, 4), zero=ints(0))


def classifier(side):
    text = """g (float[?, ?, ?, ?] x) => (y) {
        c = Conv(x, filters)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
        f = Flatten(p)
        y = Gemm(f, w)
    }"""
    return build(text, filters=normal(2, 1, 1, 1), w=normal(2 * (side // 2) ** 2, 3))


def lenet():
    """Unpadded convolutions: the flattened size is no multiple of the image's."""
    pool = "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"
    nodes = f"a = Conv(x, k) b = {pool} (a) c = Conv(b, k) d = {pool} (c) f = Flatten(d) y = Gemm(f, w)"
    return build(f"g (float[n, 1, h, v] x) => (y) {{ {nodes} }}", k=normal(1, 1, 5, 5), w=normal(49, 2))


def patches_and_a_class_token():
    text = """g (float[1, channels, height, width] x) => (y) {
        c = Conv <strides = [14, 14]> (x, k)
        r = Reshape(c, flat)
        t = Concat <axis = 0> (token, r)
        y = Add(t, positions)
    }"""
    return build(text, k=normal(1, 3, 14, 14), flat=ints(-1), token=normal(1), positions=normal(37 * 37 + 1))


def spectrogram():
    text = (
        "g (float[n, bins, frames] x) => (y) { c = Conv <strides = [2], pads = [1, 1]> (x, k) y = Add(c, p) }"
    )
    return build(text, k=normal(2, 80, 3), p=normal(1500))


def one_node(inputs, node, **weights):
    return build(f"g ({inputs}) => (y) {{ y = {node} }}", **weights)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (pyramid(), [1, 224, 224]),
        (encoder(512), [1, 32]),
        (encoder(10), [1, 10]),
        (classifier(28), [1, 1, 28, 28]),
        (classifier(70), [1, 1, 70, 70]),
        (lenet(), [1, 40, 40]),
        (patches_and_a_class_token(), [3, 518, 518]),
        (spectrogram(), [1, 80, 3000]),
        (one_node("float[?, ?, ?, ?] x", "Conv(x, w)", w=normal(2, 3, 3, 3)), [1, 3, 224, 224]),
        (one_node("float[n, c, h, v] x", "Conv <group = 5> (x, w)", w=normal(5, 2, 3, 3)), [1, 10, 224, 224]),
        (one_node("float[?, ?, ?, 3] x", "Neg(x)"), [1, 224, 224]),
        (one_node("float[rows, columns] x", "MatMul(x, w)", w=normal(77, 2)), [1, 77]),
        (one_node("float[n, 1, t] x", "Conv(x, w)", w=normal(1, 1, 400)), [1, 400]),
        (one_node("float[n] x", "Reshape(x, s)", s=ints(5, 7)), [35]),
        (one_node("float[] x", "Conv(x, w)", w=normal(2, 3, 3, 3)), [1, 3, 224, 224]),
        (one_node("float[] x", "MatMul(x, w)", w=normal(9, 2)), [1, 9]),
    ],
    ids=lambda value: str(value) if isinstance(value, list) else "",
)
def test_defaults_are_valid_and_modest(model, expected):
    loaded = arenascope.load(model)
    assert [dimension.default for dimension in loaded.dimensions] == expected
    outputs = oracle.expected(model, loaded.make_inputs()).values()
    assert list(loaded.plan().output_shapes.values()) == [output.shape for output in outputs]


def test_an_input_of_unknown_rank_takes_any():
    model = arenascope.load(one_node("float[] x", "Neg(x)"))
    assert model.inputs[0].shape is None
    for shape in ((), (3,), (2, 3, 4)):
        assert model.plan({"x": shape}).output_shapes == {"y": shape}


def test_a_model_that_takes_no_size_still_has_dimensions_and_says_why():
    model = arenascope.load(one_node("float[n, 3] x", "MatMul(x, w)", w=normal(2, 2)))
    assert model.dimensions == (arenascope.Dimension("n", 1),)
    with pytest.raises(InputError, match=r"With n=1, .*MatMul"):
        model.plan()


def test_searches_that_run_out_of_time_fall_back_on_the_guess_and_the_nodes_words(monkeypatch):
    patient = arenascope.load(encoder(10))
    assert patient.resolve()["length"] == 10
    for module in (resolver, sizer):
        monkeypatch.setattr(module, "SEARCH_SECONDS", -1)
    assert arenascope.load(encoder(10)).resolve()["length"] == 32
    with pytest.raises(InputError, match=r"^With batch=1, length=11, .*place"):
        patient.plan({"length": 11})


def decoder(rows):
    text = """g (int64[batch, length] position_ids, float[batch, 1, past, 4] past_key) => (y) {
        [positions] y = Gather(table, position_ids)
    }"""
    return build(text, table=normal(rows, 4))


@pytest.mark.parametrize(
    ("model", "shapes", "start"),
    [
        (encoder(512), {"batch": 4000, "length": 513}, "length can be at most 512: .*place"),
        (encoder(512), {"length": 2**40}, "length can be at most 512: "),
        (pyramid(), {"height": 100}, "height must be a multiple of 32, such as 96 or 128: "),
        (pyramid(), {"height": 100, "width": 40}, "height must be .* and width must be .* 32 or 64: "),
        (classifier(28), {"x_dim1": 3}, "x_dim1 must be 1: "),
        (one_node("float[n, 1, t] x", "Conv(x, w)", w=normal(1, 1, 9)), {"t": 4}, "t must be at least 9: "),
        (one_node("float[a] x, float[b] z", "Add(x, z)"), {"a": 5}, "a must equal b, which is 32: "),
        (decoder(100), {"length": 101}, "length can be at most 100: .*positions"),
        (decoder(100), {"length": 30, "past": 90}, "past can be at most 70 with length=30: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_states_the_rule(model, shapes, start):
    with pytest.raises(InputError, match=f"^{start}") as refusal:
        arenascope.load(model).plan(shapes)
    assert type(refusal.value) is InputError


def test_a_shape_against_its_declared_expression_names_the_input():
    model = arenascope.load(SAMPLES / "tiny-llama.onnx")
    feeds = model.make_inputs({"sequence_length": 4, "past_sequence_length": 3})
    feeds["attention_mask"] = feeds["attention_mask"][:, :4]
    with arenascope.Session(model) as session, pytest.raises(InputError, match="attention_mask must have 7"):
        session.run(feeds)


def test_bad_data_is_not_blamed_on_a_size():
    model = arenascope.load(one_node("int64[n] s", "ConstantOfShape(s)"))
    with pytest.raises(InputError, match=r"^With n=2, ConstantOfShape"):
        model.plan(values={"s": [3, -1]})


def test_a_size_that_is_fixed_only_after_the_sum_of_a_mask_is_read():
    text = """g (int64[batch, length] attention_mask, float[batch, length, width] x) => (y) {
        counts = ReduceSum <keepdims = 0> (attention_mask, one)
        longest = ReduceMax(counts)
        kept = Slice(x, zero, longest, one)
        y = MatMul(kept, w)
    }"""
    model = arenascope.load(build(text, zero=ints(0), one=ints(1), w=normal(11, 2)))
    assert model.resolve({})["width"] == 11
    assert model.plan().partial
