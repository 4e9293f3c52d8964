"""A freed batch gives what onnxruntime gives for the original file, a few rows at a time."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import arenascope
from support.oracle import assert_same, expected, normal, run
from support.rows import check_freed, row_by_row
from support.sketch import Sketch

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def classifier(g, n):
    pooled = g.GlobalAveragePool(g.Relu(g.Conv("x", normal(5, 3, 3, 3))))
    return g.Softmax(g.Gemm(g.Reshape(pooled, [n, 5]), normal(5, 4), normal(4)))


def torch_attention(g, n):
    """As `nn.MultiheadAttention` is exported: tokens first, with the batch merged into heads or tokens."""
    patches = g.Transpose(g.Reshape("x", [n, 3, -1]), perm=[0, 2, 1])
    token = g.Expand(normal(1, 1, 6), [n, 1, 6])
    tokens = g.Transpose(g.Concat(token, g.MatMul(patches, normal(3, 6)), axis=1), perm=[1, 0, 2])
    q, k, v = (
        g.Transpose(g.Reshape(g.MatMul(tokens, normal(6, 6, seed=seed)), [17, n * 2, 3]), perm=[1, 0, 2])
        for seed in range(3)
    )
    mixed = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))), v)
    merged = g.Gemm(g.Reshape(g.Transpose(mixed, perm=[1, 0, 2]), [17 * n, 6]), normal(6, 6))
    return g.Gather(g.Transpose(g.Reshape(merged, [17, n, 6]), perm=[1, 0, 2]), 0, axis=1)


def resized(g, n):
    return g.Resize("x", "", "", [n, 3, 6, 8], mode="linear")


def cropped(g, n):
    return g.Slice("x", [0, 0, 1, 0], [n, 3, 3, 2**62])


def inferred_elsewhere(g, n):
    return g.Reshape(g.Softmax(g.Reshape("x", [-1, 4])), [n, -1])


def sizes_from_shape(g, n):
    first = g.Gather(g.Shape("x"), [0])
    zeros = g.ConstantOfShape(g.Concat(first, [2], axis=0))
    return g.Concat(g.Reshape("x", g.Concat(first, [48], axis=0)), zeros, axis=1)


def folded_rows(g, n):
    return g.Add("x", np.repeat(normal(1, 3, 4, 4), n, axis=0))


def computed_rows(g, n):
    return g.Add("x", g.MatMul(g.Expand(normal(3, 4, 2000), [n, 3, 4, 2000]), normal(2000, 4) / 40))


def indexed_by_row(g, n):
    """How transformers reads a padding mask."""
    places = np.indices((n, 48)).transpose(1, 2, 0)[:, None]
    return g.GatherND(g.Flatten("x"), places)


def contracted(g, n):
    return g.Einsum(g.Transpose("x", perm=[1, 0, 2, 3]), normal(3, 5), equation="cbhw,cd->bdh")


def recurrent(g, n):
    steps = g.Transpose(g.Reshape("x", [n, 6, 8]), perm=[1, 0, 2])
    start = np.zeros((1, n, 2), np.float32)
    _, last = g.GRU(steps, normal(1, 6, 8), normal(1, 6, 2), "", "", start, hidden_size=2, outputs=2)
    return g.Reshape(last, [n, 2])


@pytest.mark.parametrize("fixed", [1, 3])
@pytest.mark.parametrize(
    "build",
    [
        *(classifier, torch_attention, resized, cropped, inferred_elsewhere, sizes_from_shape),
        *(folded_rows, computed_rows, indexed_by_row, contracted, recurrent),
    ],
)
def test_a_spelled_out_batch_is_freed(build, fixed):
    g = Sketch()
    file = g.model({"x": normal(fixed, 3, 4, 4)}, build(g, fixed))
    model = arenascope.load(file, batch=6)
    assert (model.fixed_batch, model.batch) == (fixed, 6)
    assert model.dimensions == (arenascope.Dimension("batch", 6),)
    check_freed(file, model, {"x": normal(6, 3, 4, 4)}, counts=(1, 5, 6), atol=1e-4)


def test_squeeze_without_axes_keeps_a_batch_of_one():
    g = Sketch()
    file = g.model({"x": normal(2, 3, 4, 4)}, g.Softmax(g.Squeeze(g.GlobalMaxPool("x"))))
    check_freed(file, arenascope.load(file, batch=4), {"x": normal(4, 3, 4, 4)}, counts=(1, 4))


def test_other_dimensions_stay_free():
    g = Sketch()
    length = g.Gather(g.Shape("x"), [1])
    heads = g.Transpose(g.Reshape("x", g.Concat([2], length, [2, 4], axis=0)), perm=[0, 2, 1, 3])
    merged = g.Softmax(g.Reshape(heads, g.Concat([4], length, [4], axis=0)), axis=1)
    proto = onnx.load_from_string(g.model({"x": normal(2, 5, 8)}, g.Reshape(merged, [2, -1])))
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "length"
    model = arenascope.load(file := proto.SerializeToString(), batch=4)
    assert model.inputs[0].shape == ("batch", "length", 8)
    for length in (1, 2, 7):
        check_freed(file, model, {"x": normal(4, length, 8)}, counts=(3,))


def test_each_input_has_the_batch_where_the_graph_takes_it():
    g = Sketch()
    feeds = {"x": normal(5, 1, 8), "state": normal(1, 1, 2), "gain": normal(1)}
    _, last = g.GRU("x", normal(1, 6, 8), normal(1, 6, 2), "", "", "state", hidden_size=2, outputs=2)
    file = g.model(feeds, g.Mul(last, "gain"))
    model = arenascope.load(file, batch=3)
    assert [each.shape for each in model.inputs] == [(5, "batch", 8), (1, "batch", 2), (1,)]
    feeds = model.make_inputs()
    with arenascope.Session(model) as session:
        (result,) = session.run(feeds).values()
    for row in range(3):
        (wanted,) = expected(file, {**feeds, **{n: feeds[n][:, [row]] for n in ("x", "state")}}).values()
        np.testing.assert_allclose(result[:, [row]], wanted, atol=1e-5)


@pytest.mark.parametrize("spelled_out", [False, True])
def test_a_batch_that_has_a_name_already(spelled_out):
    g = Sketch()
    proto = onnx.load_from_string(g.model({"x": normal(1, 2, 3)}, g.Reshape("x", [int(spelled_out), 6])))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    model = arenascope.load(file := proto.SerializeToString(), batch=4)
    assert model.dimensions == (arenascope.Dimension("batch" if spelled_out else "N", 4),)
    feeds = {"x": normal(4, 2, 3)}
    assert_same(run(model.to_bytes(), feeds), row_by_row(file, feeds, 1))


@pytest.mark.parametrize("fixed", [1, 4])
@pytest.mark.parametrize(
    "mix",
    [
        lambda g, x: g.ReduceMean(x, axes=[0]),
        lambda g, x: g.ReduceSum(x),
        lambda g, x: g.Softmax(x, axis=0),
        lambda g, x: g.Softmax(g.Reshape(x, [-1])),
        lambda g, x: g.Slice(x, [0], [1], [0]),
        lambda g, x: g.Gather(x, 0),
        lambda g, x: g.Gather(x, [0]),
        lambda g, x: g.MatMul(g.Transpose(x), x),
        lambda g, x: g.MatMul(x, g.Transpose(x)),
        lambda g, x: g.Concat(x, x, axis=0),
        lambda g, x: g.Pad(x, [1, 0, -1, 0]),
        lambda g, x: g.Tile(x, [2, 1]),
        lambda g, x: g.CumSum(x, 0),
        lambda g, x: g.NonZero(x),
        lambda g, x: g.DynamicQuantizeLinear(x, outputs=3)[0],
    ],
)
def test_rows_that_meet_are_refused_by_node(mix, fixed):
    g = Sketch()
    file = g.model({"x": normal(fixed, 4)}, mix(g, g.Relu("x")))
    with pytest.raises(arenascope.ModelError, match=f"stay apart: .* node '{g.nodes[-1].name}'"):
        arenascope.load(file, batch=8)


@pytest.mark.parametrize("mix", [lambda g: g.Add("x", normal(4, 6)), lambda g: g.Reshape("x", [2, 12])])
def test_rows_that_are_told_apart_or_paired_are_refused(mix):
    g = Sketch()
    with pytest.raises(arenascope.ModelError, match="stay apart"):
        arenascope.load(g.model({"x": normal(4, 6)}, mix(g)), batch=8)


@pytest.mark.parametrize("batch", [0, -1, 2.5, True, "8"])
def test_a_batch_is_a_positive_whole_number(batch):
    g = Sketch()
    with pytest.raises(arenascope.InputError, match="1 or more"):
        arenascope.load(g.model({"x": normal(1, 4)}, g.Relu("x")), batch=batch)


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_the_classic_networks_grow_with_their_batch(path):
    exported = arenascope.load(path)
    model = exported.with_batch(8)
    one, eight = exported.plan(), model.plan()
    assert model.outputs[0].shape[:2] == ("batch", 1000)
    assert eight.constant_bytes == one.constant_bytes
    assert eight.required_bytes == pytest.approx(8 * one.required_bytes, rel=0.01)
    inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.to_bytes()), strict_mode=True)
    onnx.checker.check_model(inferred)
