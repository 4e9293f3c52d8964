"""Operators that onnxruntime's optimizer writes but its CPU provider cannot run, against standard ones."""

import math

import numpy as np
import pytest

from support import oracle
from support.oracle import assert_same, expected, normal, single_node
from support.sketch import Sketch


def run(op_type, inputs, **options):
    model, feeds = single_node(op_type, inputs, domain="com.microsoft", **options)
    return dict(enumerate(oracle.run(model, feeds).values()))


def standard(g, x, *outputs):
    return dict(enumerate(expected(g.model({"x": x}, *outputs, opset=21), {"x": x}).values()))


def channels_first(g, x):
    return g.Transpose(x, perm=[0, 3, 1, 2])


def channels_last(g, x):
    return g.Transpose(x, perm=[0, 2, 3, 1])


def test_a_convolution_with_channels_last():
    g, x, w, bias = Sketch(), normal(2, 5, 6, 4), normal(6, 3, 2, 2), normal(6)
    window = {"group": 2, "pads": [1, 0, 1, 1], "strides": [2, 1]}
    y = channels_last(g, g.Conv(channels_first(g, "x"), channels_first(g, w), bias, **window))
    assert_same(run("NhwcConv", [x, w, bias], **window), standard(g, x, y))


def test_a_group_norm_with_channels_first():
    g, x, gamma, beta = Sketch(), normal(2, 6, 3, 4), normal(6), normal(6, seed=1)
    actual = run("GroupNorm", [x, gamma, beta], groups=3, activation=0, channels_last=0)
    assert_same(actual, standard(g, x, g.GroupNormalization("x", gamma, beta, num_groups=3)))


@pytest.mark.parametrize("skip", [normal(2, 6), normal(2, 3, 4, 6, seed=1)], ids=["per image", "whole"])
def test_a_group_norm_after_a_sum(skip):
    g, x = Sketch(), normal(2, 3, 4, 6)
    gamma, beta, bias = normal(3, 6)
    total = g.Sum("x", skip.reshape(2, 1, 1, 6) if skip.ndim == 2 else skip, bias)
    y = channels_last(g, g.GroupNormalization(channels_first(g, total), gamma, beta, num_groups=2))
    actual = run("SkipGroupNorm", [x, gamma, beta, skip, bias], outputs=2, groups=2, activation=1)
    assert_same(actual, standard(g, x, g.Mul(y, g.Sigmoid(y)), total))


def test_a_gated_gelu_and_a_biased_residual():
    g, x, bias = Sketch(), normal(2, 3, 8), normal(8)
    left, right = g.Split(g.Add("x", bias), axis=-1, num_outputs=2, outputs=2)
    assert_same(run("BiasSplitGelu", [x, bias]), standard(g, x, g.Mul(left, g.Gelu(right))))
    assert_same(run("BiasAdd", [x, bias, x**2]), {0: x + bias + x**2})


@pytest.mark.parametrize("bidirectional", [0, 1])
def test_biases_by_distance(bidirectional):
    def bucket(ahead):
        count, distance = (8, abs(ahead)) if bidirectional else (16, max(-ahead, 0))
        near = count // 2
        if distance >= near:
            distance = min(near + int(math.log(distance / near, 21 / near) * near), count - 1)
        return distance + (count if bidirectional and ahead > 0 else 0)

    by_head, length = normal(3, 16), np.array(30)
    buckets = [[bucket(key - query) for key in range(30)] for query in range(30)]
    inputs = [by_head.reshape(16, 3), length, length]
    actual = run("RelativePositionBias", inputs, max_distance=21, is_bidirectional=bidirectional)
    assert_same(actual, {0: by_head[None][:, :, buckets]})
