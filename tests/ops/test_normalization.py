"""Softmax and the norms, against onnxruntime."""

import numpy as np
import pytest

import arenascope
from arenascope.kernels.norm import Norm
from arenascope.kernels.softmax import Softmax
from support.dispatching import dispatching_for
from support.oracle import assert_same, check, make_model, node, normal, primitives, single_node

MICROSOFT = "com.microsoft"

# One invocation, several, vectors or not, whole rows or pieces, and axes that are not the last.
ROWS = [((3, 1), -1), ((9, 32), -1), ((2, 1001), -1), ((3, 8200), -1), ((1, 100_003), -1), ((2, 5, 3, 4), 1)]


@pytest.mark.parametrize(("shape", "axis"), [*ROWS, ((9000, 2), 0), ((0, 4), 1), ((4, 0), 1)])
def test_softmax(shape, axis):
    check(*single_node("Softmax", [normal(*shape) * 5], axis=axis), atol=1e-9)


@pytest.mark.parametrize("length", [32, 8200])
def test_softmax_of_extreme_values(length):
    x = normal(4, length)
    x[0] += 1e4
    x[1, : length - 3] = -np.inf
    x[2] = np.finfo(np.float32).min
    x[3] *= 1000
    check(*single_node("Softmax", [x]), atol=1e-9)


def test_softmax_is_nan_where_it_is_undefined():
    x = np.zeros((3, 32), np.float32)
    x[0], x[1, 5] = -np.inf, np.nan
    model, feeds = single_node("Softmax", [x])
    with arenascope.Session(arenascope.load(model)) as session:
        (y,) = session.run(feeds).values()
    assert np.isnan(y[:2]).all()
    assert (y[2] == 1 / 32).all()


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_axis_by_opset(operator, opset):
    check(*single_node(operator, [normal(2, 3, 4)], axis=1, opset=opset))


def test_log_softmax_of_long_half_rows():
    check(*single_node("LogSoftmax", [normal(2, 50_000, dtype=np.float16)]))


@pytest.mark.parametrize(("shape", "axis"), ROWS)
def test_layer_norm(shape, axis):
    inputs = [normal(*shape), normal(*shape[axis:], seed=1), normal(*shape[axis:], seed=2)]
    check(*single_node("LayerNormalization", inputs, constant=(1, 2), axis=axis), atol=1e-4)


@pytest.mark.parametrize("length", [32, 8200])
def test_layer_norm_keeps_its_digits_around_a_large_mean(length):
    x = normal(3, length) + np.float32(3000)
    model, feeds = single_node("LayerNormalization", [x, np.ones(length, np.float32), normal(length)])
    wide = x.astype(np.float64)
    wanted = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True) + normal(length)
    with arenascope.Session(arenascope.load(model)) as session:
        assert_same(session.run(feeds), {"out0": wanted.astype(np.float32)}, atol=3e-3)


@pytest.mark.parametrize("shape", [(300, 5), (9, 384), (5, 1000), (2, 2051), (2, 9000)])
def test_rows_as_they_are_divided_on_a_gpu(shape):
    """Teams of several sizes, with rows that fit their registers and rows that do not."""
    x, weights = normal(*shape), normal(shape[1])
    nodes = [node("LayerNormalization", ["x", "w", "w"], ["normed"]), node("Softmax", ["normed"], ["y"])]
    with dispatching_for(Norm, software=False), dispatching_for(Softmax, software=False):
        check(make_model(nodes, {"x": x}, constants={"w": weights}), {"x": x}, atol=1e-9)


@pytest.mark.parametrize("operator", ["Softmax", "LayerNormalization"])
def test_rows_overwrite_their_input(operator):
    x = normal(64, 256)
    inputs = [x] if operator == "Softmax" else [x, normal(256)]
    plan = check(*single_node(operator, inputs, constant=range(1, len(inputs))))
    assert (len(primitives(plan)), plan.required_bytes) == (1, x.nbytes)


def test_layer_norm_of_a_transposed_view():
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 2, 3, 1]),
        node("LayerNormalization", ["t", "g"], ["y"]),
    ]
    feeds = {"x": normal(2, 8, 3, 5)}
    assert primitives(check(make_model(nodes, feeds, constants={"g": normal(8)}), feeds)) == ["norm"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shape", [(2, 96, 5, 7), (1, 6, 3, 3), (1, 4100, 1, 3), (70, 8, 12, 12)])
def test_a_norm_over_channels_as_a_gpu_gathers_them(shape, dtype):
    nodes = [
        node("Transpose", ["x"], ["t"], perm=[0, 2, 3, 1]),
        node("LayerNormalization", ["t", "g", "g"], ["y"]),
    ]
    feeds, constants = {"x": normal(*shape, dtype=dtype)}, {"g": normal(shape[1], dtype=dtype)}
    with dispatching_for(Norm, software=False):
        check(make_model(nodes, feeds, constants=constants), feeds)


def half(*shape, seed=0):
    return normal(*shape, seed=seed, dtype=np.float16)


def channels(count, *rest):
    return [normal(count, *rest, seed=seed) for seed in (1, 2, 3)] + [normal(count, *rest) ** 2]


X, GAMMA, BETA = normal(2, 3, 8), normal(8, seed=1), normal(8, seed=2)
IMAGE = normal(2, 6, 4, 4)

CASES = {
    "layer norm before opset 17": ("LayerNormalization", [X, GAMMA, BETA], {"opset": 11, "outputs": 3}),
    "layer norm in float16": ("LayerNormalization", [half(3, 8), half(8), half(8, seed=1)], {}),
    "simplified": ("SimplifiedLayerNormalization", [X, GAMMA], {"opset": 14, "outputs": 2, "stash_type": 1}),
    "rms": ("RMSNormalization", [X, normal(3, 8)], {"opset": 23, "axis": 1}),
    "instance": ("InstanceNormalization", [IMAGE, *channels(6)[:2]], {}),
    "instance, long": ("InstanceNormalization", [normal(1, 2, 96, 96), *channels(2)[:2]], {}),
    "group": ("GroupNormalization", [IMAGE, *channels(6)[:2]], {"num_groups": 2}),
    "group, opset 18": ("GroupNormalization", [IMAGE, *channels(2)[:2]], {"num_groups": 2, "opset": 18}),
    "batch": ("BatchNormalization", [IMAGE, *channels(6)], {"epsilon": 0.01}),
    "batch of vectors": ("BatchNormalization", [normal(5, 6), *channels(6)], {"opset": 9}),
    "batch, not spatial": ("BatchNormalization", [IMAGE, *channels(6, 4, 4)], {"opset": 7, "spatial": 0}),
    "batch, training": ("BatchNormalization", [IMAGE, *channels(6)], {"training_mode": 1, "outputs": 3}),
    "l1": ("LpNormalization", [X * [[0], [1], [1]] + 0], {"p": 1}),
    "l2": ("LpNormalization", [X], {"axis": 1}),
    "lrn": ("LRN", [IMAGE * 9], {"size": 5, "alpha": 0.1, "bias": 2.0}),
    "mean and variance": ("MeanVarianceNormalization", [IMAGE], {"opset": 9}),
    "skip": ("SkipLayerNormalization", [X, X[::-1].copy(), GAMMA, BETA, GAMMA], {"domain": MICROSOFT}),
    "skip, broadcast": ("SkipLayerNormalization", [X, normal(3, 8), GAMMA], {"domain": MICROSOFT}),
    "skip, simplified": ("SkipSimplifiedLayerNormalization", [X, X * X, GAMMA, BETA], {"domain": MICROSOFT}),
}


@pytest.mark.parametrize("name", CASES)
def test_normalization(name):
    operator, inputs, options = CASES[name]
    inputs = [x.astype(np.float32) if x.dtype == np.float64 else x for x in inputs]
    check(*single_node(operator, inputs, constant=range(1, len(inputs)), **options))


@pytest.mark.parametrize("operator", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_norm_gives_its_sum_without_statistics(operator):
    nodes = [node(operator, ["x", "skip", "gamma"], ["y", "", "", "sum"], domain=MICROSOFT, epsilon=1e-5)]
    feeds = {"x": X, "skip": X * X}
    plan = check(make_model(nodes, feeds, ("y", "sum"), {"gamma": GAMMA}), feeds, optimize=False)
    assert primitives(plan) == ["elementwise", "norm"]


def embedding(length, *, segments=True, mask=True, positions=False):
    ids = np.arange(2 * length, dtype=np.int32).reshape(2, length) % 11
    kept = (np.arange(length) < [[length], [2]]).astype(np.int32)
    inputs = [
        ids,
        ids % 2 if segments else None,
        normal(11, 8),
        normal(6, 8),
        normal(2, 8) if segments else None,
    ]
    inputs += [GAMMA, BETA, kept if mask else None, ids[:1] % 3 if positions else None]
    return single_node("EmbedLayerNormalization", inputs, constant=range(2, 7), outputs=3, domain=MICROSOFT)


@pytest.mark.parametrize("options", [{}, {"segments": False, "mask": False}, {"positions": True}])
def test_embed_layer_norm(options):
    check(*embedding(5, **options))


def test_quantized_embed_layer_norm():
    ids = np.array([[3, 1, 4], [1, 5, 9]], np.int32)
    tables = [(normal(*shape) * 30 + 128).astype(np.uint8) for shape in ((11, 8), (6, 8), (2, 8), (8,), (8,))]
    inputs = [ids, ids % 2, *tables, (ids < 9).astype(np.int32)]
    inputs += [*np.linspace(0.01, 0.05, 5, dtype=np.float32), *np.arange(120, 125, dtype=np.uint8)]
    constant = [*range(2, 7), *range(8, 18)]
    check(*single_node("QEmbedLayerNormalization", inputs, constant=constant, outputs=2, domain=MICROSOFT))


def test_embed_layer_norm_refuses_more_tokens_than_positions():
    with pytest.raises(arenascope.InputError, match="6 positions"):
        arenascope.load(embedding(7)[0]).plan()
