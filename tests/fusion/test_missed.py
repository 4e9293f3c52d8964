"""A plan says which fusion did not apply, why, and what that costs."""

import numpy as np
import pytest

import arenascope
from support.oracle import normal
from support.sketch import Sketch

FEEDS = {"q": normal(4, 64, 8), "k": normal(4, 8, 64), "v": normal(4, 64, 8)}
SCORE_BYTES = 4 * 64 * 64 * 4


def planned(before=lambda g, x: x, after=lambda g, x: x, *, axis=-1, also_weights=False, optimize=True):
    g = Sketch()
    weights = g.Softmax(before(g, g.MatMul("q", "k")), axis=axis)
    outputs = [g.MatMul(after(g, weights), "v"), *[weights] * also_weights]
    return arenascope.load(g.model(FEEDS, *outputs)).plan(optimize=optimize)


def quantized(g, x):
    return g.DequantizeLinear(g.QuantizeLinear(x, 0.1), 0.1)


@pytest.mark.parametrize(
    ("options", "node", "reason"),
    [
        (
            {"before": lambda g, x: g.Relu(g.Mul(x, 0.5))},
            "Relu2",
            "in a way that the attention kernel cannot",
        ),
        ({"before": quantized}, "QuantizeLinear1", "quantizes"),
        ({"before": lambda g, x: g.Add(x, g.Tanh(x))}, "MatMul0", "more than one node"),
        ({"after": lambda g, x: g.Mul(x, normal(4, 1, 1))}, "Mul2", "after the softmax"),
        ({"after": lambda g, x: g.Transpose(x, perm=[0, 2, 1])}, "MatMul3", "another order"),
        ({"axis": 1}, "Softmax1", "another axis"),
        ({"also_weights": True}, "Softmax1", "as an output"),
    ],
)
def test_it_names_the_node_in_the_way_and_the_scores(options, node, reason):
    plan = planned(**options)
    (missed,) = plan.missed_fusions
    assert (missed.pattern, missed.node) == ("attention", node)
    assert reason in missed.reason
    assert plan.missed_at(plan.peak_step) == (missed,)
    assert SCORE_BYTES <= missed.bytes_at(plan.peak_step) <= max(plan.live_bytes)
    assert all(tensor in plan.tensors and tensor.shape == (4, 64, 64) for tensor in missed.tensors)
    assert plan.missed_at(0) == ()


def test_nothing_is_missed_where_it_fused_or_was_not_tried():
    assert planned().missed_fusions == ()
    assert planned(axis=1, optimize=False).missed_fusions == ()


def test_a_classifier_is_no_missed_attention():
    g, feeds = Sketch(), {"x": normal(4, 8)}
    y = g.Softmax(g.Relu(g.MatMul("x", np.ones((8, 3), np.float32))))
    assert arenascope.load(g.model(feeds, y)).plan().missed_fusions == ()
