"""A file that is no model, or a damaged one, is refused with its cause."""

import gzip
import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest

import arenascope
from arenascope import ModelError
from support.oracle import normal
from support.text_models import SAMPLES, build, parse

LINEAR = "g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }"


def zipped(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, b"contents")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("empty.onnx", ["is empty"]),
        ("truncated.onnx", ["is truncated", "70 bytes"]),
        ("lfs-pointer.onnx", ["Git LFS pointer", "90,387,606 bytes", "git lfs pull"]),
        ("web-page.onnx", ["HTML page"]),
        ("linear.ort", ["ONNX Runtime .ort file"]),
        ("escaping-data.onnx", ["outside the model's folder"]),
        ("unknown-operators.onnx", ["example.Warp", "first", "example.Unwarp", "second"]),
    ],
)
def test_sample_is_refused_with_its_cause(name, words):
    with pytest.raises(ModelError) as refusal:
        arenascope.load(SAMPLES / name)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("contents", "kind"),
    [
        (b"\xef\xbb\xbf\n  <HTML lang='en'>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:0\r\nsize 1234\r\n", "to 1,234 bytes"),
        (zipped("archive/data.pkl"), "PyTorch checkpoint"),
        (zipped("model.onnx"), "zip archive"),
        (gzip.compress(b"model"), "Unpack"),
        (pickle.dumps({"weight": 1}), "pickle"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b'{"error": "Invalid username or password."}', "text file.*Invalid username"),
        (str(parse(LINEAR)).encode(), "text form"),
        (bytes(5000), "full of zeros"),
        (b"\x17" + np.random.default_rng(0).bytes(5000), "not an ONNX model"),
        (onnx.numpy_helper.from_array(normal(2, 2), "t").SerializeToString(), "a tensor of shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_recognised(contents, kind):
    with pytest.raises(ModelError, match=kind):
        arenascope.load(contents)


def test_a_model_cut_anywhere_before_its_opset_is_called_truncated():
    model = parse(LINEAR, w=normal(64, 64))
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in [*range(1, 120), *range(120, len(whole) - 40, 997), *range(len(whole) - 40, len(whole))]:
        with pytest.raises(ModelError, match="truncated"):
            arenascope.load(whole[:length])


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(ModelError, match="does not exist"):
        arenascope.load(tmp_path / "absent.onnx")
    with pytest.raises(ModelError, match="is a folder"):
        arenascope.load(tmp_path)
    with pytest.raises(ModelError):
        arenascope.load("nul\0.onnx")
    with pytest.raises(ModelError, match="SerializeToString"):
        arenascope.load(parse(LINEAR))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_instead_of_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.onnx")
    with pytest.raises(ModelError, match="not a regular file"):
        arenascope.load(tmp_path / "pipe.onnx")


@pytest.mark.parametrize("name", ["模型 é#1.onnx", "MODEL.ONNX", "model.json", "no-extension"])
def test_the_name_of_the_file_does_not_matter(tmp_path, name):
    (tmp_path / name).write_bytes(build(LINEAR, w=normal(64, 64)))
    model = arenascope.load(str(tmp_path / name))
    assert (model.name, model.path) == (name, tmp_path / name)
    assert model.plan().constant_bytes == 64 * 64 * 4
