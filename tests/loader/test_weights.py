"""Weights come out as onnx reads them, however they are stored, and stay in the file until then."""

import os
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import arenascope
from arenascope import ModelError, loader
from arenascope.ir.dtype import DType
from arenascope.loader import weights, wire
from support.oracle import normal
from support.text_models import build, parse

MIB = 1 << 20


def holding(tensor):
    model = parse("g () => (y) { y = Identity(w) }", opset=21)
    model.graph.initializer.append(tensor)
    return model.SerializeToString()


def read_weight(source):
    return loader.read(source).graph.constants["w"]


def random_tensor(dtype, count, raw):
    rng = np.random.default_rng(count)
    low, high = dtype.limits
    if dtype.is_float:
        values = rng.standard_normal(count).astype(dtype.numpy)
    else:
        values = rng.integers(low, high, count, dtype.numpy, endpoint=True)
    typed = values.astype(helper.tensor_dtype_to_np_dtype(dtype.code))
    tensor = (
        numpy_helper.from_array(typed, "w") if raw else helper.make_tensor("w", dtype.code, [count], typed)
    )
    return tensor, values


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "listed"])
@pytest.mark.parametrize("count", [0, 5, 20_001])
@pytest.mark.parametrize("dtype", DType, ids=str)
def test_every_type_and_storage(dtype, count, raw, monkeypatch):
    monkeypatch.setattr(weights, "_DECODE_BYTES", 1001)  # so that pieces end inside an integer
    tensor, values = random_tensor(dtype, count, raw)
    weight = read_weight(holding(tensor))

    assert (weight.dtype, weight.shape) == (dtype, (count,))
    np.testing.assert_array_equal(weight.read(), values, strict=True)
    chunks = list(weight.chunks(999))
    assert all(chunk.size <= 999 for chunk in chunks)
    assert b"".join(chunks) == random_tensor(dtype, count, raw=True)[0].raw_data


def test_elements_that_are_not_packed_into_one_field():
    values = normal(3000)
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3000]).SerializeToString()
    tensor = head + b"".join(b"\x25" + value.tobytes() for value in values)
    model = build("g () => (y) { y = Identity(w) }") + wire.sized_field(7, wire.sized_field(5, tensor))
    np.testing.assert_array_equal(read_weight(model).read(), values)


@pytest.mark.parametrize("count", [4, 4000])
@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [DType.float32, DType.int64], ids=str)
@pytest.mark.parametrize("excess", [-1, 1])
def test_data_that_does_not_match_its_shape(dtype, raw, count, excess):
    tensor, _ = random_tensor(dtype, count, raw)
    tensor.dims[0] += excess
    with pytest.raises(ModelError, match=r"damaged.* w "):
        read_weight(holding(tensor)).read()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_initializer(indices):
    def sparse(indices):
        model = parse("g () => (y) { y = Identity(w) }")
        values = numpy_helper.from_array(np.float32([7, 8]), "w")
        tensor = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
        model.graph.sparse_initializer.append(tensor)
        return read_weight(model.SerializeToString())

    assert sparse(indices).read().tolist() == [[0, 7, 0], [0, 0, 8]]
    with pytest.raises(ModelError, match="index outside"):
        sparse(np.add(indices, 1)).read()


def test_of_a_weight_that_is_written_twice_the_last_counts():
    model = parse("g () => (y) { y = Identity(w) }", w=normal(2))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([5, 6]), "w"))
    assert read_weight(model.SerializeToString()).read().tolist() == [5, 6]


def test_an_alias_is_the_same_weight():
    model = build(
        "g (float[n, 8] x) => (y) { v = Identity(w) t = MatMul(x, w) y = MatMul(t, v) }", w=normal(8, 8)
    )
    assert arenascope.load(model).plan(optimize=False).constant_bytes == 8 * 8 * 4


def test_large_weights_stay_in_the_file_wherever_they_are(tmp_path):
    values = normal(MIB)
    model = parse(
        """g (bool flag) => (a, b, c, d) {
            a = Identity(raw)
            b = Identity(listed)
            c = Constant <value = float {0}> ()
            d = If (flag) <then_branch = t () => (p) { p = Identity(inner) },
                           else_branch = e () => (q) { q = Identity(raw) }>
        }""",
        raw=values,
    )
    model.graph.initializer.append(helper.make_tensor("listed", TensorProto.FLOAT, [MIB], values))
    model.graph.node[2].attribute[0].t.CopyFrom(numpy_helper.from_array(values))
    model.graph.node[3].attribute[0].g.initializer.append(numpy_helper.from_array(values, "inner"))
    onnx.save(model, tmp_path / "model.onnx")

    tracemalloc.start()
    graph = loader.read(tmp_path / "model.onnx").graph
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < MIB  # of 16 MiB
    found = {name: weight for inner in graph.walk() for name, weight in inner.constants.items()}
    for name in ("raw", "listed", "c", "inner"):
        np.testing.assert_array_equal(found[name].read(), values)


def test_a_single_file_above_two_gibibytes_plans(tmp_path):
    rows, nbytes = 3 << 18, 3 << 30
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, 1024]).SerializeToString()

    def opened(number, head):
        """The start of a field whose last `nbytes` are still to come."""
        length = len(head) + nbytes
        varint = bytes(length >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7))
        return bytes([number << 3 | 2]) + varint + head

    with (tmp_path / "huge.onnx").open("wb") as file:
        file.write(build("g (int64[n] ids) => (y) { y = Gather(w, ids) }"))
        file.write(opened(7, opened(5, tensor + opened(9, b""))))
        file.truncate(file.tell() + nbytes)
    assert arenascope.load(tmp_path / "huge.onnx").plan().constant_bytes == nbytes


@pytest.mark.parametrize("change", ["replaced", "truncated", "deleted"])
def test_a_file_that_changes_after_loading_is_an_error(tmp_path, change):
    path = tmp_path / "model.onnx"
    path.write_bytes(holding(numpy_helper.from_array(normal(10_000), "w")))
    os.utime(path, (1e9, 1e9))
    weight = read_weight(path)
    chunks = weight.chunks(4096)
    next(chunks)
    assert weight.problem() is None

    if change == "replaced":
        path.write_bytes(holding(numpy_helper.from_array(normal(10_000, seed=1), "w")))
    elif change == "truncated":
        os.truncate(path, 100)
    else:
        path.unlink()

    assert "model.onnx" in weight.problem()
    for read in (weight.read, lambda: next(chunks)):
        with pytest.raises(ModelError, match="oad the model again"):
            read()
