"""Weights in a data file: found beside the model, through a cache's links, and nowhere else."""

from contextlib import suppress

import numpy as np
import pytest
from onnx import TensorProto

import arenascope
from arenascope import ModelError, loader
from support.oracle import normal
from support.text_models import parse

WEIGHT = normal(4, 4)


def external(location, dims=(4, 4), names=("w",), **notes):
    model = parse(f"g (int64[n] ids) => (y) {{ t = Gather(w, ids) y = MatMul(t, {names[-1]}) }}")
    for name in names:
        tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=dims)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, **notes}.items():
            tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("this system makes no symbolic links")
    return path


def read_weight(path):
    return loader.read(path).graph.constants["w"]


@pytest.mark.parametrize("location", ["data/w.bin", "./data/w.bin", "data\\w.bin", "other/../data/w.bin"])
def test_data_below_the_folder(tmp_path, location):
    write(tmp_path / "data" / "w.bin", bytes(7) + WEIGHT.tobytes())
    path = write(tmp_path / "model.onnx", external(location, offset=7, length=64))
    np.testing.assert_array_equal(read_weight(path).read(), WEIGHT)


def test_hugging_face_cache(tmp_path):
    write(tmp_path / "blobs" / "1a", external("model.onnx_data"))
    write(tmp_path / "blobs" / "2b", WEIGHT.tobytes())
    link(tmp_path / "snapshots" / "r" / "model.onnx_data", "../../blobs/2b")
    snapshot = link(tmp_path / "snapshots" / "r" / "model.onnx", "../../blobs/1a")
    shortcut = link(tmp_path / "desktop" / "mine.onnx", snapshot)

    for path in (snapshot, shortcut):
        np.testing.assert_array_equal(read_weight(path).read(), WEIGHT)
    assert arenascope.load(snapshot).name == "model.onnx"


@pytest.mark.parametrize(
    "location",
    ["../secret", "a/../../secret", "..\\secret", "{root}/secret", "C:secret", "linked", "up/secret"],
)
def test_data_outside_the_folder_is_refused(tmp_path, location):
    secret = write(tmp_path / "secret", WEIGHT.tobytes())
    link(tmp_path / "model" / "linked", secret)
    link(tmp_path / "model" / "up", tmp_path)
    path = write(tmp_path / "model" / "model.onnx", external(location.format(root=tmp_path)))
    with pytest.raises(ModelError, match="outside the model's folder"):
        arenascope.load(path)


def test_missing_data_plans_and_is_picked_up_once_it_is_there(tmp_path):
    path = write(tmp_path / "model.onnx", external("w.bin"))
    model, weight = arenascope.load(path), read_weight(path)
    assert model.plan().constant_bytes == 64
    assert "w.bin" in model.warnings[0]
    with pytest.raises(ModelError, match=r"w\.bin.*missing"):
        weight.read()

    write(tmp_path / "w.bin", WEIGHT.tobytes())
    np.testing.assert_array_equal(weight.read(), WEIGHT)


def test_data_that_appears_later_is_confined_too(tmp_path):
    weight = read_weight(write(tmp_path / "model" / "model.onnx", external("w.bin")))
    link(tmp_path / "model" / "w.bin", write(tmp_path / "secret", WEIGHT.tobytes()))
    with pytest.raises(ModelError, match="outside"):
        weight.read()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (bytes(63), "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid " + bytes(64), "git lfs pull"),
    ],
)
def test_unusable_data_says_why(tmp_path, contents, cause):
    write(tmp_path / "w.bin", contents)
    assert cause in read_weight(write(tmp_path / "model.onnx", external("w.bin"))).problem()


def test_a_model_from_bytes_reads_no_file(tmp_path, monkeypatch):
    write(tmp_path / "w.bin", WEIGHT.tobytes())
    monkeypatch.chdir(tmp_path)
    assert "by its path" in read_weight(external("w.bin")).problem()


@pytest.mark.parametrize("notes", [{"offset": -1}, {"offset": "x"}, {"length": 60}, {"offset": 10**30}])
def test_impossible_ranges(tmp_path, notes):
    with pytest.raises(ModelError, match="damaged"):
        arenascope.load(write(tmp_path / "model.onnx", external("w.bin", **notes)))


def test_two_names_for_one_range_are_one_weight(tmp_path):
    path = write(tmp_path / "model.onnx", external("w.bin", names=("w", "tied")))
    assert arenascope.load(path).plan(optimize=False).constant_bytes == 64


def test_three_gibibytes_plan_without_being_read(tmp_path, monkeypatch):
    path = write(tmp_path / "model.onnx", external("w.bin", dims=(28_384, 28_384)))
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(28_384**2 * 4)
    monkeypatch.setattr(loader.weights.StoredWeight, "_fill", lambda *_: pytest.fail("read the data"))
    assert arenascope.load(path).plan().constant_bytes == 28_384**2 * 4 > 3 << 30
