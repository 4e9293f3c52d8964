"""Sizes: their names, what follows from what, and what a wrong one is told."""

import numpy as np
import pytest

import arenascope
from arenascope import InputError
from arenascope.inputs import expression
from support.text_models import SAMPLES, parse


def taking(**shapes):
    """A model that returns its inputs. The sizes are labels as a file would have them."""
    names = ", ".join(f"float[{', '.join('1' * len(shape))}] {name}" for name, shape in shapes.items())
    model = parse(f"g ({names}) => ({', '.join(shapes)}) {{}}")
    for value, shape in zip(model.graph.input, shapes.values(), strict=True):
        for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=True):
            dim.Clear()
            if size is not None:
                setattr(dim, "dim_value" if isinstance(size, int) else "dim_param", size)
    return arenascope.load(model.SerializeToString())


def names(model):
    return [dimension.name for dimension in model.dimensions]


@pytest.fixture(scope="module")
def llama():
    return arenascope.load(SAMPLES / "tiny-llama.onnx")


@pytest.mark.parametrize("placeholder", [-1, "-1", "?", "", "None", None])
def test_placeholders_are_free_and_link_nothing(placeholder):
    model = taking(a=[1, placeholder], b=[1, placeholder])
    assert names(model) == ["a_dim1", "b_dim1"]
    assert model.plan({"a_dim1": 2, "b": (1, 3)}).input_shapes == {"a": (1, 2), "b": (1, 3)}


def test_made_up_names_are_plain_and_distinct():
    proto = parse("g (float[?] a, float[?] b, float[?, c_dim0] c) => (c) {}")
    proto.graph.input[0].name, proto.graph.input[1].name = "in:0", "in/0"
    found = names(arenascope.load(proto.SerializeToString()))
    assert len(set(found)) == 4
    assert not set("".join(found)) & set(":/,= ")


@pytest.mark.parametrize(
    ("label", "size"),
    [
        ("h + w", 17),
        ("h+1", 12),
        ("floor(h/2)", 5),
        ("ceiling(h/2)", 6),
        ("floor(h/2 - 1/2) + 1", 6),
        ("((h - 1)//4) + 1", 3),
        ("2*h*w", 132),
        ("Max(h, w**2)", 36),
        ("h-w", 5),
    ],
)
def test_expressions_are_derived(label, size):
    model = taking(x=["h", "w"], y=[label])
    assert names(model) == ["h", "w"]
    assert model.plan({"h": 11, "w": 6}).input_shapes["y"] == (size,)


@pytest.mark.parametrize(
    "label", ["batch-size", "Dynamic.0", "number of rows", "f(x)", "a.b + 1", "2 + 2", "1if"]
)
def test_other_labels_are_names(label):
    assert taking(x=[label], y=[label]).resolve({"x": (3,)}) == {label: 3}


@pytest.mark.parametrize("text", ["n**99999999", "((n**8)**8)**8", "1/(n - 1000)", "floor()  + n"])
def test_expressions_without_a_value(text):
    assert expression.parse(text).evaluate({"n": 1000}) is None


def test_a_negative_derived_size_is_refused():
    with pytest.raises(InputError, match="With n=1, the dimension n - 2 has no valid size"):
        taking(x=["n"], y=["n - 2"]).resolve({"n": 1})


def test_a_name_that_occurs_only_in_an_expression():
    model = taking(x=["32*blocks"])
    assert model.resolve({"x": (96,)}) == {"blocks": 3}
    assert model.plan({"blocks": 2}).input_shapes == {"x": (64,)}


def test_a_decoder_is_three_fields(llama):
    assert [(each.name, each.default) for each in llama.dimensions] == [
        ("batch_size", 1),
        ("sequence_length", 32),
        ("past_sequence_length", 0),
    ]
    given = {"input_ids": (2, 3), "attention_mask": (2, 10)}
    assert llama.resolve(given) == {"batch_size": 2, "sequence_length": 3, "past_sequence_length": 7}


@pytest.mark.parametrize("total", ["total_sequence_length", "past_sequence_length + 1"])
def test_labels_that_mean_past_plus_new(total):
    model = taking(
        input_ids=["batch", "sequence_length"],
        mask=["batch", total],
        key=["batch", 2, "past_sequence_length", 8],
    )
    assert names(model) == ["batch", "sequence_length", "past_sequence_length"]
    assert model.plan({"sequence_length": 3, "past_sequence_length": 4}).input_shapes["mask"] == (1, 7)

    # With a cache of fixed capacity, callers pass a mask that is shorter than the label says.
    shapes = {"input_ids": (1, 3), "mask": (1, 3), "key": (1, 2, 64, 8)}
    assert model.plan(model.resolve(shapes)).input_shapes == shapes


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"bach": 1}, "no dimension 'bach'. Did you mean batch"),
        ({"z": (1, 2)}, "no input 'z'.*x, y"),
        ({"x": 3}, r"x is an input, float32 \[batch, 2\]"),
        ({"batch": (1, 2)}, "takes one size"),
        ({"batch": -1}, "batch must be a whole number, 0 or more, not -1"),
        ({"batch": 1.5}, "whole number"),
        ({"batch": "4"}, "whole number"),
        ({"batch": True}, "whole number"),
        ({"batch": 10**5000}, "too large"),
        ({"x": (4,)}, r"x must have the shape \[batch, 2\], but has \[4\]: its rank is 1 instead of 2"),
        ({"x": (4, 3)}, "axis 1 is fixed at 2"),
        ({"x": (4, 2), "y": (5,)}, "Input y.*batch is 5 here and 4 in input x"),
        ({"batch": 3, "x": (4, 2)}, "batch is 4 here and 3 as asked"),
        ([4, 2], "mapping"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_shapes(shapes, message):
    with pytest.raises(InputError, match=message):
        taking(x=["batch", 2], y=["batch"]).plan(shapes)


def test_numpy_sizes_are_plain_integers_afterwards():
    sizes = taking(x=["a", "b"], y=["c"]).resolve({"x": np.array([2, 3]), "c": np.int32(0)})
    assert sizes == {"a": 2, "b": 3, "c": 0}
    assert {type(size) for size in sizes.values()} == {int}


class CudaTensor:
    device = "cuda:0"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((1, 2))}, "x must be float32, but is float64"),
        ({"x": np.zeros((1, 2), np.dtype("f4").newbyteorder())}, "x must be float32"),
        ({"x": [[1.0, 2.0]]}, "x must be a numpy array.*but is a list"),
        ({"x": CudaTensor()}, "not a host array"),
        ({"y": np.zeros(3, np.float32)}, "batch is 3 here and 1 in input x"),
        ({"y": None}, r"Missing input: y \(float32 \[batch\]\)"),
        ({"z": np.zeros(1)}, "no input 'z'"),
    ],
)
def test_wrong_feeds(change, message):
    model = taking(x=["batch", 2], y=["batch"])
    feeds = {name: value for name, value in (model.make_inputs() | change).items() if value is not None}
    with arenascope.Session(model) as session, pytest.raises(InputError, match=message):
        session.run(feeds)
