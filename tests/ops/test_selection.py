"""Sorting, and operators whose result has a size that depends on the data."""

import numpy as np
import pytest

import arenascope
from support.oracle import check, make_model, node, normal, single_node
from support.tensors import integers, on_host_and_device, run, transposed


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("shape", "axis", "k"),
    [((3, 1), 1, 1), ((2, 5, 3), 1, 5), ((3, 1025), -1, 40), ((9001,), 0, 1), ((4, 6), 1, 0)],
)
def test_top_k_keeps_ties_in_order(shape, axis, k, largest):
    x = integers(*shape).astype(np.float32)
    on_host_and_device("TopK", [x, np.int64([k])], outputs=2, axis=axis, largest=largest)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.int64])
def test_top_k_of_each_type(dtype):
    check(
        *transposed("TopK", [(normal(5, 300) * 1000).astype(dtype), np.int64([300])], constant=[1], outputs=2)
    )


def test_top_k_by_attribute_and_of_too_few():
    check(*single_node("TopK", [normal(3, 7)], outputs=2, opset=9, k=3))
    with pytest.raises(arenascope.InputError, match="top 8 of 7"):
        run(*single_node("TopK", [normal(3, 7)], outputs=2, opset=9, k=8))


@pytest.mark.parametrize(
    "x",
    [integers(30, 7, 100) > 6, np.float32([0, -0.0, np.nan, 2]), np.zeros((3, 4), np.int64), normal(2, 0)],
)
def test_non_zero(x):
    on_host_and_device("NonZero", [x])


def test_positions_spelled_as_non_zero_need_no_read_back():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Expand", ["one", "shape"], ["ones"]),
        node("NonZero", ["ones"], ["y"]),
    ]
    feeds = {"x": normal(5000)}
    assert not check(make_model(nodes, feeds, constants={"one": np.int64(1)}), feeds).data_dependent


@pytest.mark.parametrize(("axis", "length"), [(None, 5000), (0, 300), (-1, 9), (1, 0)])
def test_compress(axis, length):
    check(*transposed("Compress", [normal(300, 20), integers(length) > 0], axis=axis))


@pytest.mark.parametrize("in_order", [0, 1])
@pytest.mark.parametrize(
    ("x", "axis"),
    [
        (integers(50, 100, high=400), None),
        (integers(2, 300, 2, high=-7).astype(np.float32), 1),
        (normal(6), 0),
    ],
)
def test_unique(x, axis, in_order):
    on_host_and_device("Unique", [x], outputs=4, axis=axis, sorted=in_order)


@pytest.mark.parametrize("centered", [0, 1])
def test_suppression_is_declared_as_a_host_step(centered):
    boxes, scores = abs(normal(2, 200, 4)) + 1, normal(2, 3, 200).round(1)
    inputs = [boxes, scores, np.int64([20]), np.float32([0.3]), np.float32([0.25])]
    plan = check(*single_node("NonMaxSuppression", inputs, constant=[2, 3, 4], center_point_box=centered))
    assert plan.host_steps == ("subject",)


def test_multinomial_follows_the_softmax():
    chances = np.float32([[0.1, 0.2, 0.7], [0.5, 0, 0.5]])
    with np.errstate(divide="ignore"):
        (drawn,) = run(*single_node("Multinomial", [np.log(chances) + 3], sample_size=4000, seed=1.0))
    assert drawn.dtype == np.int32
    np.testing.assert_allclose([np.bincount(row, minlength=3) / 4000 for row in drawn], chances, atol=0.03)
    assert 1 not in drawn[1]


@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_weighted_ngrams(mode):
    pool = {
        "pool_int64s": [0, 1, 0, 1, 2, 2, 0, 1, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [0, 1, 2, 3, 4],
    }
    lengths = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
    tokens = integers(3, 12, low=0, high=4)
    check(
        *single_node(
            "TfIdfVectorizer", [tokens], mode=mode, weights=[0.5, 1.0, 2.0, 3.0, 4.0], **pool, **lengths
        )
    )
