import struct

import pytest

import arenascope_shaders
from arenascope.kernels.operations import OPERATIONS
from arenascope_shaders import build
from arenascope_shaders.shader import BUILT


@pytest.mark.parametrize("name", build.shader_names())
def test_the_spirv_was_built_from_the_present_sources(name):
    assert not build.is_stale(name), "run python -m arenascope_shaders.build"


def test_no_spirv_is_left_without_a_source():
    assert sorted(path.stem for path in BUILT.glob("*.spv")) == build.shader_names()


def test_a_change_in_an_include_makes_a_shader_stale(tmp_path, monkeypatch):
    for source in build.SOURCES.iterdir():
        (tmp_path / source.name).write_bytes(source.read_bytes())
    monkeypatch.setattr(build, "SOURCES", tmp_path)
    assert not build.is_stale("elementwise_int")
    with (tmp_path / "common.glsl").open("a") as file:
        file.write("// changed\n")
    assert build.is_stale("elementwise_int")


def test_python_and_glsl_name_the_same_operations():
    enums = arenascope_shaders.load("elementwise_float").enums
    assert {name[3:].lower() for name in enums if name.startswith("OP_")} == set(OPERATIONS)


def test_params_are_packed_by_name():
    shader = arenascope_shaders.load("elementwise_float")
    block = shader.pack(*shader.numbers({"result": {"storage": "x", "strides": [7, 9]}}, {"x": 1 << 40}.get))
    assert struct.unpack_from("<QIIIII", block) == (1 << 40, 0, 0, 7, 9, 0)


@pytest.mark.parametrize("params", [{"invocations": 1 << 32}, {"invocations": -1}, {"sizes": [None] * 9}])
def test_a_param_that_does_not_fit_is_named(params):
    shader = arenascope_shaders.load("elementwise_float")
    with pytest.raises(OverflowError, match=next(iter(params))):
        shader.pack(*shader.numbers(params, int))
