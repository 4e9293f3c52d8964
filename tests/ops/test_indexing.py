"""Gathers and scatters: views, wide rows, duplicates and indices that are out of range."""

import numpy as np
import onnx
import pytest

import arenascope
from support.oracle import check, make_model, node, normal, primitives, single_node
from support.tensors import integers, on_host_and_device, run, transposed


@pytest.mark.parametrize(
    ("dtype", "width"),
    [
        (np.float32, 384),
        (np.float32, 6),
        (np.float16, 12),
        (np.int8, 48),
        (np.uint8, 7),
        (np.float64, 3),
        (bool, 2),
    ],
)
def test_rows_of_every_alignment(dtype, width):
    table = integers(50, width).astype(dtype)
    check(*single_node("Gather", [table, integers(3, 200, low=-50, high=50, dtype=np.int32)], constant=[0]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gathers_from_views(axis):
    check(*transposed("Gather", [normal(10, 12, 11), integers(3, 2)], axis=axis))
    check(*transposed("GatherElements", [normal(10, 12, 11), integers(4, 12, 9)], axis=axis))


@pytest.mark.parametrize(
    ("shape", "batch_dims"), [((5, 3), 0), ((10, 4, 1), 1), ((10, 12, 6, 1), 2), ((0, 2), 0)]
)
def test_gathers_tuples(shape, batch_dims):
    on_host_and_device("GatherND", [normal(10, 12, 11), integers(*shape)], batch_dims=batch_dims)


@pytest.mark.parametrize("indices", [3, -1, [[1, 3], [5, 7]], [2]])
def test_evenly_spaced_known_indices_are_a_view(indices):
    nodes = [node("Gather", ["x", "indices"], ["rows"], axis=1), node("Relu", ["rows"], ["y"])]
    feeds = {"x": normal(3, 8, 4)}
    assert primitives(check(make_model(nodes, feeds, constants={"indices": indices}), feeds)) == [
        "elementwise"
    ]


@pytest.mark.parametrize("indices", [[3, 2, 1], [1, 1, 1], [0, 2, 3], []])
def test_other_known_indices(indices):
    check(*single_node("Gather", [normal(4, 3), np.int64(indices)], constant=[1]))


@pytest.mark.parametrize("entries", [512, 8192])
def test_positions_past_a_table_are_refused_while_planning(entries):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        positions (float[length] x) => (float[length, 2] y) <int64 zero = {0}, int64 one = {1}> {
            count = Size(x)
            positions = Range(zero, count, one)
            y = Gather(table, positions)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(entries, 2), "table"))
    loaded = arenascope.load(model.SerializeToString())
    assert loaded.plan({"length": entries}).output_shapes == {"y": (entries, 2)}
    with pytest.raises(arenascope.InputError, match=f"length can be at most {entries}"):
        loaded.plan({"length": entries + 1})


@pytest.mark.parametrize("bad", [4, -5, 2**32 + 1, -(2**63)])
@pytest.mark.parametrize(
    ("name", "shape", "updates"),
    [
        ("Gather", (2,), []),
        ("GatherND", (1, 2), []),
        ("ScatterElements", (1, 2), [normal(1, 2)]),
        ("ScatterND", (2, 1), [normal(2, 4)]),
    ],
)
def test_a_bad_index_is_reported(name, shape, updates, bad):
    model, feeds = single_node(name, [normal(4, 4), np.int64([1, bad]).reshape(shape), *updates])
    with pytest.raises(arenascope.InputError, match=f"subject.*index {bad} is outside"):
        run(model, feeds)


@pytest.mark.parametrize("reduction", ["none", "add", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int32, np.int8])
def test_scatter_with_many_duplicates(reduction, dtype):
    scale = 2**30 + 12_345 if dtype is np.int64 else 1  # reaches into both words
    data, updates = [(integers(*shape) * scale).astype(dtype) for shape in ((3, 50), (3, 700))]
    indices = integers(3, 700, low=-40, high=40)
    on_host_and_device("ScatterElements", [data, indices, updates], axis=1, reduction=reduction)


@pytest.mark.parametrize("reduction", ["none", "mul"])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_scatter_of_slices_with_duplicates(depth, reduction):
    data, indices = normal(3, 4, 8), integers(5, 4, depth, low=-3, high=3)
    inputs = [data, indices, normal(5, 4, *data.shape[depth:])]
    check(*transposed("ScatterND", inputs, reduction=reduction))
    on_host_and_device("ScatterND", inputs, reduction=reduction)


def test_a_histogram_loses_no_update():
    ones = np.ones(200_000, np.float32)
    indices = integers(ones.size, low=0, high=2)
    (counts,) = run(*single_node("ScatterElements", [ones[:2] * 0, indices, ones], reduction="add"))
    assert counts.tolist() == np.bincount(indices).tolist()


def test_half_precision_neighbours_share_a_word():
    data, indices, updates = np.ones(5, np.float16), np.int64([0, 1, 1, 4, 0]), np.float16([1, 2, 3, 4, 0.5])
    (y,) = run(*single_node("ScatterElements", [data, indices, updates], reduction="add"))
    assert y.tolist() == [2.5, 6, 1, 1, 5]


def test_scatter_leaves_its_input_for_other_readers():
    nodes = [
        node("Relu", ["x"], ["data"]),
        node("ScatterND", ["data", "indices", "updates"], ["changed"]),
        node("Sub", ["changed", "data"], ["y"]),
    ]
    feeds = {"x": normal(6, 4), "indices": np.int64([[4], [1]]), "updates": normal(2, 4)}
    check(make_model(nodes, feeds), feeds)


def test_scatter_into_a_constant_and_of_nothing():
    check(*single_node("ScatterND", [normal(4, 3), np.int64([[2]]), normal(1, 3)], constant=[0, 1]))
    check(*single_node("Scatter", [normal(4, 3), np.zeros((0, 3), np.int64), normal(0, 3)], opset=9))


def test_a_cache_cannot_be_written_past_its_end():
    model, feeds = single_node(
        "TensorScatter", [normal(2, 4, 8), normal(2, 2, 8), np.int64([0, 3])], opset=24
    )
    with pytest.raises(arenascope.InputError, match="index 4"):
        run(model, feeds)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("Trilu", [normal(2, 70, 90), np.int64(-3)], {"upper": 0}),
        ("Trilu", [integers(3, 3) > 0, np.int64(2**62)], {}),
        ("EyeLike", [normal(80, 70)], {"k": -2}),
        ("OneHot", [integers(40, 30), np.int64(7), np.float32([-1, 2])], {"axis": 1}),
        ("ReverseSequence", [normal(3, 300, 2), np.int64([0, 300, 17])], {"batch_axis": 0, "time_axis": 1}),
        ("DepthToSpace", [normal(2, 18, 5, 4)], {"blocksize": 3, "mode": "CRD"}),
        ("SpaceToDepth", [normal(2, 3, 6, 9)], {"blocksize": 3}),
        (
            "Col2Im",
            [normal(2, 18, 24), np.int64([7, 8]), np.int64([3, 2])],
            {"strides": [2, 1], "dilations": [1, 3], "pads": [2, 1, 1, 0]},
        ),
    ],
)
def test_positional_operators(name, inputs, attributes):
    check(*transposed(name, inputs, **attributes))
