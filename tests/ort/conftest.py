import os
import sys
import sysconfig
import venv
from pathlib import Path

import onnx
import psutil
import pytest
from onnx import TensorProto, helper

from support.command_line import cli  # noqa: F401
from support.ort_profiles import dense_model

OLDEST = Path(sys.prefix, "oldest-onnxruntime")
_OUR_PACKAGES = sysconfig.get_path("purelib")


def environment(folder, *lines):
    """A real virtual environment, whose packages are those that the lines of a .pth file bring in."""
    venv.create(folder, symlinks=os.name != "nt")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (site / "test.pth").write_text("\n".join(map(str, lines)), encoding="locale")
    return str(folder)


@pytest.fixture(scope="session")
def oldest(tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("on Windows, ONNX Runtime 1.23 cannot open these models' names, which are not all Latin")
    if not OLDEST.is_dir():
        pytest.skip("`python3 packaging/bootstrap.py test` installs ONNX Runtime 1.23")
    return environment(tmp_path_factory.mktemp("oldest env"), OLDEST, _OUR_PACKAGES)


@pytest.fixture(scope="session")
def without_counters(tmp_path_factory):
    """It passes for a release from before the counters, and prints as it starts."""
    disguise = "import onnxruntime; onnxruntime.__version__ = '1.20.0'; print('Welcome', end='', flush=True)"
    return environment(tmp_path_factory.mktemp("disguised"), _OUR_PACKAGES, disguise)


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    return environment(tmp_path_factory.mktemp("bare"))


@pytest.fixture(params=["locked", "oldest"])
def python(request):
    return sys.executable if request.param == "locked" else request.getfixturevalue("oldest")


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "dense é 模型.onnx"
    path.write_bytes(dense_model())
    return path


@pytest.fixture(scope="session")
def endless(tmp_path_factory):
    """It loops as often as its input `trips` says, and each trip makes `x` longer by `factor`."""

    def value(name, kind=TensorProto.FLOAT, shape=("n",)):
        return helper.make_tensor_value_info(name, kind, shape)

    flag = value("go", TensorProto.BOOL, ())
    body = helper.make_graph(
        [helper.make_node("Tile", ["a", "factor"], ["b"])],
        "body",
        [value("i", TensorProto.INT64, ()), flag, value("a", shape=[None])],
        [flag, value("b", shape=[None])],
    )
    graph = helper.make_graph(
        [helper.make_node("Loop", ["trips", "", "x"], ["y"], body=body)],
        "endless",
        [value("trips", TensorProto.INT64, ()), value("factor", TensorProto.INT64, (1,)), value("x")],
        [value("y", shape=[None])],
    )
    path = tmp_path_factory.mktemp("models") / "endless.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


@pytest.fixture(autouse=True)
def no_child_is_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before
